"""C++ programs and PyTorch extensions, built with nvcc or `cucatch nvcc`, and run on a GPU."""

import importlib.util
import sys
from pathlib import Path

import benchmark_nvcc
import pytest
from checked_programs import Outcome, shared_cache, this_gpu
from nvcc_helpers import (
    CUCATCH,
    HERE,
    copy_project,
    cucatch_nvcc,
    line_of,
    needs_nvcc,
    plain_nvcc,
    run,
)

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
    plain_nvcc(*spelled("-O2 -arch=sm_NN -lineinfo -Xcompiler=-g1"), MISTAKES, "-o", program)
    return program


def spelled(options):
    libraries = find_toolkit().parent
    rpath = f"-Xlinker=-rpath={libraries / 'lib64'}:{libraries / 'lib'}"
    return [*options.replace("NN", this_gpu()).split(), rpath]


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


def assert_only_the_overflow_is_reported(check, *command):
    outcome, output = check(*command, "overflow", "clean")
    outcome.assert_clean()
    assert (output, outcome.summary["launches_unchecked"]) == (RIGHT_OUTPUT, 0), str(outcome)
    outcome, _ = check(*command, "overflow", "bug")
    found = only_violation(outcome)
    assert found.kind == "out-of-bounds" and "fill" in found.kernel, str(outcome)
    return found, outcome


@pytest.mark.parametrize(
    "options",
    [
        "-lineinfo",  # the driver compiles the PTX
        "-lineinfo -arch=sm_NN",
        "-lineinfo -arch=sm_NN -cudart=shared --default-stream=per-thread",
        "-lineinfo -arch=sm_NN -Xcompiler=-fno-pie,-no-pie -Xfatbin=-compress-all",
        "-lineinfo -arch=native",  # only the cubin has PTX
        "-lineinfo -arch=native -rdc=true",
        "-lineinfo -arch=compute_75 -code=sm_NN,compute_75",
        "-G -arch=sm_NN",
        "-G -arch=native",
    ],
)
def test_plain_builds(options, tmp_path, check):
    plain_nvcc(*spelled(options), MISTAKES, "-o", tmp_path / "app")
    found, outcome = assert_only_the_overflow_is_reported(check, tmp_path / "app")
    assert (Path(found.file).name, found.line) == place("store"), str(outcome)


def test_without_line_info_a_report_gives_the_line_of_ptx(tmp_path, check):
    plain_nvcc(*spelled("-arch=sm_NN --keep"), MISTAKES, "-o", "app", cwd=tmp_path)
    found, outcome = assert_only_the_overflow_is_reported(check, tmp_path / "app")
    lines = (tmp_path / "mistakes.ptx").read_text().splitlines()
    assert "st.global" in lines[found.line - 1] and "-lineinfo" in outcome.log, str(outcome)


def test_without_ptx_a_launch_is_counted_and_the_summary_says_what_to_do(tmp_path, check):
    plain_nvcc("-arch=native", MISTAKES, "-o", tmp_path / "app")
    flags = ["--allow-unchecked", "--machine-code", "none"]
    outcome, output = check(tmp_path / "app", "overflow", "clean", flags=flags)
    assert (outcome.status, output) == (0, RIGHT_OUTPUT), str(outcome)
    (group,) = outcome.summary["unchecked_launches"]
    assert group["launches"] == 1 and "no PTX" in group["reason"], str(outcome)
    assert "-lineinfo" in outcome.summary["advice"][group["reason"]]


def test_without_ptx_its_machine_code_is_checked(tmp_path, check):
    plain_nvcc("-arch=native", MISTAKES, "-o", tmp_path / "app")
    outcome, output = check(tmp_path / "app", "overflow", "clean")
    assert (outcome.status, output) == (0, RIGHT_OUTPUT), str(outcome)
    assert "1 in machine code" in outcome.log and "-lineinfo" in outcome.log, str(outcome)
    outcome, _ = check(tmp_path / "app", "overflow", "bug")
    found = only_violation(outcome)
    assert (found.kind, found.offset, found.thread) == ("out-of-bounds", 400, (100, 0, 0))


def test_a_kernel_that_is_loaded_after_its_module_was_patched_is_checked(tmp_path, check):
    (tmp_path / "late.cu").write_text("""
__global__ void early(int *out) { *out = 1; }
__global__ void late(int *out, int index) { out[index] = 2; }
int main(int count, char **) {
    int *out;
    cudaMalloc(&out, 4);
    early<<<1, 1>>>(out);
    late<<<1, 1>>>(out, count - 1);
    return cudaDeviceSynchronize();
}""")
    plain_nvcc("-arch=native", tmp_path / "late.cu", "-o", tmp_path / "app")
    assert check(tmp_path / "app")[0].status == 0
    assert only_violation(check(tmp_path / "app", "bug")[0]).kernel.startswith("late")


