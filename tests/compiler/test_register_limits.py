"""Checked code assembles within its kernels' register limits, whole or relocatable."""

import re
import subprocess
import sys

import pytest

from cucatch import manifest_io
from cucatch.errors import CucatchError
from cucatch.frontends.ptx.outline import read_listing
from cucatch.lowering.registers import assemble_or_relax, limit_linked_registers, limit_registers
from cucatch.toolchain.assemblers import run_ptxas
from cucatch.toolchain.cubin import Cubin

SOURCE = r"""
static __device__ __noinline__ int walk(int* p, int n) { return n ? walk(p + 1, n - 1) * *p + walk(p, n / 2) : 1; }
extern "C" __global__ void LIMIT bounded(int** p, int n) {
    int* q = (int*)malloc(n);
    q[n] = walk(p[0], n);
    printf("%d\n", q[1]);
    free(q);
}
"""  # noqa: E501


def instrumented(folder, limit, *flags):
    (folder / "in.cu").write_text(SOURCE.replace("LIMIT", limit))
    command = [sys.executable, "-m", "cucatch", "instrument", folder / "in.cu", "-o", "-", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def twin_registers(ptx, *options):
    return Cubin(run_ptxas("ptxas", ["-arch=sm_90", *options], ptx)).registers()["bounded__cucatch"]


@pytest.mark.parametrize(
    ("limit", "flags"),
    [("__launch_bounds__(1024, 2)", []), ("__maxnreg__(32)", ["--relocatable"])],
)
def test_a_plain_ptxas_takes_what_instrument_writes(tmp_path, limit, flags):
    ptx = instrumented(tmp_path, limit, *flags)
    assert twin_registers(ptx) <= 32 and twin_registers(ptx, "-c") <= 32


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    ptx = instrumented(tmp_path_factory.mktemp("capped"), "")
    listing = read_listing(ptx, "in.ptx")
    assert listing.text == ptx
    return limit_registers(listing, manifest_io.extract(ptx, "in.ptx"), {"bounded": 20})


@pytest.mark.parametrize("version", [(8, 7), (8, 8)])
def test_caps_hold_in_relocatable_code(capped, version):
    older = re.sub(r"\.version \S+", ".version {}.{}".format(*version), capped.text)
    ptx, options = limit_linked_registers(read_listing(older, "in.ptx"), {}, ["-c"])
    assert twin_registers(ptx, *options) <= 32


def test_a_refused_twin_is_tried_again_with_its_checks(capped):
    with pytest.raises(CucatchError, match="regcount"):
        twin_registers(capped.text, "-c")
    assert assemble_or_relax(capped, lambda listing: twin_registers(listing.text, "-c")) <= 32

    def refuse_caps(listing):
        if ".maxnreg" in listing.text:
            raise CucatchError("no caps")
        return listing.text

    assert "bounded__cucatch" in assemble_or_relax(capped, refuse_caps)
    with pytest.raises(CucatchError, match="no caps"):  # those in the input are not ours to drop
        assemble_or_relax(read_listing(capped.text, "in.ptx"), refuse_caps)


SPECIALISED = r"""
extern "C" __global__ void __launch_bounds__(384, 1) bounded(float* p, int* at) {
    if (threadIdx.x < 128) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
        p[at[threadIdx.x]] = 1;
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
        p[at[threadIdx.x]] = 2;
    }
}
"""


def test_setmaxnreg_stays_in_the_original_and_leaves_a_twin_that_calls(tmp_path):
    (tmp_path / "in.cu").write_text(SPECIALISED)
    command = [sys.executable, "-m", "cucatch", "instrument", tmp_path / "in.cu", "-o", "-"]
    ptx = subprocess.check_output([*command, "--arch", "sm_90a"], text=True)
    assert "setmaxnreg" not in ptx.partition(".entry bounded__cucatch(")[2].partition(".entry")[0]
    assert Cubin(run_ptxas("ptxas", ["-arch=sm_90a"], ptx)).registers()["bounded"] == 168
