"""What `cucatch nvcc` builds and says. None of this needs a GPU."""

import os
import re
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from nvcc_helpers import CUCATCH, build, checked_nvcc, copy_project, needs_nvcc, run

import cucatch
from cucatch.errors import CucatchError
from cucatch.frontends import cuda_toolkit
from cucatch.integrations.nvcc import wrapper_path
from cucatch.integrations.plan_format import BUNDLE_PREFIX, LOCATOR_SUFFIX
from cucatch.integrations.register_counts import registers_in_cubin, variables_in_cubin

pytestmark = needs_nvcc

SOURCE = """\
extern "C" __global__ void fill(int *values, const int *where) {
    int unused;
    values[where[threadIdx.x]] = 7;
}
extern "C" __global__ void other(int *values) { values[threadIdx.x] = 1; }
"""
WHEEL = Path(sysconfig.get_path("platlib"), "nvidia", "cu13")


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "a földer" / "my kernel.cu"
    path.parent.mkdir()
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def plain_ptx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ptx")
    (folder / "k.cu").write_text(SOURCE)
    run("nvcc", "-ptx", "k.cu", cwd=folder)
    return folder / "k.ptx"


def has_twin(binary, kernel):
    """Whether uncompressed machine code holds a kernel's checked twin and its launch plan."""
    data = binary.read_bytes()
    names = (f".text.{kernel}__cucatch", kernel + LOCATOR_SUFFIX)
    return all(name.encode() + b"\0" in data for name in names)


def test_ptx_output_catches_a_bug_at_its_source_line(source):
    build(*CUCATCH, "nvcc", "-ptx", source, cwd=source.parent)
    ptx = source.with_suffix(".ptx")
    assert ".entry fill__cucatch" in ptx.read_text()
    with cucatch.Sanitizer(backend="sim") as sanitizer:
        fill = sanitizer.load(str(ptx)).get_function("fill")
        values = np.zeros(4, np.int32)
        fill((1,), (2,), (values, np.array([0, 3], np.int32)))
        assert (sanitizer.violations(), values.tolist()) == ([], [7, 0, 0, 7])
        fill((1,), (2,), (values, np.array([0, 4], np.int32)))
        (found,) = sanitizer.violations()
    assert (found.kind, found.file, found.line) == ("out-of-bounds", str(source), 3)


def test_several_targets_keep_nvccs_diagnostics_and_dependencies(source):
    folder = source.parent
    (folder / "flags.rsp").write_text(
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]"
    )
    line = ["-c", source, "-o", "k 1.o", "-optf", "flags.rsp", "-MD", "--no-compress", "-t2"]
    line += ["-Xptxas=-v,-Werror", "--default-stream", "per-thread"]

    def outcome(done):
        varying = ("Compile time", "cucatch: instrumenting")
        said = sorted(n for n in done.stderr.splitlines() if not any(v in n for v in varying))
        return done.stdout, said, (folder / "k 1.d").read_text()

    expected = outcome(run("nvcc", *line, cwd=folder))
    assert "never referenced" in "".join(expected[1]) and "registers" in "".join(expected[1])
    assert outcome(checked_nvcc(*line, cwd=folder)) == expected
    data = (folder / "k 1.o").read_bytes()
    assert data.count(b"\0.text.fill__cucatch\0") >= 2 and b".entry fill__cucatch" in data


@pytest.mark.parametrize(
    "targets",
    ["-arch=compute_90", "-arch=sm_90a -rdc=true", "-gencode=arch=compute_80,code=compute_80"],
)
def test_targets_that_get_only_ptx_are_checked(source, targets):
    checked_nvcc("-fatbin", "--no-compress", *targets.split(), source, cwd=source.parent)
    data = source.with_suffix(".fatbin").read_bytes()
    assert data.count(b".entry fill__cucatch(") == data.count(b".entry fill(") > 0


def test_a_damaged_overlay_is_mended(plain_ptx, tmp_path):
    cache = tmp_path / "cache"
    checked_nvcc("--version", CUCATCH_CACHE_DIR=cache)
    (overlay,) = (cache / "nvcc").iterdir()
    (overlay / "stages/ptxas").write_text("")
    (overlay / "stages/fatbinary").chmod(0o644)
    (overlay / "bin/nvcc").unlink()
    (overlay / "bin/nvcc").write_text("a link, as some archives restore it")
    checked_nvcc("-fatbin", "--no-compress", plain_ptx, cwd=tmp_path, CUCATCH_CACHE_DIR=cache)
    assert has_twin(tmp_path / "k.fatbin", "fill")
    assert b".entry fill__cucatch" in (tmp_path / "k.fatbin").read_bytes()


