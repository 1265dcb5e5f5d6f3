"""Bounds each CuPy array by the bytes that it asked of its pool, and frees it on its return.

CuPy's pools are compiled classes, and its memory hooks are per thread. So subclasses take the
pools' names, which also covers pools that the program makes and calls itself.
"""

from __future__ import annotations

import collections
import contextlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cupy
from cupy.cuda import memory, memory_hook

from cucatch.integrations import client
from cucatch.integrations.frameworks.hooks import wrap

GRANULE = 512  # pools round each request up to this
QUARANTINE_BYTES = 64 << 20
QUARANTINE_BLOCKS = 1024
LARGEST_QUARANTINED = 16 << 20

_DRIVER_ALLOCATIONS = (memory.Memory, memory.ManagedMemory, memory.MemoryAsync)
_DRIVER_IDENTITIES = frozenset(kind.__name__ for kind in _DRIVER_ALLOCATIONS)
_PlainPool: Any = memory.MemoryPool
_PlainAsyncPool: Any = memory.MemoryAsyncPool
_BaseMemory: Any = memory.BaseMemory
_POOL = client.register_pool("CuPy array")
# Memory from someone else's allocator, RMM say, may next go to a library that declares nothing.
_SHARED_POOL = client.register_pool("custom-allocated CuPy array")


def install(module: ModuleType) -> None:
    if module.cuda.runtime.is_hip:
        return
    pool = MemoryPool()
    for namespace in (module.cuda, memory):
        vars(namespace).update(MemoryPool=MemoryPool, MemoryAsyncPool=MemoryAsyncPool)
    vars(module)["_default_memory_pool"] = pool
    memory.set_allocator(pool.malloc)
    for namespace in (module.cuda, memory):
        wrap(namespace, "set_allocator")(_set_allocator)
        wrap(namespace, "get_allocator")(_get_allocator)
    wrap(memory, "_set_thread_local_allocator")(_set_allocator)
    wrap(memory, "_get_thread_local_allocator")(_get_allocator)


def _set_allocator(original: Any, allocator: Any = None) -> None:
    original(None if allocator is None else _Declaring(allocator))


def _get_allocator(original: Any) -> Any:
    allocator = original()
    return allocator.allocator if isinstance(allocator, _Declaring) else allocator


class _Declaring:
    """An allocator that the program has set, which may divide up memory in its own way."""

    def __init__(self, allocator: Callable[[int], Any]) -> None:
        self.allocator = allocator

    def __call__(self, size: int) -> Any:
        pointer = self.allocator(size)
        address, block = pointer.ptr, pointer.mem
        is_whole = address == block.ptr and size > block.size - GRANULE
        if not size or (is_whole and type(block) in (_Block, *_DRIVER_ALLOCATIONS)):
            return pointer
        client.declare_allocation(address, size, size, _SHARED_POOL)
        stand_in = _Block(
            pointer,
            max(size, block.ptr + block.size - address),
            lambda: client.forget_allocation(address, _SHARED_POOL),
        )
        return memory.MemoryPointer(stand_in, 0)


class _Block(_BaseMemory):  # type: ignore[misc]
    """Stands in for a pool's memory object, to see the free before the pool can reuse it."""

    def __init__(self, pointer: Any, size: int, on_free: Callable[[], None]) -> None:
        self._memory, self._on_free = pointer.mem, on_free
        self.ptr, self.size, self.device_id = pointer.ptr, size, pointer.device_id

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._memory)  # for the program's `isinstance`

    def __getattr__(self, name: str) -> Any:
        return getattr(self._memory, name)

    def free(self) -> None:
        if self.ptr:
            self.ptr = 0
            self._on_free()
            self._on_free = self._memory = None  # type: ignore[assignment]

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self.free()


