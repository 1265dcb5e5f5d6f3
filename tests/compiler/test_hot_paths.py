"""What keeps hot code quick must not change what is reported."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import cucatch
from cucatch.compiler import instrument
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.outline import read_listing
from cucatch.lowering.registers import limit_registers
from cucatch.manifest import Status

SOURCE = """
__device__ __noinline__ int total(const int* p, int n) {
  int sum = 0;
  for (int j = 0; j < n; ++j) sum += p[j];
  return sum;
}
extern "C" __global__ void calls(const int* a, int n, int* out) {
  *out = total(a, n) + total(a, 2);
}

extern "C" __global__ void rows(const int* starts, const int* columns, const int* x, int* out) {
  int sum = 0;
  for (int j = starts[threadIdx.x]; j < starts[threadIdx.x + 1]; ++j) sum += x[columns[j]];
  out[threadIdx.x] = sum;
}
"""
FREES = """
extern "C" __global__ void create(int** slot, int n) {
  int* p = *slot = (int*)malloc(4 * n);
  for (int i = 0; i < n; ++i) p[i] = i + 1;
}
extern "C" __global__ void consume(int** slot, int n, int free_at, int* out) {
  int *p = *slot, sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    sum += p[i];
    if (i == free_at) free(p);
  }
  *out = sum;
}
"""
SETTINGS = [
    {},
    {"prove": False},
    {"optimize": False},
    {"metadata": "tagged"},
    {"metadata": "shadow"},
]


@pytest.fixture(scope="module")
def checked():
    return instrument(compile_source(SOURCE, "k.cu"), "k.ptx")


def upload(sanitizer, values):
    pointer = sanitizer.malloc(4 * len(values))
    sanitizer.write(pointer, np.array(values, np.int32))
    return pointer


def test_a_small_function_is_proved_with_its_kernel(checked):
    [kernel] = [kernel for kernel in checked.manifest.kernels if kernel.name == "calls"]
    assert kernel.proof.complete
    assert Status.UNCHECKED not in {site.status for site in checked.manifest.sites}


@pytest.mark.parametrize(("n", "lines"), [(7, set()), (8, {4})])
def test_a_bug_in_an_inlined_function_keeps_its_line(backend, n, lines):
    with cucatch.Sanitizer(backend=backend) as s:
        a, out = upload(s, range(1, 8)), upload(s, [0])
        s.load(code=SOURCE).get_function("calls")(
            (1,), (1,), (np.uint64(a), np.int32(n), np.uint64(out))
        )
        assert {violation.line for violation in s.violations()} == lines
        assert s.read(out, np.int32, 1)[0] == 28 + 3


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_an_index_limit_is_exact_at_both_ends(backend, settings):
    """x points at element 2 of 10, so -2 to 7 are its valid indices."""
    with cucatch.Sanitizer(backend=backend, **settings) as s:
        kernel = s.load(code=SOURCE).get_function("rows")
        x, out = upload(s, range(10, 20)) + 8, upload(s, [0, 0])
        for index in (-(2**31), -3, -2, 0, 7, 8, 2**30, 2**31 - 1):
            # The first thread meets it in the loop that unrolling left over, the second not.
            columns = upload(s, [index, 1, 1, index, 1])
            kernel((1,), (2,), tuple(map(np.uint64, (upload(s, [0, 1, 5]), columns, x, out))))
            valid = -2 <= index <= 7
            assert sum(violation.count for violation in s.violations()) == 2 * (not valid)
            value = (12 + index) * valid
            assert list(s.read(out, np.int32, 2)) == [value, value + 39]


def test_a_loop_that_frees_is_hoisted():
    sites = instrument(compile_source(FREES, "k.cu"), "k.ptx").manifest.sites
    [read] = [site for site in sites if site.action == "read" and site.frames[0].line == 10]
    assert read.status is Status.GUARDED and "before its loop" in read.reason


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("free_at", [0, 4, 9])
def test_a_free_in_the_middle_of_a_hoisted_loop_is_seen(backend, settings, free_at):
    """Freeing in the last round is the clean version."""
    with cucatch.Sanitizer(backend=backend, **settings) as s:
        module, n = s.load(code=FREES), np.int32(10)
        slot, out = np.uint64(s.malloc(8)), upload(s, [0])
        module.get_function("create")((1,), (1,), (slot, n))
        module.get_function("consume")((1,), (1,), (slot, n, np.int32(free_at), np.uint64(out)))
        found = [(v.kind, v.line, v.count) for v in s.violations()]
        assert found == [("use-after-free", 10, 9 - free_at)] * (free_at < 9)
        assert s.read(out, np.int32, 1)[0] == sum(range(1, free_at + 2))


@pytest.mark.parametrize("metadata", ["tagged", "shadow"])
@pytest.mark.parametrize("threads", [1, 33])
def test_arguments_with_direct_and_random_tags_are_looked_up_together(backend, metadata, threads):
    with cucatch.Sanitizer(backend=backend, metadata=metadata) as s:
        kernel = s.load(code=SOURCE).get_function("rows")
        starts, out = upload(s, range(threads + 1)), upload(s, [0] * threads)
        for _ in range(240):  # which uses up the direct tags
            s.malloc(4)
        x = upload(s, [5, 7])
        for last, lines in ((1, []), (2, [13])):
            columns = upload(s, [0] * (threads - 1) + [last])
            kernel((1,), (threads,), tuple(map(np.uint64, (starts, columns, x, out))))
            assert [violation.line for violation in s.violations()] == lines
            assert list(s.read(out, np.int32, threads)) == [5] * (threads - 1) + [7 * (last == 1)]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_saving_around_the_slow_path_spares_a_capped_twin_spills(monkeypatch, tmp_path):
    def spilled_bytes():
        checked = instrument(compile_source(SOURCE, "k.cu"), "k.ptx")
        path = tmp_path / "k.ptx"
        listing = read_listing(checked.ptx, "k.ptx")
        path.write_text(limit_registers(listing, checked.manifest, {"rows": 16}).text)
        command = ["ptxas", "-v", "-arch=sm_90", path, "-o", tmp_path / "k.cubin"]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return int(
            re.search(r"for rows__cucatch_partial\s.*?(\d+) bytes spill stores", log, re.S)[1]
        )

    with_saves = spilled_bytes()
    monkeypatch.setattr("cucatch.transforms.save_around_calls.save_around_calls", lambda *_: None)
    assert with_saves < spilled_bytes()


@pytest.mark.skipif(not shutil.which("nvdisasm"), reason="needs ptxas and nvdisasm")
@pytest.mark.parametrize("target", ["sm_90", "sm_100"])
def test_ptxas_does_not_merge_a_guards_maxima(target, tmp_path):
    def merges(ptx):
        (tmp_path / "k.ptx").write_text(ptx)
        subprocess.run(["ptxas", f"-arch={target}", "k.ptx", "-o", "k"], cwd=tmp_path, check=True)
        return b"VIMNMX3" in subprocess.check_output(["nvdisasm", "k"], cwd=tmp_path)

    source = """
    extern "C" __global__ void k(const char* a, int n, int* out) {
    #pragma unroll 8
      for (size_t k = 0; k < (n + 3) / 4 * 16; k += 4) *out += *(const volatile int*)(a + k);
    }
    """
    checked = instrument(compile_source(source, "k.cu"), "k.ptx").ptx
    assert not merges(checked) and merges(checked.replace("selp.b32", "selp.s32"))
