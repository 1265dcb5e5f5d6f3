"""Native stacks start at the user's own line, however the program was built."""

import re
from pathlib import Path

import pytest
from shim_harness import HERE, compile_c, run_tool

from cucatch.run.supervisor.user_frames import HostStacks, RawFrame

SOURCES = HERE / "stacks"
LAUNCH_ORDER = ("plain", "local", "space::generic<int, 2>", "first", "second", "by_address")


def marked(word):
    """By what follows the word in a comment, the place of that comment."""
    return {
        found[1]: (source.name, number)
        for source in SOURCES.glob("*.cu")
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (found := re.search(rf"// {word} (.*)", line))
    }


def first_place(stack):
    return Path(stack[0].file).name, stack[0].line


@pytest.fixture(scope="module", params=["static -O2 -Xcompiler=-g1", "shared -O0 -g"])
def outcome(request, tmp_path_factory, runner_for, stand_in_library):
    linkage, *flags = request.param.split()
    folder = tmp_path_factory.mktemp("stacks")
    static = compile_c(SOURCES / "runtime.c", folder / "o.o", "-c", "-fPIC", "-fvisibility=hidden")
    shared = compile_c(SOURCES / "runtime.c", folder / "libcudart.so", "-shared", "-fPIC")
    nvcc = ["nvcc", *flags, "-cudart=none", "-cudadevrt=none", f"-L{stand_in_library.parent}"]
    driver, library, program = "-l:libcuda.so.1", folder / "library.so", folder / "program"
    run_tool(*nvcc, "-shared", "-Xcompiler=-fPIC", SOURCES / "library.cu", static, "-o", library)
    runtime = shared if linkage == "shared" else static
    run_tool(*nvcc, SOURCES / "program.cu", library, runtime, driver, "-o", program)
    return runner_for("sim").run(program)


def test_allocations_and_frees(outcome):
    blocks = {str(found.allocation.size): found.allocation for found in outcome.violations}
    assert {size: first_place(b.allocated_at) for size, b in blocks.items()} == marked("allocated")
    assert {size: first_place(b.freed_at) for size, b in blocks.items()} == marked("freed")


def test_callers_follow_and_the_stack_ends_at_main(outcome):
    blocks = {found.allocation.size: found.allocation for found in outcome.violations}
    assert [frame.function for frame in blocks[1].allocated_at] == ["main"]
    wrapper, caller = blocks[2].allocated_at
    assert (wrapper.function.startswith("wrapper"), caller.source) == (True, "a = wrapper(2);")
    assert [frame.function for frame in blocks[6].freed_at] == ["free_both(int*, int*)", "main"]


def test_launches(outcome):
    stacks, places = HostStacks(), {}
    lines = outcome.stdout.splitlines()
    for kernel, line in zip((*LAUNCH_ORDER, "in_library"), lines, strict=True):
        frames = [RawFrame(file, None, int(at)) for file, at in re.findall(r"(.*?)\t(\d+)\t", line)]
        places[kernel] = first_place(stacks.resolve(frames, kernel))
    assert places == marked("launched")


def test_without_debug_info_a_frame_is_a_function_and_an_address(stand_in, native, tmp_path):
    run_tool("objcopy", "--strip-debug", native, tmp_path / "stripped")
    (violation,) = stand_in.run(tmp_path / "stripped", "free-twice").violations
    names = [frame.function.split(" (at 0x")[0] for frame in violation.host_stack]
    assert names == ["free_twice", "main"]


def test_an_installed_test_is_the_users_code_and_its_package_is_not():
    files = ["pkg/launch.py", "pkg/tests/support.py", "pkg/tests/gpu/test_sum.py", "pytest/main.py"]
    frames = [RawFrame(f"/env/site-packages/{file}", "f", 1) for file in files]
    assert [frame.file for frame in HostStacks().resolve(frames)] == [frames[2].file]
