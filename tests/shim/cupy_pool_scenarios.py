"""Bugs in the memory of CuPy's real pools. Each scenario takes `bug`, and is quiet without it."""

import json
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import driver_api

from cucatch.run import client

cu = driver_api.connect()
if not cu.is_real:
    sys.path.append(str(Path(__file__).parent.parent / "frameworks/programs"))
    import cupy_without_gpu

    cupy_without_gpu.device = SimpleNamespace(
        malloc=cu.malloc, free=lambda address: cu.status("MemFree_v2", address)
    )

import cupy  # noqa: E402
from cupy.cuda import memory  # noqa: E402


def poke(address, index):
    cu.launch("poke", 1, address, index)


def overrun(allocator, bug, words=100):
    with cupy.cuda.using_allocator(allocator):
        array = cupy.empty(words, "i4")
    poke(array.data.ptr, words - 1 + bug)
    cu.CtxSynchronize()


def pool_without_quarantine():
    return memory.MemoryPool(lambda size: memory.MemoryPointer(memory.Memory(size), 0))


def default_pool(bug):
    array = cupy.empty(100, "i4")
    poke(array.data.ptr, 99 + bug)


def managed_pool(bug):
    overrun(memory.MemoryPool(memory.malloc_managed).malloc, bug)


def async_pool(bug):
    overrun(memory.MemoryAsyncPool().malloc, bug)


def single_device_pool(bug):
    overrun(memory.SingleDeviceMemoryPool().malloc, bug)


def pool_within_a_pool(bug):
    overrun(memory.MemoryPool(memory.MemoryPool().malloc).malloc, bug)


def other_thread(bug):
    def work():
        cu.CtxSetCurrent(cu.context)
        default_pool(bug)

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def into_a_neighbour(bug):
    """The blocks are full, so nothing lies between them."""
    pool = pool_without_quarantine()
    pool.malloc(1024)
    first, second = pool.malloc(512), pool.malloc(512)
    assert second.ptr == first.ptr + 512
    table = cu.table(first.ptr)
    cu.launch("fill_through", 256, table, 128 + bug)
    cu.CtxSynchronize()


def pointer_just_past_a_full_block(bug):
    """In a plain run, that is the start of the next array."""
    pool = memory.MemoryPool()
    pool.malloc(32 << 20)
    blocks = [pool.malloc(512), pool.malloc(512)]
    poke(blocks[0].ptr + 508 + 4 * bug, 0)
    cu.CtxSynchronize()


def custom_allocator(bug):
    """Once the array is gone, others may use its memory without telling anyone."""
    arena = memory.Memory(4096)
    overrun(lambda _: memory.MemoryPointer(arena, 512), bug)
    poke(arena.ptr + 512, 200)


def allocator_that_keeps_its_pointer(bug):
    kept = memory.MemoryPointer(memory.Memory(4096), 0)
    overrun(lambda _: kept, bug)
    poke(kept.ptr, 1023)


def arrays_that_share_a_kept_pointer(bug):
    kept = memory.MemoryPointer(memory.Memory(4096), 0)
    with cupy.cuda.using_allocator(lambda _: kept):
        arrays = [cupy.empty(100, "i4"), cupy.empty(10, "i4")]
    arrays[0].view()
    poke(arrays[0].data.ptr, 99 + bug)
    cu.CtxSynchronize()


def pointer_with_a_finalizer(bug):
    arena = memory.Memory(4096)

    class Wiping(memory.MemoryPointer):
        def __del__(self):
            poke(self.ptr, 200)

    overrun(lambda _: Wiping(arena, 512), bug)


def dead_array(bug):
    array = cupy.empty(100, "i4")
    address, view = array.data.ptr, array[1:]
    del array
    if bug:
        del view
    poke(address, 0)


def dead_async_block(bug):
    blocks = [memory.MemoryAsyncPool().malloc(400)]
    address = blocks[0].ptr
    if bug:
        blocks.clear()
    poke(address, 0)


def reused_block(bug):
    """The pool would hand the dead array's block straight to the next one."""
    cupy.get_default_memory_pool().free_all_blocks()
    arrays = [cupy.empty(100, "i4")]
    address = arrays[0].data.ptr
    if bug:
        arrays.clear()
    arrays += [cupy.empty(100, "i4") for _ in range(3)]
    poke(address, 0)


