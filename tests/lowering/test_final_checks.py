"""A twin with final checks reports, skips and computes just what its careful twin does."""

import re
from dataclasses import replace

import numpy as np
import pytest
from generators import programs
from generators.expressions import MACROS
from harness.memory import run_once

import cucatch
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.runtime import launching
from cucatch.settings import Settings

WORDS, THREADS, CULPRIT = 64, 64, 37
# Thread 37 has index `bad`, and every other thread its own number.
KERNEL = """
#include <mma.h>
using namespace nvcuda::wmma;
__device__ int variable[64];
__constant__ int constants[64];
extern "C" __global__ void k(int* out, int* data, int bad, int flag) {
  __shared__ __align__(32) int tile[64];
  extern __shared__ __align__(32) int dynamic[];
  int t = threadIdx.x, i = t == 37 ? bad : t;
  tile[t] = dynamic[t] = t + 1;
  __syncthreads();
  BODY
}
"""
MATRIX = """fragment<accumulator, 16, 16, 16, float> f;
  load_matrix_sync(f, (float*)data + (t < 32 ? 0 : bad / 64 * 64), STRIDE, mem_row_major);
  out[t] = f.x[0] != 0;"""
BODIES = {
    "read": "out[t] = data[i];",
    "write": "data[i] = 5;",
    "atomic": "out[t] = atomicAdd(data + i, 2);",
    "shared": "out[t] = tile[i];",
    "dynamic shared": "out[t] = dynamic[i];",
    "variable": "out[t] = variable[i];",
    "constant": "out[t] = constants[i];",
    "local": "int own[64]; for (int j = 0; j < 64; j++) own[j] = j * flag; out[t] = own[i];",
    "either of two": "out[t] = (t & flag ? tile : data)[i];",
    "either argument": "int s = (t & flag ? data : out)[i]; __syncthreads(); out[t] = s;",
    "either argument, second": "int s = (t & flag ? out : data)[i]; __syncthreads(); out[t] = s;",
    "part of a shared word": "out[t] = (tile[i] >> 8 * (t & 3)) & 255;",
    "grid stride": "for (int j = i; j < 66; j += 66 * gridDim.x * blockDim.x) out[t] = data[j];",
    "misaligned": "out[t] = *(int*)((char*)data + (t == 37 && bad != 37 ? bad * 4 - 2 : 0));",
    "misaligned shared": "out[t] = *(int*)((char*)tile + (t == 37 && bad != 37 ? bad : 0));",
    "vector": "int2 v = ((int2*)data)[i - 32 * (t >= 32)]; out[t] = v.x + v.y;",
    "more than a group": '_Pragma("unroll") for (int j = 0; j < 40; j++) out[t] += data[i ^ j];',
    "loop": '_Pragma("unroll 1") for (int j = 0; j < 3 * flag; j++) out[t] += data[i ^ j];',
    "branches": "int s = 0; if (t & flag) s = data[i]; if (t & 4) s += tile[i]; out[t] = s;",
    "barriers": "int s = tile[i]; __syncthreads(); tile[t] = s; __syncthreads(); out[t] = tile[i];",
    "shuffle": "out[t] = __shfl_xor_sync(~0u, data[i], 1) + __shfl_xor_sync(~0u, tile[i], 2);",
    "early exit": "int s = data[i]; if (!s) return; out[t] = s;",
    "exit": 'int s = data[i]; if (!s) asm volatile("exit;"); out[t] = s;',
}
# These end the kernel or hang it, so they are for the simulator alone.
ENDINGS = {
    "trap": "if (!data[i]) __trap();",
    "another warp traps": "tile[t] = data[i]; __syncthreads(); if (!t && !tile[37]) __trap();",
    "another lane traps": "if (!__shfl_sync(~0u, data[i], 5) && t == 32) __trap();",
    "a signal, then a trap": """
  if (t >= 32) { int s = data[i]; if (t == 37) atomicExch(out, 1 + s); }
  else { while (!atomicOr(out, 0)) {} if (atomicOr(out, 0) == 1) __trap(); }""",
    "spins": "if (!data[i]) while (!*(volatile int*)out) {}",
    "spins on the access": "while (!((volatile int*)data)[i]) {}",
    "waits at a barrier": 'int s = data[i]; if (!s) asm volatile("bar.sync 1, 96;"); out[t] = s;',
    "faults": "int s = data[i]; out[t] = tile[t] + *(int*)(s ? (size_t)(data + t) : 8);",
}


