"""Bounds each CuPy array by the bytes that it asked of its pool, and frees it on its return.

The pools get the program's own requests and the program gets the pools' own objects, so
statistics, limits and hooks' events are those of a plain run. Only addresses differ, where
`store.py` supplies the memory.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cupy
from cupy.cuda import memory, memory_hook
from cupy.cuda.memory_hooks import LineProfileHook

from cucatch.integrations import hooks
from cucatch.integrations.cupy import relay, store
from cucatch.integrations.cupy.compiled_types import mutable
from cucatch.integrations.cupy.store import GRANULE, Loan
from cucatch.integrations.hooks import wrap
from cucatch.run import client

_DRIVER_ALLOCATIONS = (memory.Memory, memory.ManagedMemory, memory.MemoryAsync)
_DRIVER_IDENTITIES = frozenset(kind.__name__ for kind in _DRIVER_ALLOCATIONS)
_MemoryHook: Any = memory_hook.MemoryHook
_POOL = client.register_pool(client.CUPY_POOL)
# Memory from someone else's allocator, RMM say, may next go to a library that declares nothing.
_SHARED_POOL = client.register_pool("custom-allocated CuPy array")

_lock = threading.RLock()
_holders: dict[tuple[int, int], int] = {}  # by pool and address, the id of what holds each block
_custom: dict[int, _Lease] = {}  # by the id of a pointer from a custom allocator
_kept: set[int] = set()  # those of them that their allocator holds on to


def install(module: ModuleType) -> None:
    if module.cuda.runtime.is_hip:
        return
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
    # An older pool finds a block by its address, so that must not change.
    has_stores = tuple(map(int, module.__version__.split(".")[:2])) >= (14, 2)
    plain_malloc = memory.MemoryPool.malloc
    for kind, name, function in (
        (memory.MemoryPool, "malloc", _malloc),
        (memory.SingleDeviceMemoryPool, "malloc", _malloc),
        (memory.MemoryAsyncPool, "malloc", _malloc_async),
        (memory.PooledMemory, "free", _free),
    ):
        with mutable(kind):
            wrap(kind, name)(function)
    if has_stores:
        _install_stores(module, plain_malloc)
    memory.set_allocator(module.get_default_memory_pool().malloc)  # it had the old method
    for namespace in (module.cuda, memory):
        wrap(namespace, "set_allocator")(_set_allocator)
        wrap(namespace, "get_allocator")(_get_allocator)
    wrap(memory, "_set_thread_local_allocator")(_set_allocator)
    wrap(memory, "_get_thread_local_allocator")(_get_allocator)
    wrap(_MemoryHook, "__enter__")(_enter_hook)
    wrap(_MemoryHook, "__exit__")(_exit_hook)
    wrap(LineProfileHook, "_extract_stackframes")(_without_our_frames)


def _install_stores(module: ModuleType, plain_malloc: Any) -> None:
    for kind in (memory.MemoryPool, memory.SingleDeviceMemoryPool):
        with mutable(kind):
            wrap(kind, "free_all_blocks")(_free_all_blocks)
            wrap(kind, "free_all_free")(_free_all_blocks)
            wrap(kind, "set_limit")(_set_limit)
    quick_malloc = store.quick_malloc(plain_malloc, memory.MemoryPool.malloc, _POOL)
    with mutable(memory.MemoryPool):
        memory.MemoryPool.malloc = quick_malloc
        wrap(memory.MemoryPool, "__init__")(_init_pool)
    module.get_default_memory_pool().__init__()  # it is still unused


class _Lease:
    """Keeps a block declared for as long as it lives itself."""

    __slots__ = ("_holder", "_place", "loan", "size")

    def __init__(self, holder: object, pool: int, address: int, size: int) -> None:
        self._holder, self._place = id(holder), (pool, address)
        self.size = size
        self.loan: Loan | None = None

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        pool, address = self._place
        is_in_use = False
        with _lock:
            # The pool gets the block back first, so a hook or another thread may have it by now.
            if _holders.get(self._place) == self._holder:
                del _holders[self._place]
                if pool == _POOL:
                    is_in_use = client.release_allocation(address, pool)
                else:
                    client.forget_allocation(address, pool)
        if self.loan:
            self.loan.end(is_in_use)


def _declare(holder: object, pool: int, address: int, size: int, extent: int) -> _Lease:
    with _lock:
        _holders[pool, address] = id(holder)
        client.declare_allocation(address, size, extent, pool)
    return _Lease(holder, pool, address, size)


def _init_pool(original: Any, self: Any, allocator: Any = None) -> None:
    original(self, store.allocator_for_pool(allocator))


def _free_all_blocks(original: Any, self: Any, *arguments: Any, **named: Any) -> None:
    original(self, *arguments, **named)
    if pool_store := store.store_of(self):
        pool_store.shelf().free_all_blocks(*arguments, **named)


def _set_limit(original: Any, self: Any, *arguments: Any, **named: Any) -> None:
    original(self, *arguments, **named)
    if pool_store := store.store_of(self):
        pool_store.doubt_limits()


def _malloc(original: Any, self: Any, size: int) -> Any:
    if size and (pool_store := store.store_of(self)):
        pointer, loan = pool_store.malloc(self, original, size)
        lease = _declare(pointer.mem, _POOL, pointer.ptr, int(size), loan.memory.size)
        pointer.mem._cucatch_lease, lease.loan = lease, loan
        return pointer
    pointer = original(self, size)
    if size:
        block = pointer.mem
        pool = _POOL if block.identity in _DRIVER_IDENTITIES else _SHARED_POOL
        block._cucatch_lease = _declare(block, pool, pointer.ptr, int(size), block.size)
    return pointer


def _free(original: Any, self: Any) -> None:
    original(self)
    vars(self).pop("_cucatch_lease", None)


def _malloc_async(original: Any, self: Any, size: int) -> Any:
    """The driver sees each block, but at its rounded size. Its free also ends what is declared."""
    pointer = original(self, size)
    if size:
        client.declare_allocation(pointer.ptr, int(size), pointer.mem.size, _POOL)
    return pointer


# Custom allocators.


def _set_allocator(original: Any, allocator: Any = None) -> None:
    pool: Any = getattr(allocator, "__self__", None)
    declares = type(pool) is memory.MemoryPool and allocator == pool.malloc
    original(allocator if allocator is None or declares else _Declaring(allocator))


def _get_allocator(original: Any) -> Any:
    allocator = original()
    return allocator.allocator if isinstance(allocator, _Declaring) else allocator


class _Declaring:
    """An allocator that the program has set, which may divide up memory in its own way."""

    def __init__(self, allocator: Callable[[int], Any]) -> None:
        self.allocator = allocator

    def __call__(self, size: int) -> Any:
        pointer, unshared = self.allocator(size), object()
        if not size or not isinstance(pointer, memory.MemoryPointer) or _has_bounds(pointer, size):
            return pointer
        kind: type = type(pointer)
        _watch_pointers(kind)
        key = id(pointer)
        if earlier := _custom.pop(key, None):  # two arrays share it
            size = max(size, earlier.size)
            del earlier
        _custom[key] = _declare(pointer, _SHARED_POOL, pointer.ptr, size, size)
        # The block is over when its pointer dies or, if the allocator keeps that, its array.
        if sys.getrefcount(pointer) > sys.getrefcount(unshared):
            _watch_arrays()
            _kept.add(key)
        return pointer


def _has_bounds(pointer: Any, size: int) -> bool:
    block = pointer.mem
    is_whole = pointer.ptr == block.ptr and size > block.size - GRANULE
    return is_whole and type(block) in (memory.PooledMemory, *_DRIVER_ALLOCATIONS)


@functools.cache
def _watch_pointers(kind: type) -> None:
    """It slows every array down a little, so only programs with a custom allocator get it."""
    _before_death(kind, _pointer_dies)


@functools.cache
def _watch_arrays() -> None:
    _before_death(cupy.ndarray, _array_dies)


def _before_death(kind: Any, notice: Callable[[Any], None]) -> None:
    def finalize(dying: Any, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            notice(dying)
        if own:
            own(dying)

    with _lock, mutable(kind):
        own = getattr(kind, "__del__", None)
        kind.__del__ = finalize


def _pointer_dies(pointer: Any) -> None:
    _kept.discard(id(pointer))
    _custom.pop(id(pointer), None)


def _array_dies(array: Any) -> None:
    if id(array.data) in _kept and array.base is None:
        _pointer_dies(array.data)


# The program's memory hooks.


class _WholeBlocks(_MemoryHook):  # type: ignore[misc]
    """Goes before the program's hooks, which are told of a whole block and so may fill it."""

    name = "cucatch"

    def malloc_postprocess(self, mem_ptr: int, mem_size: int, **_: int) -> None:
        if mem_ptr:
            with _lock:  # leaves no trace of the freed blocks that were here
                client.declare_allocation(mem_ptr, mem_size, mem_size, _SHARED_POOL)
                client.forget_allocation(mem_ptr, _SHARED_POOL)

    def free_preprocess(self, mem_ptr: int, mem_size: int, pmem_id: int, **_: int) -> None:
        others = (hook for hook in relay.active_hooks() if hook is not self)
        if all(type(hook).free_preprocess is _MemoryHook.free_preprocess for hook in others):
            return  # so reports can still say where it was allocated
        block = ctypes.cast(pmem_id, ctypes.py_object).value  # whose `free` is calling us
        lease = getattr(block, "_cucatch_lease", None)
        if lease and not isinstance(lease, _Lease):  # the shim's
            client.declare_allocation(mem_ptr, mem_size, mem_size, _POOL)
        for pool in (_POOL, _SHARED_POOL):
            if _holders.get((pool, mem_ptr)) == pmem_id:
                client.declare_allocation(mem_ptr, mem_size, mem_size, pool)


def _enter_hook(original: Any, self: Any) -> Any:
    entered = original(self)
    registered = memory_hook.get_memory_hooks()
    registered[_WholeBlocks.name] = _WholeBlocks()
    registered.move_to_end(_WholeBlocks.name, last=False)
    return entered


def _exit_hook(original: Any, self: Any, *exception: Any) -> None:
    original(self, *exception)
    registered = memory_hook.get_memory_hooks()
    if list(registered) == [_WholeBlocks.name]:
        registered.clear()


def _without_our_frames(original: Any, self: Any) -> list[Any]:
    ours = (__file__, hooks.__file__, relay.__file__, store.__file__)
    return [frame for frame in original(self) if frame.filename not in ours]
