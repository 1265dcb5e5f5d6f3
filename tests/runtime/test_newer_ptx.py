"""PTX from an NVRTC that is newer than the driver. Here the driver is made to seem older."""

import re

import numpy as np
import pytest

from cucatch import CucatchError
from cucatch.frontends.cuda import compile_source
from cucatch.runtime import driver
from cucatch.toolchain import nvjitlink
from cucatch.toolchain.cubin import Cubin

SOURCE = """
__device__ __noinline__ int twice(int* p, int i) { return 2 * p[i]; }
__device__ __noinline__ int thrice(int* p, int i) { return 3 * p[i]; }
__device__ int (*const scale[])(int*, int) = {twice, thrice};
extern "C" __global__ void __launch_bounds__(1024, 1) pick(int* p, int i) {
    if (i < 0) printf("%d", i);
    if (threadIdx.x == 0) p[0] = scale[p[0]](p, i);
}"""


def labelled(version):
    return re.sub(r"\.version \S+", f".version {version}", compile_source(SOURCE, "pick.cu"))


def refuse_ptx(monkeypatch, load_cubin=None):
    """Has the driver find all PTX too new. Gives the list of the cubins that it gets instead."""
    api, cubins = driver.load_driver().api, []
    load = load_cubin or api.cuModuleLoadDataEx

    def refusing(image, *options):
        if not image.startswith(b"\x7fELF"):
            return api.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION, None
        cubins.append(image)
        return load(image, *options)

    monkeypatch.setattr(api, "cuModuleLoadDataEx", refusing)
    return cubins


def check_pick(bench, ptx, threads):
    for checked in (False, True):
        pick = bench.load(code=ptx, checked=checked).get_function("pick")
        values = np.array([1, 7], np.int32)
        pick((1,), (threads,), (values, np.int32(1)))
        assert values[0] == 21
        bench.quiet()
    pick((1,), (threads,), (np.array([1, 7], np.int32), np.int32(2)))
    assert bench.only("out-of-bounds").line == 3


def test_code_that_needs_nothing_new_loads_under_the_drivers_version(cupy, open_bench):
    bench = open_bench("gpu")
    major = driver.load_driver().api.cuDriverGetVersion()[1] // 1000
    check_pick(bench, labelled(f"{major - 4}.9"), 2)


@pytest.mark.gpu
def test_other_code_runs_as_a_cubin(open_bench, monkeypatch):
    bench = open_bench("gpu")
    cubins = refuse_ptx(monkeypatch)
    check_pick(bench, compile_source(SOURCE, "pick.cu"), 1024)
    assert cubins


def test_the_cubin_has_the_checked_kernel(fake_cupy, open_bench, monkeypatch):
    bench, ptx = open_bench("gpu"), compile_source(SOURCE, "pick.cu")
    load, release = driver.load_driver().api.cuModuleLoadDataEx, nvjitlink.release()
    monkeypatch.setattr(nvjitlink, "release", lambda: (13, release[1]))  # as the stand-in is
    cubins = refuse_ptx(monkeypatch, lambda _, *rest: load(b".version 8.0", *rest))
    bench.load(code=ptx)
    plain, checked = (Cubin(cubin).registers() for cubin in cubins)
    assert list(plain) == ["pick"] and 0 < checked["pick__cucatch"] <= 64


@pytest.mark.parametrize(
    ("release", "cause"),
    [((13, 0), r"nvJitLink 13\.0 refuses it .*99\.1"), ((14, 0), r"nvJitLink is from CUDA 14\.0")],
)
def test_what_nothing_here_can_assemble_gets_one_message(
    fake_cupy, open_bench, monkeypatch, release, cause
):
    monkeypatch.setattr(nvjitlink, "release", lambda: release)
    message = rf"^<code>\.ptx: PTX 99\.1 is newer than the driver.* 13\.0, and {cause}.*: update"
    with pytest.raises(CucatchError, match=message):
        open_bench("gpu").load(code=labelled("99.1"))