def test_a_cache_that_cannot_go_on_path_is_refused(tmp_path):
    done = run(wrapper_path(), "--version", CUCATCH_CACHE_DIR=tmp_path / "12:00", check=False)
    assert done.returncode == 2 and "set CUCATCH_CACHE_DIR" in done.stderr


def test_a_response_file_that_is_a_pipe_hides_nothing(source):
    script = '"$0" -optf <(echo -ptx) "$1" -o /dev/stdout'
    assert "__cucatch" in run("bash", "-c", script, wrapper_path(), source).stdout
    os.mkfifo(named := source.with_name("options"))
    done = run(wrapper_path(), "-optf", named, source, check=False)
    assert done.returncode == 2 and "named pipe" in done.stderr


def test_errors_are_nvccs_own(tmp_path):
    (tmp_path / "bad.ptx").write_text(".version 8.0\n.target sm_75\n.entry k() { nonsense; }\n")
    for line in (["-cubin", "bad.ptx"], ["--no-such-option"], ["missing.cu"], [], ["--version"]):
        theirs, ours = (run(c, *line, cwd=tmp_path, check=False) for c in ("nvcc", wrapper_path()))
        assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
        assert ours.stderr == theirs.stderr or line == ["missing.cu"]
    assert os.listdir(tmp_path) == ["bad.ptx"]


def test_ptx_input_is_checked_and_left_as_it_was(plain_ptx, tmp_path):
    before = plain_ptx.read_bytes()
    checked_nvcc("-cubin", "-e", "fill", plain_ptx, cwd=tmp_path)
    registers = registers_in_cubin((tmp_path / "k.cubin").read_bytes())
    assert {"fill", "fill__cucatch"} <= set(registers) and "other" not in registers
    assert plain_ptx.read_bytes() == before


def test_ptx_only_fat_binaries_built_at_once_on_a_cold_cache(plain_ptx, tmp_path):
    def fat_binary(name):
        line = ["-fatbin", "-arch=compute_75", "-code=compute_75", "--no-compress", plain_ptx]
        checked_nvcc(*line, "-o", tmp_path / name, CUCATCH_CACHE_DIR=tmp_path / "a cache")
        return (tmp_path / name).read_bytes()

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(fat_binary, ["1.fatbin", "2.fatbin"])
    assert first == second and b".entry fill__cucatch" in first


def test_code_that_cannot_be_instrumented_is_built_with_one_warning(plain_ptx, tmp_path):
    damaged = tmp_path / "damaged.ptx"
    damaged.write_text("// cucatch-manifest 999 AAAA\n" + plain_ptx.read_text())
    done = run(wrapper_path(), "-fatbin", "--no-compress", damaged, cwd=tmp_path)
    assert done.stderr.count("warning: damaged.ptx runs unchecked") == 1
    data = (tmp_path / "damaged.fatbin").read_bytes()
    assert b".text.fill\0" in data and b".text.fill__cucatch\0" not in data
    assert f"fill{LOCATOR_SUFFIX}".encode() in data  # so that runs count it as unchecked


def test_debug_shared_library_with_nvidias_wheel(source):
    if not (WHEEL / "bin/nvcc").exists():
        pytest.skip("NVIDIA's nvcc wheel is not installed")
    library = source.with_suffix(".so")
    done = checked_nvcc(
        *("-shared", "-Xcompiler=-fPIC", "-cudart=shared", "--no-compress", source, "-o", library),
        CUCATCH_NVCC=WHEEL / "bin/nvcc",
        NVCC_APPEND_FLAGS="-G",
        LIBRARY_PATH="",
    )
    assert "overrides" not in done.stderr  # what nvcc says of -lineinfo beside -G
    assert has_twin(library, "fill")


def test_makefile_project_links_checked_and_unchecked_objects(tmp_path):
    project = copy_project(tmp_path)
    make = ["make", f"NVCC={wrapper_path()}", "LIBRARY_NVCC=nvcc", "FLAGS=--no-compress"]
    build(*make, cwd=project)
    assert has_twin(project / "app", "_Z4fillPiPKiii")
    assert not has_twin(project / "app", "_Z9incrementPii")
    run(*make, "--question", cwd=project)  # the dependency files name nothing that has gone


RECURSIVE = """\
__device__ __noinline__ int walk(int n, int *p) {
    int own[3] = {n, 1, 2};
    return n < 2 ? p[n] : walk(n - 1, own) + walk(n - 2, p);
}
"""
DEAD_CODE = """\
extern __device__ int missing(int *);
__constant__ int spare_a[10000], live_table[4];
__device__ int only_for_the_host;
extern "C" __global__ void idle(int *p) { p[0] = missing(p) + spare_a[p[1]]; }
extern "C" __global__ void busy(int *p) { p[0] = walk(live_table[p[1]], p); }
int main() {
    int one = 1;
    cudaMemcpyToSymbol(only_for_the_host, &one, sizeof one);
    busy<<<1, 1>>>(nullptr);
}
"""