def test_cucatch_nvcc_keeps_what_a_native_build_drops(tmp_path, check):
    cucatch_nvcc("-O2", "-arch=native", MISTAKES, "-o", tmp_path / "app")
    found, outcome = assert_only_the_overflow_is_reported(check, tmp_path / "app")
    assert (Path(found.file).name, found.line) == place("store"), str(outcome)
    assert found.frames[0].column and innermost(found.host_stack) == place("launch"), str(outcome)


def test_module_state_without_any_option(tmp_path, check):
    plain_nvcc(HERE.parent / "programs/module_state.cu", "-o", tmp_path / "app")
    outcome, output = check(tmp_path / "app", "bug")
    assert "state right" in output and "spill" in only_violation(outcome).kernel, str(outcome)
    assert outcome.summary["launches_unchecked"] == 0, str(outcome)


def test_link_time_optimisation(tmp_path, check):
    if not (find_toolkit().parent / "nvvm/lib64/libnvvm.so").exists():
        pytest.skip("the nvcc of NVIDIA's wheels cannot link LTO-IR")
    cucatch_nvcc(*spelled("-arch=sm_NN -rdc=true -dlto"), MISTAKES, "-o", tmp_path / "app")
    found, outcome = assert_only_the_overflow_is_reported(check, tmp_path / "app")
    assert (Path(found.file).name, found.line) == place("store"), str(outcome)


def test_shared_library_through_ctypes(tmp_path, check):
    library = tmp_path / "libmistakes.so"
    plain_nvcc(*spelled("-lineinfo -arch=sm_NN -shared -Xcompiler=-fPIC"), MISTAKES, "-o", library)
    script = HERE / "programs/call_main.py"
    found, outcome = assert_only_the_overflow_is_reported(check, sys.executable, script, library)
    assert (Path(found.file).name, found.line) == place("store"), str(outcome)


@pytest.mark.parametrize(
    "options",
    [
        "-gencode arch=compute_75,code=compute_75 -gencode arch=compute_80,code=compute_80",
        "-gencode arch=compute_75,code=[sm_NN,compute_75] -gencode arch=compute_NN,code=compute_NN",
        "-arch=sm_NNa",
        "-arch=sm_NN -gencode arch=compute_NNa,code=[sm_NNa,compute_NNa]",
        "-gencode arch=compute_NNa,code=[sm_NNa,compute_NNa] -gencode arch=compute_NN,code=sm_NN",
        "-gencode arch=compute_NN,code=compute_NN -gencode arch=compute_NNa,code=compute_NNa",
        "-gencode arch=compute_NNa,code=compute_NNa -gencode arch=compute_NN,code=compute_NN",
        "-gencode arch=compute_NNa,code=compute_NNa -arch=sm_NN",
        "-arch=sm_NN --fmad=false",
        "-arch=compute_75 --fmad=false",
        "-arch=native -lineinfo -Xptxas=-O0",
    ],
)
def test_the_twin_is_the_program_that_would_have_run(options, tmp_path, check):
    if "NNa" in options and int(this_gpu()) < 90:
        pytest.skip("this GPU has no target of its own")
    plain_nvcc(*spelled(options), HERE / "programs/which_code.cu", "-o", tmp_path / "app")
    outcome, output = check(tmp_path / "app")
    outcome.assert_clean()
    assert output == run(tmp_path / "app").stdout and "cudaSuccess" in output, str(outcome)
    assert outcome.summary["launches_proved"] == 0, str(outcome)


@pytest.mark.parametrize(
    ("main", "other", "fused"),
    [("-O3", "--fmad=false", "1 and 0"), ("-G", "-O3", "0 and 1"), ("-O3", "-G", "1 and 0")],
)
def test_each_linked_object_keeps_its_rounding(main, other, fused, tmp_path, check):
    objects = {tmp_path / "main.o": ["-DMAIN", main], tmp_path / "other.o": [other]}
    source, target = HERE / "programs/mixed_rounding.cu", spelled("-arch=sm_NN")
    for path, flags in objects.items():
        plain_nvcc(*target, "-dc", *flags, source, "-o", path)
    plain_nvcc(*target, *objects, "-o", tmp_path / "app")
    outcome, output = check(tmp_path / "app")
    outcome.assert_clean()
    assert output == run(tmp_path / "app").stdout == f"cudaSuccess, fused {fused}\n"
    assert outcome.summary["launches_checked"] == 1, str(outcome)


