"""What a first launch would otherwise wait for. Work is counted here, and never timed."""

import gc
import subprocess
import sys

import pytest

from cucatch.analysis.ranges import bounds, safety, values
from cucatch.compiler import instrument
from cucatch.dialects import editing
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.slicing import Program
from cucatch.lowering import call_saves, notes
from cucatch.manifest import Status
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings
from cucatch.transforms import hoist_checks, versioning

SELECTION = """
extern "C" __global__ void k(const int* in, int* out) {
    int at = in[0];
    _Pragma("unroll") for (int i = 0; i < 40; i++) {
        int value = in[threadIdx.x * 40 + i];
        if (i < value) { out[at] = value; at += value & 1; }
    }
    out[at] = 0;
    __shared__ int last[32];
    last[threadIdx.x % 32] = at;
    __syncthreads();
    out[blockIdx.x] = last[31 - threadIdx.x % 32];
}
"""


def planned(source):
    return SingleKernel(Program([compile_source(source, "k.cu")], "k.ptx"), "k", Settings())


def test_searches_that_run_out_shorten_the_next_and_lose_no_proof(monkeypatch):
    def work_and_verdicts():
        steps.clear()
        sites = enumerate(planned(SELECTION).manifest.sites)
        return len(steps), {index for index, site in sites if site.status is not Status.CHECKED}

    steps, eliminate = [], bounds.Bounds._eliminate
    monkeypatch.setattr(bounds.Bounds, "_eliminate", lambda *a: steps.append(1) or eliminate(*a))
    work, proved = work_and_verdicts()
    monkeypatch.setattr(bounds, "_FEWEST_STEPS", bounds._MOST_STEPS)
    full_work, proved_in_full = work_and_verdicts()
    assert proved >= proved_in_full != set() and 2 * work < full_work


def test_a_twin_leaves_the_collector_little_to_free():
    single = planned(SELECTION)
    gc.collect()
    before = len(gc.get_objects())
    gc.disable()
    try:
        single.twin(partial=False)
        assert len(gc.get_objects()) < before
    finally:
        gc.enable()


def test_calls_without_recursion_need_no_graph_library():
    source = """
    __device__ __noinline__ void put(int* p) { printf("%d", p[*p]); }
    extern "C" __global__ void k(int* p) { put(p); }
    """
    script = """if True:
        import sys
        from cucatch.settings import Settings
        from cucatch.frontends.ptx.slicing import Program
        from cucatch.run.compiling.single_kernel import SingleKernel
        SingleKernel(Program([sys.stdin.read()], "k.ptx"), "k", Settings()).twin(partial=False)
        print(*sys.modules)
    """
    ptx = compile_source(source, "k.cu")
    loaded = subprocess.check_output([sys.executable, "-c", script], input=ptx, text=True).split()
    assert "xdsl" in loaded and not {"networkx", "numpy"}.intersection(loaded)


@pytest.mark.parametrize("extra", [0, 1])
def test_a_function_with_very_many_loops_keeps_its_plain_checks(extra):
    loop = '_Pragma("unroll 1") for (int i = 0; i < n[{0}]; i++) p[i] += p[i + {0}];'
    loops = "".join(map(loop.format, range(1, versioning.MOST_VERSIONED_LOOPS + 1 + extra)))
    source = f'extern "C" __global__ void k(int* p, const int* __restrict__ n) {{ {loops} }}'
    sites = instrument(compile_source(source, "k.cu"), "k.ptx").manifest.sites
    assert any(site.status is Status.GUARDED for site in sites) != extra


def extra_versions(source, settings):
    single = SingleKernel(Program([compile_source(source, "k.cu")], "k.ptx"), "k", settings)
    return single.twin(partial=False).ptx.count("bar.sync") - source.count("__syncthreads")


@pytest.mark.parametrize(("extra", "proves"), [(0, True), (1, True), (1, False)])
def test_a_twin_for_failed_proofs_has_one_version_of_very_many_checks(extra, proves):
    count = hoist_checks.MOST_COPIED_AFTER_A_PROOF + extra
    stores = "".join(f"p[threadIdx.x + {64 * i}] = {i};" for i in range(count))
    source = f'extern "C" __global__ void k(int* p) {{ __syncthreads(); {stores} }}'
    assert extra_versions(source, Settings(prove=proves)) == (not (extra and proves))


@pytest.mark.parametrize("loop", ["", '_Pragma("unroll 1") for (int i = 0; i < n; i++, p++)'])
def test_a_twin_too_large_for_guards_is_still_made_quick_to_assemble(monkeypatch, loop):
    monkeypatch.setattr(versioning, "MOST_VERSIONED_OPS", 10)
    monkeypatch.setattr(notes, "MOST_PREDICATED_NOTES", 0)
    count = hoist_checks.MOST_COPIED_AFTER_A_PROOF + 1
    stores = "".join(f"p[threadIdx.x + {64 * i}] = {i};" for i in range(count))
    source = f'extern "C" __global__ void k(int* p, int n) {{ {loop} {{ {stores} }} }}'
    twin = planned(source).twin(partial=False)
    assert twin.ptx.count("\tst.local.b64 [__cucatch_noted") >= count - 1


def test_a_plan_analyses_ranges_once_and_copies_nothing(monkeypatch):
    made, create = [], values.Values.__init__
    monkeypatch.setattr(values.Values, "__init__", lambda *a: made.append(1) or create(*a))
    monkeypatch.delattr(editing, "copy_blocks")
    single = planned(SELECTION)
    assert len(made) == 1 and single.kernel.partial
    assert {Status.SAFE, Status.LAUNCH} < {site.status for site in single.manifest.sites}


def test_a_guard_tries_again_only_what_a_fixed_block_could_bound(monkeypatch):
    source = """extern "C" __global__ void k(int* p, int* q) {
        __syncthreads();
        p[q[threadIdx.x]] = 0;
        _Pragma("unroll 1") for (int i = 0; i < 9; i++) p[blockIdx.x * blockIdx.x + i] += 1;
    }"""
    single, answers, conditions = planned(source), [], safety.conditions
    monkeypatch.setattr(
        safety, "conditions", lambda *a: answers.append(conditions(*a)) or answers[-1]
    )
    single.twin(partial=True)
    assert answers and not any(isinstance(answer, str) for answer in answers)


def test_the_calls_of_a_twin_and_of_its_callees_count_as_one_towards_saving(monkeypatch):
    source = """
    __device__ __noinline__ int walk(int** p, int a, int b, int c) {
        _Pragma("unroll") for (int i = 0; i < 60; i++) a += b * (b += c * (c ^= p[i][a]));
        return a + b + c;
    }
    extern "C" __global__ void k(int** p, int a, int b, int c) {
        for (int i = 0; i < c; i++) a += b * (b ^= p[i][a]);
        **p = walk(p, a, b, c) + a + b;
    }"""

    def twin(limit):
        monkeypatch.setattr(call_saves, "MOST_CALLS", limit)
        return planned(source).twin(partial=False).ptx

    counts, find = [], call_saves._slow_calls
    monkeypatch.setattr(call_saves, "_slow_calls", lambda g: counts.append(len(find(g))) or find(g))
    twin(0)
    caller, callee = counts
    assert caller and callee
    assert "__cucatch_saved" in twin(caller + callee)
    assert "__cucatch_saved" not in twin(caller + callee - 1)