def source(body):
    return KERNEL.replace("BODY", body)


def facts(violations):
    return [
        (v.kind, v.action, v.frames, v.size, v.space, v.argument, v.offset, v.thread, v.count)
        + ((v.allocation.name, v.allocation.size) if v.allocation else ())
        for v in violations
    ]


@pytest.fixture
def both(monkeypatch):
    """Calls a function twice, and has every launch of the second time run a careful twin."""

    def compare(run):
        exact = run()
        with monkeypatch.context() as patch:
            patch.setattr(launching, "_is_in_doubt", lambda *_: True)
            assert run() == exact
        return exact

    return compare


def outcome(backend, code, bad, data="live", size=4 * WORDS, **settings):
    with cucatch.Sanitizer(backend, **settings) as s:
        function = s.load(code=code).get_function("k")
        assert function.kernel.careful
        out, buffer = s.malloc(4 * THREADS), s.malloc(size)
        s.write(out, np.zeros(THREADS, np.int32))
        s.write(buffer, np.arange(1, WORDS + 1, dtype=np.int32).view(np.uint8)[:size])
        if data == "freed":
            s.free(buffer)
        pointers = (np.uint64(out), np.uint64(0 if data == "null" else buffer))
        function((1,), (THREADS,), (*pointers, np.int32(bad), np.int32(1)), 4 * WORDS)
        found = s.violations()
        if data != "live":  # every thread fails, and on a GPU any may be the first
            found = [replace(v, thread=None, address=0, allocation=None) for v in found]
        return facts(found), s.read(out, np.int32, THREADS).tolist()


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", BODIES)
def test_the_same_reports_and_results(backend, both, name, optimize):
    code = source(BODIES[name])
    assert both(lambda: outcome(backend, code, CULPRIT, optimize=optimize))[0] == []
    for bad in (WORDS + 1, -1):
        assert both(lambda bad=bad: outcome(backend, code, bad, optimize=optimize))[0]


@pytest.mark.parametrize("name", ["misaligned", "misaligned shared"])
def test_a_misaligned_access_inside_its_object(backend, both, name):
    [found], _ = both(lambda: outcome(backend, source(BODIES[name]), 5))
    assert found[0] == cucatch.Kind.MISALIGNED


@pytest.mark.parametrize(("data", "kind"), [("freed", "use-after-free"), ("null", "wild-pointer")])
def test_an_argument_without_memory(backend, both, data, kind):
    [found], out = both(lambda: outcome(backend, source(BODIES["read"]), -1, data))
    assert (found[0], found[8], out) == (kind, THREADS, [0] * THREADS)


@pytest.mark.parametrize("stride", ["0", "flag - 1"])
def test_an_access_of_a_whole_warp(both, stride):
    code = source(MATRIX.replace("STRIDE", stride))
    assert both(lambda: outcome("sim", code, CULPRIT)) == ([], [1] * THREADS)
    found, out = both(lambda: outcome("sim", code, WORDS))
    assert found and out == [1] * 32 + [0] * 32


@pytest.mark.parametrize(("byte", "caught"), [(0, False), (252, False), (256, True), (-1, True)])
def test_a_word_that_holds_the_last_byte(backend, both, byte, caught):
    code = source("out[t] = (data[(t == 37 ? bad : 0) >> 2] >> 8 * (bad & 3)) & 255;")
    assert "__cucatch_fail" not in twin_of(code, careful=False)
    found, _ = both(lambda: outcome(backend, code, byte, size=253))
    assert bool(found) == caught


def until_it_stops(code, bad):
    with cucatch.Sanitizer("sim") as s:
        function = s.load(code=code).get_function("k")
        out, data = s.malloc(4 * THREADS), s.malloc(4 * WORDS)
        s.write(out, np.zeros(THREADS, np.int32))
        s.write(data, np.ones(WORDS, np.int32))
        arguments = (np.uint64(out), np.uint64(data), np.int32(bad), np.int32(1))
        function((1,), (THREADS,), arguments, 4 * WORDS)
        return facts(s.violations())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the fault