class _Store:
    """The real blocks behind a pool, with red zones and a quarantine where they are harmless."""

    def __init__(self, allocator: Any) -> None:
        self.pool = _PlainPool(allocator)
        self._may_waste = allocator in (None, memory.malloc_managed)
        self._quarantine: collections.deque[Any] = collections.deque()
        self._quarantined_bytes = 0

    def allocate(self, size: int) -> tuple[Any, bool]:
        """A block, and whether to quarantine it when it is freed."""
        # Other streams may be capturing, when a needless cudaMalloc can fail.
        if (
            self._may_waste
            and not cupy.cuda.get_current_stream().ptr
            and not _watching_hooks()
            and not self.pool.get_limit()
        ):
            try:
                return self.pool.malloc(size + 1), size <= LARGEST_QUARANTINED
            except memory.OutOfMemoryError:
                self._may_waste = False
        try:
            return self.pool.malloc(size), False
        except memory.OutOfMemoryError:
            if not self._quarantine:
                raise
        self.empty_quarantine()
        return self.pool.malloc(size), False

    def quarantine(self, pointer: Any) -> None:
        self._quarantine.append(pointer)
        self._quarantined_bytes += pointer.mem.size
        self._shrink_quarantine(QUARANTINE_BLOCKS)

    def empty_quarantine(self) -> None:
        self._shrink_quarantine(0)

    def _shrink_quarantine(self, blocks: int) -> None:
        with contextlib.suppress(IndexError):  # another thread was quicker
            while len(self._quarantine) > blocks or self._quarantined_bytes > QUARANTINE_BYTES:
                size = self._quarantine.popleft().mem.size
                self._quarantined_bytes -= size


class MemoryPool(_PlainPool):  # type: ignore[misc]
    """The pool that this inherits hands out no real memory. It only keeps the books.

    So the program sees the statistics and limits of a plain run, whatever the store adds.
    """

    def __init__(self, allocator: Any = None) -> None:
        super().__init__(_allocate_nothing)
        self._store = _Store(allocator)

    def malloc(self, size: int) -> Any:
        store = self._store
        if size == 0:
            return store.pool.malloc(0)
        entry = _unwatched(super().malloc, size)
        pointer, quarantine = store.allocate(size)
        own = pointer.mem.identity in _DRIVER_IDENTITIES
        pool = _POOL if own else _SHARED_POOL
        client.declare_allocation(pointer.ptr, size, pointer.mem.size, pool)

        def on_free() -> None:
            (client.release_allocation if own else client.forget_allocation)(pointer.ptr, pool)
            _unwatched(entry.mem.free)
            if quarantine:
                store.quarantine(pointer)

        return memory.MemoryPointer(_Block(pointer, entry.mem.size, on_free), 0)

    def free_all_blocks(self, stream: Any = None) -> None:
        super().free_all_blocks(stream)
        self._store.empty_quarantine()
        self._store.pool.free_all_blocks(stream)

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        super().set_limit(size, fraction)
        self._store.empty_quarantine()
        self._store.pool.set_limit(size, fraction)


class MemoryAsyncPool(_PlainAsyncPool):  # type: ignore[misc]
    """The driver sees each of its blocks, but only at the rounded size."""

    def malloc(self, size: int) -> Any:
        pointer = super().malloc(size)
        if size == 0:
            return pointer
        address, extent = pointer.ptr, pointer.mem.size
        client.declare_allocation(address, size, extent, _POOL)
        block = _Block(pointer, extent, lambda: client.release_allocation(address, _POOL))
        return memory.MemoryPointer(block, 0)


def _allocate_nothing(size: int) -> Any:
    nothing = memory.UnownedMemory(GRANULE, size, None, cupy.cuda.device.get_device_id())
    return memory.MemoryPointer(nothing, 0)


def _watching_hooks() -> Any:
    return memory_hook._has_memory_hooks() and memory_hook.get_memory_hooks()


def _unwatched(function: Callable[..., Any], *arguments: Any) -> Any:
    """The program's memory hooks hear of the store's blocks, and must not hear of each twice."""
    hooks = _watching_hooks()
    if not hooks:
        return function(*arguments)
    hidden = dict(hooks)
    hooks.clear()
    try:
        return function(*arguments)
    finally:
        hooks.update(hidden)
