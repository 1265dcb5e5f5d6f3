"""The compiler's jobs, on images that nvcc made: each kernel gets a twin that ptxas accepts."""

import ctypes
import re
import shutil
import threading
import time
from concurrent.futures import wait
from pathlib import Path
from types import SimpleNamespace

import pytest
from shim_harness import ROOT, run_tool

from cucatch.errors import CucatchError
from cucatch.frontends.ptx.outline import read_listing
from cucatch.run.compiling import jobs, twin_images
from cucatch.run.compiling.ahead import Lookahead
from cucatch.run.compiling.jobs import Job, Step
from cucatch.run.compiling.plans import only_lines
from cucatch.run.plan_format import (
    CompileRequest,
    Link,
    LinkKind,
    PlanFlag,
    PlanHeader,
    TwinImage,
    VariantFlag,
)
from cucatch.settings import Settings
from cucatch.toolchain import records
from cucatch.toolchain.assemblers import assemble, run_ptxas
from cucatch.toolchain.code import Code
from cucatch.toolchain.cubin import Cubin

PROGRAMS = ROOT / "tests" / "programs"
PARTIAL = VariantFlag.PARTIAL
ARCH = "-gencode=arch=compute_90,code=[sm_90,compute_90]"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUCATCH_CACHE_DIR", str(tmp_path / "cache"))


class Built:
    def __init__(self, folder, source, *flags, arch=ARCH):
        def made(name, *arguments):
            run_tool("nvcc", arch, *arguments, "-o", folder / name)
            return (folder / name).read_bytes()

        parts = [made("own.fatbin", "-fatbin", *flags, source)]
        if "-rdc=true" in flags:
            own = folder / "own.fatbin"
            parts = [made("linked.fatbin", "-dlink", "-fatbin", own, "-lcudadevrt"), *parts]
            if "dynamic_parallelism" in source.name:  # a link leaves out what it does not need
                toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
                parts.append(fatbin_in(next(toolkit.glob("lib*/libcudadevrt.a")), folder))
        image = folder / "image"
        image.write_bytes(b"".join(len(part).to_bytes(8, "little") + part for part in parts))
        self.module = jobs.Module(image, 75 if "75" in arch else 90, 90, 90, (), folder)
        texts = jobs._source(self.module, False).code.modules
        self.kernels = re.findall(r"\.entry ([\w$]+)", "".join(texts))

    def run(self, step, kernel, variant=0):
        request = CompileRequest(
            binary_version=90, driver_version=13000, registers=32, variant=variant
        )
        result = jobs.run(Job(step, self.module, kernel, bytes(request), Settings()))
        assert not result.problem, kernel
        return result.answer

    def twin(self, name):
        (kernel,) = (kernel for kernel in self.kernels if name in kernel)
        return Twin(self.run(Step.TWIN, kernel))


def fatbin_in(archive, folder):
    run_tool("ar", "x", archive, "--output", folder)
    run_tool("objcopy", "-Obinary", "-j__nv_relfatbin", *folder.glob("*.o"), folder / "runtime")
    return (folder / "runtime").read_bytes()


