"""Gives a CuPy `MemoryPool` red zones and a quarantine that its statistics do not show.

The program's pool gets a `Store` as its allocator, and from it placeholders that hold no memory.
So it keeps the books, enforces its limit and calls its hooks just as in a plain run. Each block
that it hands out is then pointed at real memory, from a second pool that the store keeps.
The shim's `cupy_pool.c` makes the usual loans itself, by the same rules.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

from cupy.cuda import device, memory, runtime, stream

from cucatch.integrations.cupy import relay, shortcut
from cucatch.integrations.cupy.shortcut import Limit

GRANULE = 512  # pools round each request up to this
#: The quarantine of CuPy's pools holds at most {:bytes}. `free_all_blocks` and a lack of memory
#: empty it, and a block that another stream is using skips it.
QUARANTINE_BYTES = 64 << 20
#: CuPy's quarantine holds at most {} blocks.
QUARANTINE_BLOCKS = 1024
#: A CuPy block of over {:bytes} skips the quarantine.
LARGEST_QUARANTINED = 16 << 20
#: A CuPy block of up to {:bytes} is enlarged for a red zone, where rounding leaves none.
LARGEST_PADDED = (1 << 20) - 1  # beyond this, a red zone may cost a whole 2 MiB page
#: Live blocks that were enlarged take at most {:bytes} in all. Further ones get no red zone.
PADDED_BYTES = 32 << 20  # of live blocks that grew for a red zone, which cannot give way
# A quarantined block can keep a far larger one from merging. The store may outgrow the books by:
SLACK_BYTES = 2 * QUARANTINE_BYTES

_NO_MEMORY = 2  # cudaErrorMemoryAllocation
_NO_ALLOCATION_EVENTS: dict[str, relay.Edit] = dict.fromkeys(
    ["malloc_preprocess", "alloc_preprocess", "alloc_postprocess", "malloc_postprocess"],
    lambda _: None,
)
_NO_FREE_EVENTS: dict[str, relay.Edit] = dict.fromkeys(
    ["free_preprocess", "free_postprocess"], lambda _: None
)


class _Thread(threading.local):
    loan: Loan | None = None  # that a pool's `malloc` is being called for
    room: float = 0  # the most that a shelf may ask of the driver


_thread = _Thread()
_shelves: weakref.WeakSet[_Shelf] = weakref.WeakSet()


class _Placeholder:
    """The pool takes the kind of its memory from this object's class."""

    def __init__(self, size: int) -> None:
        self.ptr, self.size, self.device_id = GRANULE, size, device.get_device_id()

    def __del__(self) -> None:
        self.ptr = 0  # leaves the base class nothing to free


class _DevicePlaceholder(_Placeholder, memory.Memory):  # type: ignore[misc]
    pass


class _ManagedPlaceholder(_Placeholder, memory.ManagedMemory):  # type: ignore[misc]
    pass


_PLACEHOLDERS = {memory._malloc: _DevicePlaceholder, memory.malloc_managed: _ManagedPlaceholder}


def allocator_for_pool(allocator: Any) -> Any:
    """An allocator of the program's own is left alone, as it would see the extra requests."""
    allocator = memory._malloc if allocator is None else allocator
    return Store(allocator) if any(allocator is known for known in _PLACEHOLDERS) else allocator


def quick_malloc(plain_malloc: Any, general_malloc: Any, pool: int) -> Any:
    """`general_malloc`, with the shim's shortcut in front of it."""
    return shortcut.method(
        plain_malloc,
        general_malloc,
        pool=pool,
        shelf_malloc=_plain_malloc,
        no_room=_NoRoomError,
        free_unheard=_free,
        granule=GRANULE,
        quarantine_bytes=QUARANTINE_BYTES,
        quarantine_blocks=QUARANTINE_BLOCKS,
        largest_quarantined=LARGEST_QUARANTINED,
        largest_padded=LARGEST_PADDED,
        padded_bytes=PADDED_BYTES,
    )