@pytest.mark.parametrize("builder", ["cmake", "make", "make, with plain nvcc"])
def test_projects_with_relocatable_code(builder, tmp_path, check):
    project = copy_project(tmp_path)
    app = project / "app"
    if builder == "cmake":
        options = [f"-DCMAKE_CUDA_COMPILER={wrapper_path()}", "-DCMAKE_CUDA_ARCHITECTURES=native"]
        run("cmake", "-B", "out", *options, cwd=project)
        run("cmake", "--build", "out", "-j2", cwd=project)
        app = project / "out/app"
    elif builder == "make":
        run("make", "-j2", f"NVCC={wrapper_path()}", "FLAGS=-arch=native", cwd=project)
    else:
        run("make", "-j2", "FLAGS=-lineinfo", cwd=project)  # the driver links the objects' PTX

    outcome, output = check(app)
    outcome.assert_clean()
    assert output == run(app).stdout == "cudaSuccess, last 3\n"
    assert outcome.summary["launches_checked"] == 2, str(outcome)
    for arguments, mark, file in (((1, 0), "fill", "main.cu"), ((0, 1), "triple", "library.cu")):
        outcome, _ = check(app, *arguments)
        found = only_violation(outcome)
        assert (Path(found.file).name, found.line) == place(mark, project / file), str(outcome)


def test_a_call_into_an_object_without_ptx_is_counted(tmp_path, check):
    project = copy_project(tmp_path)
    run("make", f"NVCC={wrapper_path()}", "LIBRARY_NVCC=nvcc", "FLAGS=-arch=native", cwd=project)
    outcome, output = check(project / "app", flags=["--allow-unchecked", "--machine-code", "none"])
    assert (outcome.status, output) == (0, "cudaSuccess, last 3\n"), str(outcome)
    gaps = outcome.summary["launches_unchecked"] + sum(outcome.summary["unchecked_sites"].values())
    assert gaps >= 2, str(outcome)  # the library's own kernel, and the one that calls into it


@pytest.mark.parametrize(
    ("nvcc", "options"), [(plain_nvcc, "-lineinfo -arch=sm_NN"), (cucatch_nvcc, "-arch=native")]
)
def test_a_virtual_method_in_another_file(nvcc, options, tmp_path, check):
    pen, use = HERE / "programs/pen.cu", HERE / "programs/use_pen.cu"
    nvcc(*spelled(options), "-rdc=true", use, pen, "-o", tmp_path / "app")
    outcome, output = check(tmp_path / "app", 15)
    outcome.assert_clean()
    assert output == run(tmp_path / "app", 15).stdout == "cudaSuccess, last 1\n"
    outcome, _ = check(tmp_path / "app", 16)
    found = only_violation(outcome)
    assert (Path(found.file).name, found.line) == place("mark", pen), str(outcome)


def test_thrust_cub_and_cublas_are_quiet_and_right(tmp_path, check):
    try:
        cublas = benchmark_nvcc.cublas_options()
    except CucatchError as error:
        pytest.skip(str(error))
    program = tmp_path / "thrust_cub"
    plain_nvcc("-O2", "-arch=native", "-lineinfo", benchmark_nvcc.SOURCE, "-o", program, *cublas)
    expected = run(program).stdout
    check(program)[0].assert_clean()
    outcome, output = check(program, flags=["--machine-code", "none"])  # to list those without PTX
    assert output == expected and output.count("right") == 10
    unchecked = [k for group in outcome.summary["unchecked_launches"] for k in group["kernels"]]
    assert not [kernel for kernel in unchecked if kernel.startswith(("_ZN3cub", "_ZN6thrust"))]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_pytorch_extension_overflows_inside_the_caching_allocator(check):
    script, source = HERE / "programs/use_extension.py", HERE / "programs/extension.cu"
    outcome, output = check(sys.executable, script, source, 0, 1)  # clean, then one short
    found = only_violation(outcome)
    assert output.splitlines()[-2:] == ["0 9900.0", "0 9702.0"], str(outcome)
    assert (found.kind, found.count, found.allocation.size) == ("out-of-bounds", 1, 396)
    assert "double_all" in found.kernel and found.line == line_of(source, "double")