class Twin:
    def __init__(self, answer):
        header, at = TwinImage.from_buffer_copy(answer), ctypes.sizeof(TwinImage)
        rows = (Link * header.links).from_buffer_copy(answer, at)
        at += ctypes.sizeof(rows)
        self.cubin = Cubin(answer[at : at + header.image_bytes])
        at += -(-header.image_bytes // 8) * 8
        self.probe = answer[at : at + header.probe_bytes]
        strings = answer[at + -(-header.probe_bytes // 8) * 8 :]
        self.links = {kind: {} for kind in LinkKind}
        for row in rows:
            self.links[row.kind][strings[row.name :].partition(b"\0")[0].decode()] = row.value


@pytest.mark.parametrize(
    ("program", "flags"),
    [
        ("constant_memory", []),
        ("managed_variables", ["-G"]),
        ("static_locals_and_strings", ["-rdc=true"]),
        ("virtual_calls", ["-lineinfo"]),
        ("function_pointers", ["-rdc=true"]),
        ("dynamic_parallelism_child", ["-rdc=true"]),
    ],
)
def test_every_kernel_gets_a_twin_without_variables_of_the_program(tmp_path, program, flags):
    built = Built(tmp_path, PROGRAMS / f"{program}.cu", *flags)
    assert built.kernels
    for kernel in built.kernels:
        assert PlanHeader.from_buffer_copy(built.run(Step.PLAN, kernel)).flags & PlanFlag.HAS_TWIN
        twin = Twin(built.run(Step.TWIN, kernel))
        own = {symbol.name for symbol in twin.cubin.symbols if symbol.kind == "variable"}
        assert not own & twin.links[LinkKind.VARIABLE].keys()


POINTERS = """
__device__ int scale = 3;
extern "C" {
__device__ __noinline__ int twice(int *p) { return 2 * *p; }
__device__ __noinline__ int scaled(int *p) { return scale * *p; }
__device__ int (*table[])(int *) = {twice, scaled};
__global__ void call(int *p, int which) { *p = table[which](p); }
__global__ void alone(int *p, int at) { p[at] = 1; }
}
"""


def test_a_twin_gets_the_numbers_that_its_module_gives_to_functions(tmp_path):
    (tmp_path / "pointers.cu").write_text(POINTERS)
    built = Built(tmp_path, tmp_path / "pointers.cu")
    twin, cubin = built.twin("call"), Cubin(jobs._source(built.module, False).code.cubin)
    (table,) = (symbol for symbol in cubin.symbols if symbol.name == "table")
    words = cubin.elf.content(cubin.elf.named(table.section))[table.value :]
    numbers = [int.from_bytes(words[at : at + 8], "little") for at in (0, 8)]
    assert twin.links[LinkKind.FUNCTION] == dict(zip(("twice", "scaled"), numbers, strict=True))
    assert (twin.links[LinkKind.VARIABLE], twin.probe) == ({"table": 16, "scale": 4}, b"")
    alone = built.twin("alone").links
    assert not alone[LinkKind.VARIABLE] and not alone[LinkKind.FUNCTION]


def test_the_driver_is_asked_for_the_numbers_where_it_compiled_the_module(tmp_path):
    (tmp_path / "pointers.cu").write_text(POINTERS)
    twin = Built(tmp_path, tmp_path / "pointers.cu", arch="-arch=sm_75").twin("call")
    assert twin.probe.rstrip(b"\0\n").endswith(b"{twice, scaled};")


def test_ptx_for_the_default_target_of_cuda_12(tmp_path):
    (tmp_path / "pointers.cu").write_text(POINTERS)
    run_tool("nvcc", "-arch=sm_75", "-ptx", tmp_path / "pointers.cu", "-o", tmp_path / "old.ptx")
    text = (tmp_path / "old.ptx").read_bytes().replace(b"sm_75", b"sm_52")
    (tmp_path / "image").write_bytes(len(text).to_bytes(8, "little") + text)
    module = jobs.Module(tmp_path / "image", 52, 90, 90, (), tmp_path)
    request = bytes(CompileRequest(binary_version=90, driver_version=13000, registers=32))
    for kernel in ("call", "alone"):
        result = jobs.run(Job(Step.TWIN, module, kernel, request, Settings()))
        assert not result.problem and Twin(result.answer).cubin.virtual_architecture == 52


def test_the_toolkits_device_runtime_stands_in_for_one_that_was_not_recorded(tmp_path):
    source, ptx = PROGRAMS / "dynamic_parallelism_child.cu", tmp_path / "parent.ptx"
    run_tool("nvcc", "-arch=sm_90", "-rdc=true", "-ptx", source, "-o", ptx)
    listing = read_listing(ptx.read_text(), ptx.name)
    cubin = Cubin(assemble(listing, Code(("",), linked=True), "sm_90", 13).cubin)
    assert any(symbol.section for symbol in cubin.symbols if "LaunchDevice" in symbol.name)


def test_a_linked_module_for_one_gpu_alone(tmp_path):
    (tmp_path / "pointers.cu").write_text(POINTERS)
    built = Built(tmp_path, tmp_path / "pointers.cu", "-rdc=true", arch="-arch=sm_90a")
    assert built.twin("alone").cubin.target == "sm_90a"


@pytest.mark.parametrize(("cores", "asked", "cached"), [(8, 4, 7), (8, 3, 3), (4, 4, 4)])
def test_spare_cores_go_ahead_in_a_small_module(tmp_path, cores, asked, cached):
    kernel = 'extern "C" __global__ void k{0}(int *p) {{ p[p[threadIdx.x]] = {0}; }}\n'
    (tmp_path / "many.cu").write_text("".join(map(kernel.format, range(7))))
    built = Built(tmp_path, tmp_path / "many.cu")
    registers = Cubin(jobs._source(built.module, False).code.cubin).registers()
    lock = threading.Lock()

    def run(job):
        with lock:
            return jobs.run(job)

    def twin_job(name):
        request = CompileRequest(
            binary_version=90, driver_version=13000, registers=registers[name], variant=PARTIAL
        )
        return Job(Step.TWIN, built.module, name, bytes(request), Settings())

    ahead = Lookahead(SimpleNamespace(cores=cores, run=run))
    for job in map(twin_job, built.kernels[:asked]):
        ahead.make_way(job)
        assert run(job).is_new
        ahead.note_compiled(job)
    deadline = time.monotonic() + 60
    while len(ahead._jobs) < cached - asked and time.monotonic() < deadline:
        time.sleep(0.01)
    wait(ahead._jobs.values())
    assert [run(twin_job(name)).is_new for name in built.kernels].count(False) == cached
    ahead.close()


def test_a_module_is_read_once_for_all_that_is_cached_or_refused(tmp_path, shim_kernels):
    ptx, bare = ((shim_kernels / name).read_bytes() for name in ("kernels.ptx", "bare.cubin"))
    asked = []
    for index, data in enumerate([ptx, bare] * 4):
        image = tmp_path / str(index)
        image.write_bytes(len(data).to_bytes(8, "little") + data)
        module = jobs.Module(image, 75, 75, 75, (), tmp_path)
        asked.append(Job(Step.PLAN, module, "poke", bytes(CompileRequest()), Settings()))
    answers = [jobs.run(job).answer for job in asked]
    for job in asked:
        job.module.path.unlink()
    assert [jobs.run(job).answer for job in asked] == answers


@pytest.mark.parametrize("wanted", [{1}, {0, 2, 3}, {7, 2999, 3000, 9000}, {9999, 10_000, 20_000}])
def test_a_description_keeps_only_the_lines_that_it_quotes(wanted):
    lines = [str(number) * (5000 if number == 2999 else 1) for number in range(1, 10_001)]
    kept = only_lines("\n".join(lines), wanted).split("\n")
    assert kept == [line * (n in wanted) for n, line in enumerate(lines[: max(wanted)], start=1)]


def test_a_temporary_folder_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(CucatchError, match="cannot use a temporary file: no such file"):
        run_ptxas("ptxas", ["-arch=sm_90"], "")


def test_a_large_image_is_known_to_lack_ptx_until_its_build_is_recorded(tmp_path):
    source, bare, image = tmp_path / "k.cu", tmp_path / "k.cubin", tmp_path / "image"
    source.write_text("__device__ int t[9000] = {1}; __global__ void k(int *p) { *p = t[*p]; }")
    run_tool("nvcc", "-arch=sm_90", "-cubin", source, "-o", bare)
    image.write_bytes(bare.stat().st_size.to_bytes(8, "little") + bare.read_bytes())
    module = jobs.Module(image, 90, 90, 90, (), tmp_path)
    assert jobs.stored_plan_without_ptx(module) is None
    plan = jobs.run(Job(Step.PLAN, module, "k", bytes(CompileRequest()), Settings())).answer
    assert PlanFlag.HAS_PTX not in PlanFlag(PlanHeader.from_buffer_copy(plan).flags)
    assert jobs.stored_plan_without_ptx(module) == plan
    records.write(tmp_path, records.BUILD_RECORD, bare.read_bytes(), [])
    assert jobs.stored_plan_without_ptx(module) is None


CROWDED = """extern "C" __global__ void crowded(float *data, const int *places) {
    float kept[KEPT];
    _Pragma("unroll") for (int i = 0; i < KEPT; i++) kept[i] = data[places[0] + i];
    data[places[1]] = 0;
    _Pragma("unroll") for (int i = 0; i < KEPT; i++) data[places[2] + i] = kept[PLACE];
}"""


@pytest.mark.parametrize(("place", "first_cap"), [("KEPT-1-i", 64), ("places[i]", 32)])
def test_a_twin_whose_original_spills_is_not_tried_under_its_cap(
    tmp_path, monkeypatch, place, first_cap
):
    """A frame that holds an array is no sign of spills."""
    (tmp_path / "crowded.cu").write_text(CROWDED.replace("PLACE", place))
    built, caps = Built(tmp_path, tmp_path / "crowded.cu", "-DKEPT=96", "-maxrregcount=32"), []
    limit = twin_images.limit_twin
    monkeypatch.setattr(twin_images, "limit_twin", lambda *a: caps.append(a[2]) or limit(*a))
    built.twin("crowded")
    assert caps[0] == first_cap