def store_of(pool: Any) -> Store | None:
    """A pool has no attribute that shows its allocator, and takes no new ones."""
    for held in gc.get_referents(pool):
        if type(held) is Store:
            return held
    return None


class Store:
    """The real memory behind one pool."""

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        self._allocate = allocate
        self._shelves: dict[int, _Shelf] = {}
        self._shared: list[object] = []

    def __call__(self, size: int) -> Any:
        """The pool has no free block, so a plain run would call the driver here."""
        if not shortcut.is_lending():
            if _thread.loan is None:
                raise RuntimeError("cucatch cannot follow compiled code that calls a MemoryPool")
            if not _thread.loan.fill():  # the pool drops its free blocks and tries again
                raise runtime.CUDARuntimeError(_NO_MEMORY)
        return memory.MemoryPointer(_PLACEHOLDERS[self._allocate](size), 0)

    def shelf(self) -> _Shelf:
        """The current device's."""
        ordinal = device.get_device_id()
        if ordinal not in self._shelves:
            new = _Shelf(self._allocate)
            if self._shelves.setdefault(ordinal, new) is new:
                parts = (new.pool, new.quarantine, new.counts)
                self._shared.append(shortcut.share(self, ordinal, *parts))
        return self._shelves[ordinal]

    def doubt_limits(self) -> None:
        for shelf in list(self._shelves.values()):
            shelf.counts.limit = Limit.UNKNOWN

    def malloc(self, pool: Any, plain_malloc: Any, size: int) -> tuple[Any, Loan]:
        """The pool's own block, at the address of the memory that is lent to it."""
        loan = Loan(self.shelf(), pool, size)
        outer, _thread.loan = _thread.loan, loan
        try:
            edits = {"alloc_postprocess": loan.tell_address, "malloc_postprocess": loan.tell_block}
            with relay.edited(edits):
                block = plain_malloc(pool, size).mem
            loan.insist()
        except BaseException:
            loan.end()
            raise
        finally:
            _thread.loan, loan.pool = outer, None
        block.ptr = loan.memory.ptr
        vars(block).update(vars(loan.memory))  # managed memory's `prefetch` and `advise`
        return memory.MemoryPointer(block, 0), loan


class Loan:
    """The real memory of one block."""

    __slots__ = ("_has_failed", "_may_wait", "_padded_bytes", "_shelf", "_size", "memory", "pool")

    def __init__(self, shelf: _Shelf, pool: Any, size: int) -> None:
        self._shelf: Any = weakref.ref(shelf)  # blocks do not keep their pool alive
        self._size, self.pool = size, pool
        self._has_failed = self._may_wait = False
        self._padded_bytes = 0
        self.memory: Any = None

    def fill(self) -> bool:
        """Whether there was memory. The quarantine gives way first, and on a retry the cache."""
        shelf, size, pool = self._shelf(), int(self._size), self.pool
        books = memory.MemoryPool if isinstance(pool, memory.MemoryPool) else type(pool)
        limit = books.get_limit(pool)
        shelf.counts.limit = Limit.SOME if limit else Limit.NONE
        shelf.shrink_quarantine(QUARANTINE_BLOCKS)  # the shim lets it overflow
        if self._has_failed:
            for other in list(_shelves):
                if other is shelf or other.quarantine:
                    other.free_all_blocks()
        # Other streams may be capturing, when a needless cudaMalloc can fail.
        elif not (limit or stream.get_current_stream().ptr or relay.active_hooks()):
            room = books.total_bytes(pool) + SLACK_BYTES - shelf.pool.total_bytes()
            pads = not size % GRANULE and size <= LARGEST_PADDED
            pads = pads and shelf.counts.padded_bytes < PADDED_BYTES
            self.memory = shelf.take(size + pads, room if shelf.quarantine else math.inf)
            if pads and self.memory is not None:
                self._padded_bytes = self.memory.size
                shelf.counts.padded_bytes += self._padded_bytes
            self._may_wait = size <= LARGEST_QUARANTINED
        elif limit:
            self.memory = shelf.take(size, limit - shelf.pool.total_bytes())
            if self.memory is None:
                shelf.free_all_blocks()
        else:
            self.memory = shelf.take(size)
        if self.memory is None:
            shelf.shrink_quarantine(0)
            self.memory = shelf.take(size)
        self._has_failed = self.memory is None
        return not self._has_failed

    def insist(self) -> None:
        """The pool may have found a free block in its books, and so not have asked for memory."""
        for _ in range(2):
            if self.memory is not None or self.fill():
                return
        raise memory.OutOfMemoryError(self._size, self._shelf().pool.total_bytes())

    def tell_address(self, facts: dict[str, int]) -> dict[str, int]:
        return {**facts, "mem_ptr": self.memory.ptr} if facts["mem_ptr"] else facts

    def tell_block(self, facts: dict[str, int]) -> dict[str, int]:
        if facts["mem_ptr"]:
            self.insist()
        return self.tell_address(facts)

    def end(self, is_in_use: bool = False) -> None:
        """A quarantine would hide the race of a block that another stream is still using."""
        block, self.memory, shelf = self.memory, None, self._shelf()
        if block is None or shelf is None:
            return
        shelf.counts.padded_bytes -= self._padded_bytes
        if self._may_wait and not is_in_use:
            shelf.hold_back(block)
        else:
            _free(block)


