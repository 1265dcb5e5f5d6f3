"""The shim sees launches behind the runtime API, and the lines that make them."""

import pytest
from shim_harness import HERE, run_tool

from cucatch.run.supervisor.user_frames import HostStacks, RawFrame
from cucatch.toolchain.demangle import plain_name


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [[], ["-rdc=true", "--default-stream=per-thread"]])
def test_every_way_to_launch_through_the_runtime(runner_for, flags):
    runner = runner_for("gpu")
    program = runner.folder / "runtime_api"
    build = ("nvcc", "-g", "-lineinfo", *flags)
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