def warm_pool():
    """Its store has memory at hand, so the shim lends it with no help from Python."""
    pool = memory.MemoryPool()
    pool.malloc(32 << 20)
    return pool


def lent_by_the_shim(bug):
    overrun(warm_pool().malloc, bug)


def lent_on_another_stream(bug):
    with cupy.cuda.Stream():
        overrun(warm_pool().malloc, bug)


def dead_block_of_the_shims(bug):
    """It stays in the quarantine, which is full, for as many frees as that holds."""
    pool = warm_pool()
    for _ in range(1500):
        pool.malloc(400)
    block = pool.malloc(400)
    address = block.ptr
    if bug:
        del block
    for _ in range(1023):
        pool.malloc(400)
    later = [pool.malloc(400) for _ in range(3)]
    assert address not in [other.ptr for other in later]
    poke(address, 0)


def race(pool, bug):
    """The quarantine must not keep a plain run's reuse from happening."""
    stream = cu.stream()
    block = pool.malloc(400)
    address = block.ptr
    cu.launch("poke", 1, address, 0, stream=stream)
    cu.CtxSynchronize()
    with cu.held(stream):
        if bug:
            cu.launch("poke", 1, address, 0, stream=stream)
        del block
        block = pool.malloc(400)
        cu.MemsetD32Async(block.ptr, 0, 100, 0)
    cu.CtxSynchronize()
    assert (block.ptr == address) == bug


def block_that_another_stream_uses(bug):
    race(memory.MemoryPool(), bug)


def block_of_the_shims_that_another_stream_uses(bug):
    race(warm_pool(), bug)


def allocation_beside_launches(bug):
    """The stand-in driver needs the GIL while a launch has the table locked."""
    pool, done = warm_pool(), threading.Event()
    block = pool.malloc(400)
    table = cu.table(block.ptr)

    def churn():
        cu.CtxSetCurrent(cu.context)
        while not done.is_set():
            pool.malloc(400)
            done.wait(1e-4)

    interval, thread = sys.getswitchinterval(), threading.Thread(target=churn)
    sys.setswitchinterval(1e-5)
    thread.start()
    for last in (*[100] * 10, 100 + bug):
        cu.launch("fill_through", 128, table, last)
    cu.CtxSynchronize()
    done.set()
    thread.join()
    sys.setswitchinterval(interval)


def explicit_free_of_the_shims(bug):
    block = (pool := warm_pool()).malloc(400)
    if bug:
        block.mem.free()
        assert pool.used_bytes() == 0
    poke(block.ptr, 0)


def explicit_free(bug):
    pool = pool_without_quarantine()
    old = pool.malloc(400)
    old.mem.free()
    if not bug:
        new = pool.malloc(400)
        assert new.ptr == old.ptr
    address = old.ptr
    old = old if bug else None  # its death must not free the new block
    poke(address, 0)


class Poisoning(cupy.cuda.MemoryHook):
    name = "Poisoning"

    def malloc_postprocess(self, mem_ptr, mem_size, **_):
        cu.MemsetD32_v2(mem_ptr, 0xFFFFFFFF, mem_size // 4)

    free_preprocess = malloc_postprocess


def hook_that_fills_whole_blocks(bug):
    pool = warm_pool()
    older = [pool.malloc(400), pool.malloc(size=400)]  # the shim's, and Python's
    with Poisoning():
        del older
        overrun(pool.malloc, bug)


def free_under_a_hook(bug):
    pool = memory.MemoryPool()
    with Poisoning():
        block = pool.malloc(400)
        address = block.ptr
        if bug:
            del block
        poke(address, 0)


def hook_that_takes_the_freed_block(bug):
    pool, taken = pool_without_quarantine(), []

    class Taking(cupy.cuda.MemoryHook):
        def free_postprocess(self, **_):
            taken.append(pool.malloc(400))

    with Taking():
        address = pool.malloc(400).ptr
    assert taken[0].ptr == address
    poke(address, 99 + bug)


if __name__ == "__main__":
    reports = {}
    for name in sys.argv[1:]:
        for bug in (False, True):
            globals()[name](bug)
            reports.setdefault(name, []).append(client.checkpoint())
    print(json.dumps(reports))