class _Shelf:
    """A store's memory on one device."""

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        self.pool = memory.SingleDeviceMemoryPool(functools.partial(_grow, allocate))
        self.pool.set_limit(0)  # whatever CUPY_GPU_MEMORY_LIMIT says
        self.quarantine: collections.deque[Any] = collections.deque()
        self.counts = shortcut.ShelfCounts()
        _shelves.add(self)

    def take(self, size: int, room: float = math.inf) -> Any:
        """A block, or None if it needs more new memory than `room` or than the device has."""
        outer, _thread.room = _thread.room, room
        try:
            with relay.edited(_NO_ALLOCATION_EVENTS):
                return _plain_malloc(self.pool, size).mem
        except _NoRoomError:
            return None
        finally:
            _thread.room = outer

    def hold_back(self, block: Any) -> None:
        self.counts.quarantined_bytes += block.size
        self.quarantine.append(block)
        self.shrink_quarantine(QUARANTINE_BLOCKS)

    def shrink_quarantine(self, blocks: int) -> None:
        counts, waiting = self.counts, self.quarantine
        # Another thread may be quicker.
        with contextlib.suppress(IndexError), relay.edited(_NO_FREE_EVENTS):
            while len(waiting) > blocks or counts.quarantined_bytes > QUARANTINE_BYTES:
                block = waiting.popleft()
                counts.quarantined_bytes -= block.size
                _plain_free(block)

    def free_all_blocks(self, stream: Any = None) -> None:
        if stream is None or not stream.ptr:
            self.shrink_quarantine(0)
        _plain_free_all_blocks(self.pool, stream)


# Taken before `pool.py` wraps them.
_plain_malloc = memory.SingleDeviceMemoryPool.malloc
_plain_free_all_blocks = memory.SingleDeviceMemoryPool.free_all_blocks
_plain_free = memory.PooledMemory.free


class _NoRoomError(Exception):
    """Unlike the driver's error, it does not make a pool drop its blocks and collect garbage."""


def _grow(allocate: Callable[[int], Any], size: int) -> Any:
    if size > _thread.room:
        raise _NoRoomError
    try:
        return allocate(size)
    except runtime.CUDARuntimeError as error:
        if error.status == _NO_MEMORY:
            raise _NoRoomError from None
        raise


def _free(block: Any) -> None:
    with relay.edited(_NO_FREE_EVENTS):
        _plain_free(block)
