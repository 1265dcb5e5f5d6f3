"""Uses CuPy's real pools over addresses that hold nothing, and prints what it saw as JSON."""

import contextlib
import gc
import itertools
import json
import random
import sys
import threading
from pathlib import Path

import driver_api

cu = driver_api.connect()
sys.path.append(str(Path(__file__).parent.parent / "frameworks/programs"))
import cupy_without_gpu  # noqa: E402

MIB = 1 << 20


class Device:
    def __init__(self):
        self.live, self.end = {}, 1 << 46

    def malloc(self, size):
        start, self.end = self.end, self.end + size
        self.live[start] = size
        return start

    def free(self, address):
        del self.live[address]


device = cupy_without_gpu.device = Device()

import cupy  # noqa: E402
import cupy_views  # noqa: E402
import views  # noqa: E402
from cupy.cuda import memory  # noqa: E402


def python_calls(work):
    """The functions of cucatch's that it runs."""
    called = []
    sys.setprofile(lambda frame, *_: called.append(frame.f_globals["__name__"]))
    work()
    sys.setprofile(None)
    return sum(name.startswith("cucatch") for name in called)


def warm_calls():
    pool, managed = memory.MemoryPool(), memory.MemoryPool(memory.malloc_managed)
    limited = memory.MemoryPool()
    limited.set_limit(size=64 * MIB)
    with cupy_views.Listener():  # it does not matter once it has gone
        pool.malloc(1)
    for allocator, stream in (
        (cupy.cuda.get_allocator(), cupy.cuda.Stream.null),
        (pool.malloc, cupy.cuda.Stream()),
        (managed.malloc, cupy.cuda.Stream.null),
        (limited.malloc, cupy.cuda.Stream.null),
    ):
        with cupy.cuda.using_allocator(allocator), stream:
            cupy.empty(32 * MIB, "u1")
            yield python_calls(lambda: [cupy.empty(n % 700 + 1).size for n in range(2000)])


def history(by_name):
    """Only Python takes an argument by name. The memory is one piece, so red zones show as gaps."""
    pool, draw, blocks, seen = memory.MemoryPool(), random.Random(2), [], []
    pool.malloc(1 << 30)
    freed_at, frees, soonest = {}, 0, None
    for step in range(6000):
        if blocks and draw.random() < 0.5:
            freed_at[blocks.pop(draw.randrange(len(blocks))).ptr] = frees = frees + 1
            continue
        size = draw.choice([1, 512, 513, 4096, 30_000])
        blocks.append(pool.malloc(size=size) if by_name(step) else pool.malloc(size))
        if blocks[-1].ptr in freed_at:
            soonest = min(soonest or frees, frees - freed_at[blocks[-1].ptr] + 1)
        ordered = sorted((block.ptr, block.mem.size) for block in blocks[-20:])
        assert all(a + n <= b for (a, n), (b, _) in itertools.pairwise(ordered))
        seen.append(cupy_views.books(pool)[:3])
    return {"books": seen, "soonest_reuse": soonest}


def spacing(by_name, size, count):
    pool = memory.MemoryPool()
    pool.malloc(1 << 30)
    blocks = [pool.malloc(size=size) if by_name else pool.malloc(size) for _ in range(count)]
    return blocks[-1].ptr - blocks[0].ptr - (count - 1) * size


def frees_until_reuse(by_name, size):
    pool = memory.MemoryPool()
    pool.malloc(1 << 30)
    places = [(pool.malloc(size=size) if by_name else pool.malloc(size)).ptr for _ in range(1100)]
    return places.index(places[0], 1)


def threads():
    pool, owners, clashes = memory.MemoryPool(), {}, []

    def work(number):
        with cupy.cuda.Stream() if number % 2 else contextlib.nullcontext():
            for step in range(300):
                block = pool.malloc(512 * (step % 3 + 1))
                if owners.setdefault(block.ptr, number) != number:
                    clashes.append(block.ptr)
                owners.pop(block.ptr, None)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    running = [threading.Thread(target=work, args=[number]) for number in range(16)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in running:
            step(thread)
    sys.setswitchinterval(interval)
    return clashes, pool.used_bytes()


def held_by_a_dead_pool():
    gc.collect()
    before, pool = sum(device.live.values()), memory.MemoryPool()
    pool.malloc(32 * MIB)
    blocks = [pool.malloc(512) for _ in range(10)][::2]
    del pool, blocks
    gc.collect()
    return sum(device.live.values()) - before


def heard_of_older_blocks():
    """Neither of these goes to the quarantine."""
    pool, side = memory.MemoryPool(), cupy.cuda.Stream()
    pool.malloc(32 * MIB)
    with side:
        pool.malloc(MIB)
        blocks = [pool.malloc(400)]
    blocks.append(pool.malloc(17 * MIB))
    with cupy_views.Listener() as listener:
        blocks.clear()
    return [(event, facts["mem_size"]) for event, facts in listener.heard]


def late_limit():
    pool = memory.MemoryPool()
    pool.malloc(32 * MIB)
    pool.malloc(400)
    pool.set_limit(size=33 * MIB)
    reused = [pool.malloc(512).ptr == pool.malloc(512).ptr for _ in range(3)]
    return reused, views.outcome(pool.malloc, 34 * MIB), pool.used_bytes()


def managed_methods():
    pool = memory.MemoryPool(memory.malloc_managed)
    pool.malloc(32 * MIB)
    block = pool.malloc(400).mem
    return block.identity, block.prefetch.__self__.ptr == block.ptr


def error_outlives_a_free():
    pool = memory.MemoryPool()
    pool.malloc(32 * MIB)
    return views.outcome(lambda: [pool.malloc(400), 1 / 0])


pool = cupy.get_default_memory_pool()
result = {
    "method": [pool.malloc.__name__, pool.malloc.__doc__, type(pool.malloc).__name__],
    "refusals": [views.outcome(pool.malloc, *given) for given in ([], [1, 2], [1 << 64], [None])],
    "error": error_outlives_a_free(),
    "heard": heard_of_older_blocks(),
    "late_limit": late_limit(),
    "managed": managed_methods(),
    "threads": threads(),
    "held_by_a_dead_pool": held_by_a_dead_pool(),
    "calls": list(warm_calls()),
    "histories": [history(lambda step, n=n: step % 7 < n) for n in (0, 3, 7)],
    "spacing": [
        [spacing(by_name, size, 100) for size in (512, MIB // 2, MIB)] for by_name in (False, True)
    ],
    "reuse": [
        [frees_until_reuse(by_name, size) for size in (400, 16 * MIB, 16 * MIB + 1)]
        for by_name in (False, True)
    ],
    "views": views.observe(),  # last, as a custom allocator slows every later array
}
print(json.dumps(result))
