"""CuPy's real pools, with the hooks, over a stand-in for the driver."""

import importlib.util

import pytest
from hooked_programs import run_hooked

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")

PROGRAM = """
import gc, random, threading
import cupy_without_gpu as driver
from cucatch.run import client

declared, clashes = {}, []

def declare(address, size, extent=0, pool=0):
    clashes.extend(a for a, (_, e) in list(declared.items()) if a - extent < address < a + e)
    declared[address] = (size, extent)

def release(address, pool=0):
    del declared[address]

client.declare_allocation = declare
client.release_allocation = client.forget_allocation = release

def free(address, free=driver.device.free):
    declared.pop(address, None)  # the shim ends a block with the memory under it
    free(address)

driver.device.free = free
import cupy
from cupy.cuda import memory

pool = cupy.get_default_memory_pool()
result = {"visible": [], "clashes": clashes}
see = result["visible"].append

def bounds(allocator, size):
    with cupy.cuda.using_allocator(allocator):
        array = cupy.empty(size, "u1")
    address = array.data.ptr
    found = declared.get(address)
    del array
    return [found, address in declared]

result["default"] = bounds(pool.malloc, 400)
result["whole_block"] = bounds(pool.malloc, 512)
result["managed"] = bounds(cupy.cuda.MemoryPool(cupy.cuda.malloc_managed).malloc, 400)
result["async"] = bounds(cupy.cuda.MemoryAsyncPool().malloc, 400)
result["wrapped"] = bounds(lambda size: pool.malloc(size), 400)
arena = memory.Memory(4096)
carve = lambda size: memory.MemoryPointer(arena, 1024)
result["custom"] = bounds(carve, 400)
cupy.cuda.set_allocator(carve)
see(cupy.cuda.get_allocator() is carve)
cupy.cuda.set_allocator(pool.malloc)
del arena
thread = threading.Thread(target=lambda: result.update(thread=bounds(pool.malloc, 400)))
thread.start(), thread.join()
result["reused"] = cupy.empty(100).data.ptr == cupy.empty(100).data.ptr

draw, arrays = random.Random(1), []
for step in range(3000):
    if arrays and draw.random() < 0.5:
        del arrays[draw.randrange(len(arrays))]
    else:
        arrays.append(cupy.empty(draw.choice([0, 1, 512, 513, 4096, 300_000]), "u1"))
        see([arrays[-1].data.mem.size, isinstance(arrays[-1].data.mem, memory.PooledMemory)])
    see(pool.used_bytes())
arrays.clear()
gc.collect()
pool.free_all_blocks()
see(pool.total_bytes())
result["held"] = len(driver.device.live)
for size in (1024, 512, 2048):
    cupy.empty(size, "u1")
    see([pool.total_bytes(), pool.free_bytes(), pool.n_free_blocks()])

class Hook(cupy.cuda.MemoryHook):
    def malloc_postprocess(self, size, mem_size, **_): see(["malloc", size, mem_size])
    def free_postprocess(self, mem_size, **_): see(["free", mem_size])

with Hook():
    cupy.empty(512, "u1")
pool.free_all_blocks()
pool.set_limit(size=4096)
full = cupy.empty(4096, "u1")
try:
    cupy.empty(1)
except cupy.cuda.memory.OutOfMemoryError as error:
    see(str(error))
del full
result["left"] = declared
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pools")
    results = [run_hooked(folder, PROGRAM, hooks=hooks) for hooks in (False, True)]
    assert [errors for _, errors in results] == ["", ""]
    return [result for result, _ in results]


@pytest.mark.parametrize("pool", ["default", "managed", "async", "wrapped", "thread"])
def test_block_has_its_requested_size_until_it_is_freed(runs, pool):
    assert runs[1][pool] == [[400, 512], False]


def test_block_of_a_custom_allocator(runs):
    assert runs[1]["custom"] == [[400, 400], False]


def test_full_block_gets_a_red_zone(runs):
    assert runs[1]["whole_block"] == [[512, 1024], False]


def test_freed_block_is_not_reused_at_once(runs):
    assert [run["reused"] for run in runs] == [True, False]


def test_free_all_blocks_empties_the_quarantine(runs):
    assert runs[1]["held"] == 0


def test_every_block_is_released_before_its_memory_is_reused(runs):
    assert (runs[1]["clashes"], runs[1]["left"]) == ([], {})


def test_statistics_hooks_and_limits_are_those_of_a_plain_run(runs):
    assert "limit set to" in runs[0]["visible"][-1]
    assert runs[1]["visible"] == runs[0]["visible"]
