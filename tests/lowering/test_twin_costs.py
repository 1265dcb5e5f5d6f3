"""What a twin's checks must not cost the code round them."""

import re
import subprocess

import pytest

from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling import plans
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.run.compiling.twin_images import encode_twin
from cucatch.run.plan_format import CompileRequest, TwinImage
from cucatch.settings import Settings
from cucatch.toolchain.assemblers import run_ptxas
from cucatch.toolchain.code import Code
from cucatch.toolchain.cubin import Cubin

KERNEL = 'extern "C" __global__ void k(int* out, int* data, int* index, int n) {{ {} }}'
# All of `held` is live at each check in the loop.
CROWDED = """int held[COUNT], at = index[threadIdx.x];
_Pragma("unroll") for (int j = 0; j < COUNT; j++) held[j] = at + j;
_Pragma("unroll 1") for (int i = 0; i < n; i++) {
  at = LOAD;
  _Pragma("unroll") for (int j = 0; j < COUNT; j++) held[j] = held[j] * at + i;
}
_Pragma("unroll") for (int j = 0; j < COUNT; j++) at ^= held[j];
out[threadIdx.x] = at;"""


def single(body):
    ptx = compile_source(KERNEL.format(body), "k.cu", architecture=90)
    return SingleKernel(Program([ptx], "k.ptx"), "k", Settings())


def kernel_text(body):
    ptx = single(body).twin(partial=True).ptx
    return ptx[ptx.index(".entry") :]


@pytest.mark.parametrize(("fence", "opcode"), [("", "REDG"), ("__threadfence();", "ATOMG")])
def test_an_atomic_is_a_reduction_where_the_original_has_one(tmp_path, fence, opcode):
    twin = single(f"atomicAdd(out + index[threadIdx.x], n); {fence}").twin(partial=True)
    (tmp_path / "k.cubin").write_bytes(run_ptxas("ptxas", ["-arch=sm_90"], twin.ptx))
    code = subprocess.check_output(["nvdisasm", "-c", tmp_path / "k.cubin"], text=True)
    assert re.search(r"\b(REDG|ATOMG)\.E\.ADD\.STRONG", code)[1] == opcode


def test_a_limit_is_worked_out_once_before_any_branch():
    body = "if (index[0] & 1) out[0] = data[index[1]]; if (index[0] & 2) out[1] = data[index[2]];"
    text = kernel_text(body)
    [limit] = re.finditer(r"selp\.b64", text)
    assert limit.start() < text.index(" bra ")


@pytest.mark.parametrize(
    ("array", "tests"),
    [
        ("__shared__ int a[64]; int* p = a;", 0),  # the compiler has aligned it
        ("int* p = data;", 1),  # once for the argument
        ("int* p = (int*)((char*)data + index[9]);", 3),  # each address is a new one
    ],
)
def test_alignment_is_tested_only_where_it_is_not_known(array, tests):
    text = kernel_text(f"{array} p[index[0]] = 1; p[index[1]] = 2; out[0] = p[index[2]];")
    assert len(re.findall(r"and\.b32 %t\d+, %t\d+, 3;", text)) == tests


def test_checks_add_nothing_to_nothing():
    body = """char own[40];
    _Pragma("unroll 1") for (int i = 0; i < n; i++) own[index[i]] = ((char*)data)[index[i + 1]];
    out[0] = own[index[0]];"""
    text = kernel_text(body)
    assert "__cucatch_noted" in text
    # The input itself takes its frame's address as `add.u64 %rd, %SPL, 0`.
    assert re.findall(r"\b(?:add\.s|sub\.|sh[lr]\.)[^;]*, 0;", text) == []


@pytest.mark.parametrize(("step", "is_short"), [("32", True), ("gridDim.x * blockDim.x", False)])
def test_only_a_loop_that_goes_round_often_gets_the_short_test(step, is_short):
    loop = f'_Pragma("unroll 1") for (int i = threadIdx.x; i < n; i += {step})'
    assert ("setp.lt.u32" in kernel_text(f"{loop} out[i] = data[index[i]];")) == is_short


@pytest.mark.parametrize(
    ("count", "load", "is_roomy"),
    [(24, "data[at]", True), (2, "data[at]", False), (24, "((volatile int*)data)[at]", False)],
)
def test_only_a_twin_that_spills_and_waits_for_nobody_loses_occupancy(count, load, is_roomy):
    kernel = single(CROWDED.replace("COUNT", str(count)).replace("LOAD", load))
    may_spread = plans.waits_for_nothing(kernel.kernel, kernel.manifest)
    twin = kernel.twin(partial=True)
    request = CompileRequest(binary_version=90, driver_version=13000, registers=32)
    answer = encode_twin(twin, Code(("",)), request, may_spread=may_spread)
    cubin = answer[len(bytes(TwinImage())) :]
    assert (Cubin(cubin).registers()[twin.name] > 32) == is_roomy