def test_a_device_link_is_neither_refused_nor_warned_of_for_what_nvcc_drops(tmp_path):
    (tmp_path / "a.cu").write_text(RECURSIVE + DEAD_CODE)
    (tmp_path / "b.cu").write_text("__constant__ int spare_b[10000];")
    options = ["-rdc=true", "--no-compress"]
    assert checked_nvcc(*options, "-c", "a.cu", "b.cu", cwd=tmp_path).stderr == ""
    link = [*options, "-dlink", "-cubin", "-arch=sm_75", "a.o", "b.o", "-o", "linked.cubin"]
    [warning] = checked_nvcc(*link, cwd=tmp_path).stderr.splitlines()
    assert "Stack size for entry function 'busy' cannot" in warning  # as from nvcc
    linked = tmp_path / "linked.cubin"
    assert has_twin(linked, "busy")
    kept = variables_in_cubin(linked.read_bytes())
    assert {"only_for_the_host", "live_table", "busy" + LOCATOR_SUFFIX} <= set(kept)
    assert any(name.startswith(BUNDLE_PREFIX) for name in kept)


def test_a_device_link_repeats_no_warning_for_the_twins(tmp_path):
    launch = "__global__ void k(int *p) { *p = walk(p[1], p); }\nint main() { k<<<1, 1>>>(0); }"
    (tmp_path / "a.cu").write_text(RECURSIVE + launch)
    [warning] = checked_nvcc("-rdc=true", "a.cu", cwd=tmp_path).stderr.splitlines()
    assert "Stack size for entry function '_Z1kPi' cannot" in warning


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_project(tmp_path):
    project = copy_project(tmp_path)
    options = [f"-DCMAKE_CUDA_COMPILER={wrapper_path()}", "-DCMAKE_CUDA_ARCHITECTURES=90"]
    done = build("cmake", "-B", "out", *options, "-DCMAKE_CUDA_FLAGS=--no-compress", cwd=project)
    assert "The CUDA compiler identification is NVIDIA" in done.stdout
    build("cmake", "--build", "out", cwd=project)
    assert has_twin(project / "out/app", "_Z4fillPiPKiii")
    assert has_twin(project / "out/app", "_Z9incrementPii")


def test_link_time_optimisation_is_refused(source):
    done = run(wrapper_path(), "-dc", source, NVCC_APPEND_FLAGS="-dlto", check=False)
    assert done.returncode == 2
    assert "-dlto cannot be checked" in done.stderr and len(done.stderr.splitlines()) == 1


def test_never_takes_itself_for_nvcc(tmp_path):
    (tmp_path / "nvcc").symlink_to(wrapper_path())
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    assert "Cuda compiler driver" in run(tmp_path / "nvcc", "--version", PATH=path).stdout


def test_where_nvcc_is_looked_for(tmp_path, monkeypatch):
    real = cuda_toolkit.find_toolkit()
    for variable in ("CUDA_HOME", "CUDA_PATH", cuda_toolkit.CHOICE_VARIABLE):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cuda_toolkit, "DEFAULT_TOOLKIT", tmp_path)
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    with pytest.raises(CucatchError, match="there is no nvcc on PATH"):
        cuda_toolkit.find_toolkit()
    (tmp_path / "nvidia").mkdir()
    (tmp_path / "nvidia/cu13").symlink_to(real.parent)
    assert cuda_toolkit.find_toolkit() == real
    monkeypatch.setattr("sys.path", [])
    monkeypatch.setenv("CUDA_HOME", str(real.parent))
    assert cuda_toolkit.find_toolkit() == real
    monkeypatch.setenv(cuda_toolkit.CHOICE_VARIABLE, str(tmp_path / "absent"))
    with pytest.raises(CucatchError, match="absent, which is not the path of NVIDIA's nvcc"):
        cuda_toolkit.find_toolkit()


@pytest.mark.parametrize("version", ["8.0", "9.0"])
def test_relocatable_twins_fit_their_launch_bounds(version, plain_ptx, tmp_path):
    text = re.sub(r"\.version \S+", f".version {version}", plain_ptx.read_text())
    bounded = text.replace(")\n{", ")\n.maxntid 1024\n.minnctapersm 2\n{")
    (tmp_path / "k.ptx").write_text(bounded)
    checked_nvcc("-cubin", "-dlink", "-arch=sm_80", "k.ptx", "-o", "k.cubin", cwd=tmp_path)
    assert registers_in_cubin((tmp_path / "k.cubin").read_bytes())["fill__cucatch"] <= 32
