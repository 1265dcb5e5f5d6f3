"""Pools that serve graphs, as PyTorch's private ones do: tensors live on in their free blocks."""

import pytest

from cucatch.gaps import COARSE_ARGUMENT

POOL = """
import ctypes
from cucatch.run import client
shim, word, stream = ctypes.CDLL(None), ctypes.c_uint64, cu.stream()
pool, arena = client.register_pool("tensor"), cu.malloc(1 << 16)
shim.cucatch_pool_segment(word(arena), word(1 << 16))
def block(offset, size, is_rounded=False):
    extent = -(-size // 512) * 512
    shim.cucatch_pool_declare_private(pool, *map(word, (arena + offset, size, extent)), is_rounded)
    return arena + offset
def release(address):
    client.release_allocation(address, pool)
def fill(address, size):
    cu.launch("poke", 1, address, size // 4 - 1, stream=stream)
def graph(*sizes, keep=False):
    "Each tensor is at the arena's start, and the last is the output."
    with cu.capture(stream) as made:
        for number, size in enumerate(sizes, 1):
            fill(block(0, size), size)
            if number < len(sizes) or not keep: release(arena)
    return cu.instantiate(made)
def replay(made):
    cu.GraphLaunch(made, stream)
"""


def run(stand_in, code):
    return stand_in.python(f"{POOL}{code}\ncu.CtxSynchronize()")


def overruns(done):
    return [(str(v.kind), v.allocation.size, v.count) for v in done.violations]


def coarse(done):
    return done.summary["unchecked_sites"].get(COARSE_ARGUMENT, 0)


@pytest.mark.parametrize("keep", [False, True])
def test_an_output_has_its_own_bounds_and_not_a_temporarys(stand_in, keep):
    code = f"replay(graph(4000, 400, keep={keep})); fill(arena, 400); fill(arena, 404)"
    done = run(stand_in, code)
    assert (overruns(done), done.summary["unchecked_sites"]) == ([("out-of-bounds", 400, 1)], {})


def test_outputs_that_overlap_share_their_bounds_and_are_not_called_proved(stand_in):
    code = """graphs = {size: graph(size) for size in (4000, 400)}
for size, made in graphs.items(): replay(made); fill(arena, size)
fill(arena, 4004)"""
    done = run(stand_in, code)
    assert (overruns(done), coarse(done)) == ([("out-of-bounds", 4000, 1)], 3), str(done)
    assert done.summary["launches_proved"] == 2  # the graphs' own nodes


def test_a_live_tensor_gives_way_only_after_another_graph_has_run(stand_in):
    code = """large, small = graph(4000), graph(400, keep=True)
replay(large); fill(arena, 4000)
replay(small); fill(arena, 400); fill(arena, 404)"""
    done = run(stand_in, code)
    assert (overruns(done), coarse(done)) == ([("out-of-bounds", 400, 1)], 1), str(done)


def test_an_output_inside_a_live_tensor_is_not_called_proved(stand_in):
    code = "small, large = graph(400), graph(4000, keep=True); replay(small); fill(arena, 404)"
    done = run(stand_in, code)
    assert (overruns(done), coarse(done)) == ([], 1), str(done)


def test_a_capture_may_mean_an_output_under_an_older_tensor(stand_in):
    code = """large, small = graph(4000), graph(400, keep=True)
with cu.capture(stream) as made: fill(arena, 4000); fill(arena, 4004)
replay(large); replay(cu.instantiate(made))"""
    done = run(stand_in, code)
    assert (overruns(done), coarse(done)) == ([("out-of-bounds", 400, 1)], 2), str(done)


@pytest.mark.parametrize(
    "code",
    [
        """block(0, 400)
with cu.capture(stream) as made: load()
release(arena); block(0, 4000); replay(cu.instantiate(made))""",
        """graph(400)
with cu.capture(stream) as made:
    block(0, 4000); load(); release(arena); fill(block(0, 400), 400); release(arena)
replay(cu.instantiate(made))""",
    ],
    ids=["tensor", "temporary"],
)
def test_a_loaded_pointer_into_tensors_that_overlap_is_counted(stand_in, code):
    load = "def load(): cu.launch('poke_through', 1, table, 150, stream=stream)"
    done = run(stand_in, f"table = cu.table(arena)\n{load}\n{code}")
    assert (overruns(done), sum(done.summary["unchecked_accesses"].values())) == ([], 1), str(done)


def test_a_block_that_has_seen_no_capture_dies_at_its_free(stand_in):
    code = """replay(graph(400))
release(block(0, 8192)); fill(arena, 400)
release(address := block(8192, 400)); fill(address, 400)"""
    assert overruns(run(stand_in, code)) == [("use-after-free", 400, 1)]


def test_a_restored_block_gets_its_size_back_or_is_coarse(stand_in):
    code = """replay(graph(400))
fill(block(0, 512, True), 404); fill(block(1024, 512, True), 512)"""
    done = run(stand_in, code)
    assert (overruns(done), coarse(done)) == ([("out-of-bounds", 400, 1)], 1), str(done)


@pytest.mark.parametrize(("follows", "kinds"), [(True, []), (False, ["use-after-free"])])
def test_a_graph_whose_caller_checks_addresses_goes_on_with_a_new_block(stand_in, follows, kinds):
    code = f"""import contextlib
client.declare_allocation(arena, 400, 512, pool)
with client.graphs_that_follow_blocks() if {follows} else contextlib.nullcontext():
    with cu.capture(stream) as made: fill(arena, 400)
    made = cu.instantiate(made)
release(arena); client.declare_allocation(arena, 400, 512, pool); replay(made)"""
    assert run(stand_in, code).kinds == kinds
