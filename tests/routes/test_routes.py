"""By each way to compile and load a kernel, an overflow is caught and its clean version is quiet.

CuPy, Numba, Triton and Inductor are in tests/frameworks.
"""

import functools
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
from checked_programs import Program, shared_cache

from cucatch.integrations.nvcc import wrapper_path

pytestmark = pytest.mark.gpu

PROGRAMS = Path(__file__).parent / "programs"
SOURCE_LINE, PTX_STORE, PTX_LOAD = "// BUG$", r"\bst\.", r"\bld\."
NATIVE_ROUTES = [
    *("module_data", "module_file", "library_data", "link_data", "link_file"),
    *("nvrtc_cubin", "nvrtc_ptx", "nvjitlink_ptx", "nvjitlink_lto"),
]
BUILD_EXTENSION = """
import sys
from torch.utils.cpp_extension import load
load("routes", sys.argv[1:], build_directory=".", is_python_module=False, verbose=True,
     extra_cuda_cflags=["-lineinfo"])
"""


@pytest.fixture
def run(tmp_path, tmp_path_factory):
    """Runs `command(variant)` for each variant, side by side, and prints all that they said."""

    def run(command, *variants, **options):
        running, cache = [], shared_cache(tmp_path_factory)
        for variant in variants:
            program, *arguments = command(variant)
            folder = tmp_path / variant
            running.append(Program(arguments, folder, cache, program=program, **options))
        outcomes = [program.finish() for program in running]
        for variant, outcome in zip(variants, outcomes, strict=True):
            print(f"-- {variant}: {outcome}")
        return outcomes

    return run


@pytest.fixture
def check(run):
    def check(command, line=SOURCE_LINE, kernel="^fill$", **variables):
        bug, clean = run(command, "bug", "clean", **variables)
        assert_right(clean)
        assert_caught(bug, line, kernel)

    return check


def assert_right(clean):
    assert "finished" in clean.log.split("\n")
    clean.assert_clean()


def assert_caught(bug, line, kernel):
    assert "finished" in bug.log.split("\n")
    found = [(v.kind, v.allocation and v.allocation.size, v.offset) for v in bug.violations]
    assert (bug.status, found) == (1, [("out-of-bounds", 400, 400)])
    [violation] = bug.violations
    assert re.search(kernel, violation.mangled_kernel)
    assert re.search(line, violation.source)
    says_how_to_get_lines = "-lineinfo" in violation.note
    assert says_how_to_get_lines == bool(re.search(f"{PTX_STORE}|{PTX_LOAD}", violation.source))


def python_route(package, route, *files):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    return lambda variant: [sys.executable, PROGRAMS / "python_routes.py", route, variant, *files]


@functools.cache
def architecture():
    from cuda.bindings import runtime

    device = runtime.cudaGetDeviceProperties(0)[1]
    return f"sm_{device.major}{device.minor}"


def plain_nvcc(output, flags):
    """NVIDIA's wheels have no `libcudart.so` to link against, so one is put beside the output."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    runtime = Path(load_nvidia_dynamic_lib("cudart").abs_path)
    (output.parent / "libcudart.so").symlink_to(runtime)
    paths = [f"-L{output.parent}", f"-Xlinker=-rpath={runtime.parent}"]
    flags = flags.replace("DEVICE", architecture()).split()
    subprocess.run(["nvcc", *flags, *paths, PROGRAMS / "launcher.cu", "-o", output], check=True)
    return output


# The slowest come first.
def test_prebuilt_pytorch_extension(run, check, tmp_path):
    command = python_route("torch", "torch_extension", tmp_path / "build" / "routes.so")
    sources = [PROGRAMS / "extension.cpp", PROGRAMS / "launcher.cu"]
    [build] = run(
        lambda _: [sys.executable, "-c", BUILD_EXTENSION, *sources], "build", checked=False
    )
    assert build.status == 0
    check(command)


@pytest.mark.parametrize(
    ("package", "route", "line", "kernel"),
    [
        ("jax", "pallas_triton", f"triton.store|{PTX_STORE}", "fill"),
        ("jax", "pallas_mosaic", rf"out\[i\] =|{PTX_STORE}", "fill"),
        ("jax", "jax_jit", PTX_LOAD, "multiply"),
        ("torch", "jiterator", "load|reinterpret_cast", "twice"),
        ("torch", "compile_kernel", SOURCE_LINE, "^fill$"),
        ("cuda.core", "cuda_core", SOURCE_LINE, "^fill$"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_python_route_cold_and_then_from_its_cache(run, check, package, route, line, kernel):
    command = python_route(package, route)
    check(command, line, kernel)
    assert_caught(*run(command, "bug"), line, kernel)


def test_jax_steps_are_checked_and_right(run):
    [clean] = run(python_route("jax", "jax_steps"), "clean", flags=["--machine-code", "none"])
    assert_right(clean)
    assert clean.summary["launches_checked"] >= 30
    unchecked = [k for group in clean.summary["unchecked_launches"] for k in group["kernels"]]
    assert all("stream_executor" in kernel for kernel in unchecked)  # the autotuner's, prebuilt


@pytest.mark.parametrize(
    "flags",
    [
        "-cudart=static",  # for an older device, so the driver compiles its PTX
        "-cudart=static -arch=DEVICE",
        "-cudart=static -arch=DEVICE -lineinfo",
        "-cudart=shared -arch=DEVICE",
        "-cudart=shared -arch=native -lineinfo",
    ],
)
def test_program_from_plain_nvcc(check, tmp_path, flags):
    program = plain_nvcc(tmp_path / "program", f"{flags} -DPROGRAM")
    line = SOURCE_LINE if "-lineinfo" in flags else PTX_STORE
    check(lambda variant: [program, variant], line, CUCATCH_TRACE="1")


def test_shared_library_through_ctypes(check, tmp_path):
    library = plain_nvcc(tmp_path / "libfill.so", "-shared -Xcompiler=-fPIC -arch=DEVICE -lineinfo")
    check(python_route("ctypes", "shared_library", library), CUCATCH_TRACE="1")


@pytest.mark.parametrize("route", NATIVE_ROUTES)
def test_driver_and_compiler_libraries(check, native, route):
    check(functools.partial(native, route), CUCATCH_TRACE="1")


def test_ptx_without_lines(check, native, tmp_path):
    ptx = tmp_path / "bare.ptx"
    subprocess.run(["nvcc", "-ptx", PROGRAMS / "fill.cu", "-o", ptx], check=True)
    check(functools.partial(native, "module_data", ptx=ptx), PTX_STORE, CUCATCH_TRACE="1")


def test_driver_links_the_ptx_of_cucatch_nvcc(run, check, native, tmp_path):
    ptx = tmp_path / "wrapped.ptx"
    subprocess.run([wrapper_path(), "-ptx", PROGRAMS / "fill.cu", "-o", ptx], check=True)
    command = functools.partial(native, "link_file", ptx=ptx)
    assert run(command, "clean", checked=False)[0].status == 0
    check(command, CUCATCH_TRACE="1")
