"""CuPy's pools on a small stand-in device: the quarantine is bounded, and gives way."""

import importlib.util

import pytest
from hooked_programs import run_hooked

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")

PROGRAM = """
import gc, random, sys
import cupy_without_gpu, cupy
from cupy.cuda import memory, runtime
from cupy_views import Listener, books
from views import outcome

MIB = 1 << 20
result, live = {}, {}
end = 1 << 32

class Device:
    capacity = 0
    def malloc(self, size):
        global end
        start, end = end, end + size
        live[start] = size
        return start
    def free(self, address):
        live.pop(address, None)

cupy_without_gpu.device = Device()

def allocate(size):  # an error cannot pass through the stand-in's callbacks
    if sum(live.values()) + size > Device.capacity:
        raise runtime.CUDARuntimeError(2)
    return memory.MemoryPointer(memory.Memory(size), 0)

if store := sys.modules.get("cucatch.integrations.cupy.store"):
    store._PLACEHOLDERS[allocate] = store._PLACEHOLDERS[memory._malloc]

def new_pool(capacity):
    gc.collect()
    live.clear()
    Device.capacity = capacity
    pools.append(memory.MemoryPool(allocate))
    return pools[-1]

pools = []
pool = new_pool(8 * MIB)
result["reused"] = pool.malloc(MIB).ptr == pool.malloc(MIB).ptr
result["full"] = seen = []
for size in (*[MIB] * 20, 8 * MIB, 8 * MIB + 1, 512, 8 * MIB):
    seen.append([outcome(pool.malloc, size), pool.used_bytes()])
kept = [pool.malloc(MIB) for _ in range(8)]
with Listener() as listener:
    seen.append([outcome(pool.malloc, 1), books(pool), listener.heard])

first, second = new_pool(8 * MIB), memory.MemoryPool(allocate)
for _ in range(8):
    first.malloc(MIB)
result["other_pool"] = outcome(second.malloc, 7 * MIB)

pool = new_pool(1 << 40)
for size in (1 << 30, 512) * 5:
    pool.malloc(size)
result["held_for_a_gib"] = sum(live.values())

pool = new_pool(1 << 40)
pool.malloc(MIB), pool.malloc(MIB)
pool.set_limit(size=4 * MIB)
for size in (1, 2, 3, 4):
    pool.malloc(size * MIB)
result["held_under_a_limit"] = sum(live.values())

pool = new_pool(1 << 40)
kept = [pool.malloc(MIB // 2) for _ in range(200)]
result["red_zones"] = sum(live.values()) - pool.total_bytes()

pool, draw, blocks = new_pool(1 << 40), random.Random(1), []
result["books"] = seen = []
for step in range(2000):
    if blocks and draw.random() < 0.5:
        del blocks[draw.randrange(len(blocks))]
    else:
        blocks.append(pool.malloc(8 * MIB))
    if step % 500 == 499:
        pool.free_all_blocks()
    seen.append(books(pool))
    result["excess"] = max(result.get("excess", 0), sum(live.values()) - pool.total_bytes())

pool = new_pool(1 << 40)
pool.malloc(512)
del pool, pools[-1]
gc.collect()
result["held_by_a_dead_pool"] = sum(live.values())

del kept, blocks, first, second, pools  # while the stand-in still works
gc.collect()
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    results = [run_hooked(folder, PROGRAM, hooks=hooks) for hooks in (False, True)]
    assert [errors for _, errors in results] == ["", ""]
    return [result for result, _ in results]


def test_only_the_checked_run_has_a_quarantine(runs):
    assert [run["reused"] for run in runs] == [True, False]


def test_memory_runs_out_when_it_would_have(runs):
    plain, hooked = runs
    assert [seen[0].startswith("OutOfMemory") for seen in plain["full"]].count(True) == 2
    assert hooked["full"] == plain["full"]


def test_quarantine_gives_way_to_another_pool(runs):
    assert [run["other_pool"] for run in runs] == ["MemoryPointer"] * 2


@pytest.mark.parametrize("name", ["held_for_a_gib", "held_under_a_limit", "held_by_a_dead_pool"])
def test_device_holds_no_more_than_it_would_have(runs, name):
    assert runs[1][name] <= runs[0][name]


def test_only_so_many_blocks_grow_for_a_red_zone(runs):
    assert [run["red_zones"] for run in runs] == [0, 64 * 512]


def test_quarantine_is_bounded_and_not_in_the_books(runs):
    plain, hooked = runs
    assert hooked["books"] == plain["books"]
    assert 0 < hooked["excess"] <= 64 << 20
