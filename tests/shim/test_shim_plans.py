"""Launch plans survive the toolchain, and the shim finds them behind the runtime API."""

import re
import sys
from dataclasses import dataclass

import pytest
from shim_harness import HERE, run_tool

from cucatch.errors import CucatchError
from cucatch.integrations import plan_format, plans
from cucatch.integrations.run.host_stacks import HostStacks, RawFrame
from cucatch.manifest import Kernel, Manifest
from cucatch.runtime.demangle import plain_name

HEAD = ".version 8.0\n.target sm_75\n.address_size 64\n"
WEAK_KERNEL = HEAD + ".weak .entry shared_kernel() { ret; }\n"


@dataclass
class Checked:
    ptx: str
    manifest: Manifest


def checked(module, reason):
    kernel = Kernel("shared_kernel", None, None, (), (), None, False, False, reason)
    return Checked(WEAK_KERNEL, Manifest(module, "parameters", (kernel,), (), ()))


def bundle_in(ptx):
    words = re.search(rf"{plan_format.BUNDLE_PREFIX}\w+\[\d+\] = \{{([^}}]*)", ptx)[1]
    return b"".join(int(word, 16).to_bytes(8, "little") for word in words.split(","))


def test_description_comes_back_and_users_text_stays_out_of_the_ptx():
    module, sources = checked(1, "why"), {'a"\n.cu': "*/ é\0"}
    ptx = plans.attach_plans(module, sources=sources)
    described = plans.describe(bundle_in(ptx))
    assert described == plans.Description(module.manifest, sources)
    assert ptx.isascii() and '"' not in ptx
    assert plans.attach_plans(Checked(ptx, module.manifest)) == ptx
    with pytest.raises(CucatchError, match="damaged"):
        plans.describe(bundle_in(ptx)[:-40])


def test_weak_kernel_of_two_objects_links_with_both_bundles(tmp_path):
    for module, reason in ((1, "short"), (2, "a much longer reason")):
        (tmp_path / f"{module}.ptx").write_text(plans.attach_plans(checked(module, reason)))
        run_tool(
            "ptxas",
            "-c",
            "-arch=sm_75",
            tmp_path / f"{module}.ptx",
            "-o",
            tmp_path / f"{module}.cubin",
        )
    linked = tmp_path / "linked.cubin"
    run_tool("nvlink", "-arch=sm_75", tmp_path / "1.cubin", tmp_path / "2.cubin", "-o", linked)
    image = linked.read_bytes()
    assert b"shared_kernel__cucatch_plan\0" in image
    assert all(bundle_in((tmp_path / f"{module}.ptx").read_text()) in image for module in (1, 2))


def test_only_defined_kernels_are_marked_unchecked():
    ptx = HEAD + "// .entry comment() {\n.extern .entry other(.param .u32 a);\n"
    ptx += ".visible .entry own(\n.param .u32 a\n)\n.maxntid 32, 1, 1\n{ ret; }\n"
    marked = plans.mark_unchecked(ptx, "a reason")
    assert re.findall(rf"(\w+){plan_format.LOCATOR_SUFFIX}", marked) == ["own"]
    assert b"a reason\0" in bundle_in(marked)


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [[], ["-rdc=true", "--default-stream=per-thread"]])
def test_every_way_to_launch_through_the_runtime(runner_for, flags):
    runner = runner_for("gpu")
    program = runner.folder / "runtime_api"
    build = (sys.executable, "-m", "cucatch", "nvcc", "-g", "-arch=native", *flags)
    run_tool(*build, HERE / "runtime_api.cu", "-o", program)
    clean = runner.run(program, flags=["--leak-check", "full"], CUCATCH_TRACE="1")
    assert (clean.status, clean.summary["launches_checked"]) == (0, 7), str(clean)
    buggy = runner.run(program, "bug", CUCATCH_TRACE="1")
    assert (buggy.summary["program_status"], buggy.kinds) == (0, ["out-of-bounds"] * 7), str(buggy)
    assert {v.host_stack[0].function for v in buggy.violations} == {"main"}, str(buggy)


def test_native_stack_starts_at_the_line_that_launched(tmp_path):
    source = tmp_path / "stack.cu"
    source.write_text(
        "#include <cstdio>\n#include <execinfo.h>\n"
        "namespace ops { template <int N> __global__ void fill() {} }\n"
        'extern "C" cudaError_t __wrap___cudaPopCallConfiguration(...) {\n'
        "    void *frames[16];\n"
        '    for (int i = 1, n = backtrace(frames, 16); i < n; i++) printf("%p\\n", frames[i]);\n'
        "    exit(0);\n}\n"
        'extern "C" unsigned __wrap___cudaPushCallConfiguration(...) { return 0; }\n'
        "void cudaWork() { ops::fill<3><<<1, 1>>>(); }\n"
        "int main() { cudaWork(); }\n"
    )
    program = tmp_path / "stack"
    wraps = "-Xlinker=--wrap=__cudaPopCallConfiguration,--wrap=__cudaPushCallConfiguration"
    run_tool("nvcc", "-g", "-Xcompiler=-no-pie", wraps, source, "-o", program)
    frames = [RawFrame(str(program), None, int(a, 16) - 1) for a in run_tool(program).split()]
    stack = HostStacks().resolve(frames, plain_name("_ZN3ops4fillILi3EEEvv"))
    assert [(frame.line, frame.function) for frame in stack] == [(10, "cudaWork()"), (11, "main")]
