"""C++ programs and PyTorch extensions, built with `cucatch nvcc` and run on a GPU."""

import importlib.util
import sys
from pathlib import Path

import benchmark_nvcc
import pytest
from checked_programs import Outcome, shared_cache
from nvcc_helpers import CUCATCH, HERE, build, checked_nvcc, copy_project, line_of, needs_nvcc, run

from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import find_toolkit
from cucatch.integrations.nvcc import wrapper_path
from cucatch.runtime.report_json import from_json

pytestmark = [pytest.mark.gpu, needs_nvcc]

MISTAKES = HERE / "programs/mistakes.cu"
RIGHT_OUTPUT = "cudaSuccess, last 99\n"


@pytest.fixture
def check(tmp_path, tmp_path_factory):
    """Runs a command under `cucatch run`, and gives its outcome and its standard output."""

    def checked(*command, flags=()):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        done = run(
            *(*CUCATCH, "run", "--json", report, *flags, "--", *command),
            check=False,
            CUCATCH_CACHE_DIR=shared_cache(tmp_path_factory),
        )
        found = from_json(report.read_text()) if report.exists() else ([], {})
        outcome = Outcome(done.returncode, done.stdout + done.stderr, *found)
        assert outcome.summary, str(outcome)
        return outcome, done.stdout

    return checked


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    program = tmp_path_factory.mktemp("mistakes") / "mistakes"
    checked_nvcc("-O2", "-arch=native", MISTAKES, "-o", program)
    return program


def place(mark, source=MISTAKES):
    return source.name, line_of(source, mark)


def innermost(stack):
    return stack and (Path(stack[0].file).name, stack[0].line)


def only_violation(outcome):
    assert (outcome.status, len(outcome.violations)) == (1, 1), str(outcome)
    return outcome.violations[0]


@pytest.mark.parametrize(
    ("scenario", "kind", "at", "allocated", "freed"),
    [
        ("overflow", "out-of-bounds", "launch", "allocate", None),
        ("use-after-free", "use-after-free", "launch", "allocate", "free"),
        ("memcpy", "out-of-bounds", "memcpy", "allocate", None),
        ("memcpy-back", "out-of-bounds", "back", "allocate", None),
        ("memset", "out-of-bounds", "memset", "allocate", None),
        ("invalid-free", "invalid-free", "free", "allocate", None),
        ("double-free", "double-free", "free", "allocate", "free"),
        ("pool-overflow", "out-of-bounds", "launch", "declare", None),
        ("pool-late", "use-after-free", "launch", "declare", "release"),
    ],
)
def test_report_names_the_host_lines(scenario, kind, at, allocated, freed, mistakes, check):
    outcome, _ = check(mistakes, scenario, "bug")
    found = only_violation(outcome)
    assert (found.kind, innermost(found.host_stack)) == (kind, place(at)), str(outcome)
    assert innermost(found.allocation.allocated_at) == place(allocated), str(outcome)
    assert innermost(found.allocation.freed_at) == (place(freed) if freed else ()), str(outcome)
    if at == "launch":
        assert (Path(found.file).name, found.line) == place("store"), str(outcome)

    outcome, output = check(mistakes, scenario, "clean", flags=["--leak-check=full"])
    outcome.assert_clean()
    assert output == RIGHT_OUTPUT


def test_leak(mistakes, check):
    outcome, _ = check(mistakes, "leak", "bug", flags=["--leak-check=full"])
    assert (outcome.status, len(outcome.summary["leaks"])) == (1, 1), str(outcome)
    (leak,) = outcome.summary["leaks"]
    assert (leak["bytes"], leak["allocated_at"][0]["line"]) == (400, line_of(MISTAKES, "allocate"))


def test_runs_normally_without_cucatch(mistakes):
    done = run(mistakes, "pool-overflow", "bug")
    assert (done.stdout, done.stderr) == (RIGHT_OUTPUT, "")


@pytest.mark.parametrize(
    "options",
    [
        "-arch=native -G",
        "-arch=compute_75 -code=compute_75",  # the driver compiles the embedded PTX
        "-arch=native -cudart=shared --default-stream=per-thread -Xcompiler=-fno-pie,-no-pie",
    ],
)
def test_other_kinds_of_build(options, tmp_path, check):
    program = tmp_path / "mistakes"
    libraries = find_toolkit().parent
    rpath = f"-Xlinker=-rpath={libraries / 'lib64'}:{libraries / 'lib'}"
    checked_nvcc(*options.split(), rpath, MISTAKES, "-o", program)
    check(program, "pool-overflow", "clean")[0].assert_clean()
    outcome, _ = check(program, "pool-overflow", "bug")
    found = only_violation(outcome)
    assert (found.kind, found.line) == ("out-of-bounds", line_of(MISTAKES, "store")), str(outcome)


@pytest.mark.parametrize("builder", ["cmake", "make, with an unchecked library"])
def test_projects_with_relocatable_code(builder, tmp_path, check):
    project = copy_project(tmp_path)
    if builder == "cmake":
        options = [f"-DCMAKE_CUDA_COMPILER={wrapper_path()}", "-DCMAKE_CUDA_ARCHITECTURES=native"]
        build("cmake", "-B", "out", *options, cwd=project)
        build("cmake", "--build", "out", "-j2", cwd=project)
        app = project / "out/app"
    else:
        variables = [f"NVCC={wrapper_path()}", "LIBRARY_NVCC=nvcc", "FLAGS=-arch=native"]
        build("make", "-j2", *variables, cwd=project)
        app = project / "app"

    outcome, output = check(app)
    outcome.assert_clean()
    assert output == run(app).stdout == "cudaSuccess, last 3\n"
    assert outcome.summary["launches_checked"] == (2 if builder == "cmake" else 1), str(outcome)
    bugs = [((1, 0), place("fill", project / "main.cu"))]
    if builder == "cmake":
        bugs.append(((0, 1), place("triple", project / "library.cu")))
    for arguments, expected in bugs:
        outcome, _ = check(app, *arguments)
        found = only_violation(outcome)
        assert (Path(found.file).name, found.line) == expected, str(outcome)


def test_thrust_cub_and_cublas_are_quiet_and_right(tmp_path, check):
    try:
        cublas = benchmark_nvcc.cublas_options()
    except CucatchError as error:
        pytest.skip(str(error))
    program = tmp_path / "thrust_cub"
    checked_nvcc("-O2", "-arch=native", benchmark_nvcc.SOURCE, "-o", program, *cublas)
    expected = run(program).stdout
    outcome, output = check(program)
    outcome.assert_clean()
    assert output == expected and output.count("right") == 10
    unchecked = [k for group in outcome.summary["unchecked_launches"] for k in group["kernels"]]
    assert not [kernel for kernel in unchecked if kernel.startswith(("_ZN3cub", "_ZN6thrust"))]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_pytorch_extension_overflows_inside_the_caching_allocator(check):
    script = HERE / "programs/use_extension.py"
    outcome, output = check(sys.executable, script, 0, 1)  # a clean call, then one element short
    found = only_violation(outcome)
    assert output.splitlines()[-2:] == ["0 9900.0", "0 9702.0"], str(outcome)
    assert (found.kind, found.count, found.allocation.size) == ("out-of-bounds", 1, 396)
    assert found.line == line_of(HERE / "programs/extension.cu", "double")