@pytest.mark.parametrize("name", ENDINGS)
def test_a_report_is_made_before_the_kernel_stops_or_hangs(both, name, monkeypatch):
    monkeypatch.setattr("cucatch.simulator.grid._IDLE_ROUNDS_BEFORE_GIVING_UP", 1 << 10)
    monkeypatch.setattr("cucatch.runtime.backends._Simulator.failure_limit", 1 << 10)
    code = source(ENDINGS[name])
    assert both(lambda: until_it_stops(code, CULPRIT)) == []
    first = both(lambda: until_it_stops(code, WORDS))[0]
    assert (first[0], first[6], first[7]) == ("out-of-bounds", 4 * WORDS, (CULPRIT, 0, 0))


@pytest.mark.parametrize("seed", range(100, 108))
def test_generated_kernels(both, seed):
    program = programs.generate(seed)
    ptx = compile_source(MACROS + program.source, "generated.cu")

    def run(launch):
        with cucatch.Sanitizer("sim") as s:
            found = run_once(s, s.load(code=ptx).get_function(program.name), launch, tagged=False)
        return facts(found.violations), found.outputs

    assert both(lambda: run(program.clean))[0] == []
    assert both(lambda: run(program.planted))[0]


def twin_of(code, *, careful, **settings):
    program = Program([compile_source(code, "k.cu", architecture=90)], "k.ptx")
    return SingleKernel(program, "k", Settings(**settings)).twin(partial=False, careful=careful).ptx


# The simulator's threads take turns, so it cannot show a race between a report and a trap.
@pytest.mark.parametrize(
    ("instruction", "then", "is_crossed"),
    [
        ("bar.sync 0;", "", True),
        ("bar.sync 0;", "if (flag) __trap();", False),
        ("barrier.sync 0;", "", False),
        ("bar.sync 1, 32;", "", False),
        ("bar.warp.sync -1;", "", True),
        ("bar.warp.sync -1;", "if (flag) __trap();", False),
        ("bar.warp.sync 3;", "", False),
        ("membar.gl;", "", True),
        ("membar.gl;", "if (flag) __trap();", False),
        ("brkpt;", "", False),
    ],
)
def test_what_a_note_is_carried_past(instruction, then, is_crossed):
    body = f'data[i] = 1; asm volatile("{instruction}" ::: "memory"); out[t] = 2; {then}'
    ptx = twin_of(source(body), careful=False, optimize=False)
    after_the_access = ptx[ptx.index("st.global", ptx.index(".entry")) :]
    before = after_the_access[: after_the_access.index(instruction[:6])]
    assert ("__cucatch_flush" not in before) == is_crossed


@pytest.mark.parametrize("name", BODIES)
def test_only_the_careful_twin_asks_or_is_watched(name):
    exact, careful = (twin_of(source(BODIES[name]), careful=flag) for flag in (False, True))
    assert "__cucatch_flush" in exact and not re.search("__cucatch_(fail|watch)", exact)
    assert "__cucatch_fail" in careful and "__cucatch_watch" in careful
    assert "__cucatch_flush" not in careful


def test_a_loaded_pointer_is_still_asked_about():
    assert "__cucatch_fail" in twin_of(source("out[t] = ((int**)data)[0][i];"), careful=False)


def test_a_twin_of_its_own_keeps_the_standard_convention():
    assert "__cucatch_routines[] = {__cucatch_flush}" in twin_of(
        source(BODIES["read"]), careful=False
    )


@pytest.mark.parametrize(("index", "nullable"), [("i", True), ("((long long*)out)[i]", False)])
def test_null_is_exact_only_where_no_offset_can_lead_to_memory(index, nullable):
    program = Program([compile_source(source(f"out[t] = data[{index}];"), "k.cu")], "k.ptx")
    data = SingleKernel(program, "k", Settings()).kernel.pointers[1]
    assert (data.exact, data.nullable) == (True, nullable)
