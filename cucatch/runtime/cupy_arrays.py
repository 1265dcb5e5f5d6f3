"""Learns the exact size and lifetime of CuPy's arrays, which its pool hides from the driver."""

from __future__ import annotations

import contextlib
import gc
import threading
import weakref
from collections import deque
from typing import Any

from cucatch.runtime import python_stack
from cucatch.runtime.allocator import QUARANTINE_BLOCKS, Allocator
from cucatch.runtime.blocks import Block

_DESCRIPTION = "CuPy array"
_POOL_UNIT = 512
_GRANULE = 32
# A new array has a gap on each side, of which the nearest part is its red zone. The rest is
# nobody's, as a pointer there may be a neighbour's end, or its start minus one.
_GAP_BEFORE = _POOL_UNIT  # which keeps the alignment that textures need
_GAPS = _GAP_BEFORE + 256
_RED_ZONE = 96
_UNREAD_NEWS = 256


class _Lease:
    """Owns the pool's memory for an array, and so learns when the last user lets go."""

    __slots__ = ("_block", "_memory", "_watcher")

    def __init__(self, watcher: CupyArrays, block: Block, memory: object) -> None:
        self._watcher, self._block, self._memory = watcher, block, memory

    def __del__(self) -> None:
        self._watcher.retire(self._block, self._memory)


class CupyArrays:
    """Stands in front of CuPy's allocator, in every thread, until it is closed.

    Memory counts as freed only while we hold it back from the pool. Once the pool has it, it
    may be handed out unseen, so it is forgotten: pool memory never causes a false alarm.
    """

    def __init__(self, cupy: Any, device: int, allocator: Allocator, lock: threading.RLock) -> None:
        self._cupy = cupy
        self._device = device
        self._allocator = allocator
        self._lock = lock
        self._quarantine: deque[tuple[Block, object]] = deque()
        self._quarantined_bytes = 0
        self._quarantine_lock = threading.RLock()
        self._older_arrays: dict[Block, weakref.ref[Any]] = {}
        self._searched = False
        self._closed = False
        self._inner = cupy.cuda.get_allocator()
        with contextlib.suppress(ValueError):  # inside `using_allocator`: arrays are adopted
            cupy.cuda.set_allocator(self)

    def __call__(self, size: int) -> Any:
        if self._closed or size == 0:
            return self._inner(size)
        memory = self._take(size + _GAPS)
        # Managed memory has methods that a stand-in would hide.
        if memory.device_id != self._device or hasattr(memory.mem, "prefetch"):
            del memory
            return self._take(size)
        base, size = memory.ptr + _GAP_BEFORE, int(size)
        end = base + size + -size % _GRANULE + _RED_ZONE
        block = Block(base, size, base - _RED_ZONE, end, _DESCRIPTION)
        block.allocated_at = python_stack.capture()
        self._allocator.inbox.append((self._allocator.add, block))
        lease = _Lease(self, block, memory)
        if len(self._allocator.inbox) > _UNREAD_NEWS:
            with self._lock:
                self._allocator.read_inbox()
        cuda = self._cupy.cuda
        return cuda.MemoryPointer(cuda.UnownedMemory(base, size, lease, self._device), 0)

    def retire(self, block: Block, memory: object) -> None:
        if self._closed:
            return
        allocator = self._allocator
        block.freed_at = python_stack.capture()
        allocator.inbox.append((allocator.mark_freed, block))
        if block.size + _GAPS > allocator.quarantine_limit:
            allocator.inbox.append((allocator.forget, block))
            return
        with self._quarantine_lock:
            self._quarantine.append((block, memory))
            self._quarantined_bytes += block.size + _GAPS
            self._shrink_quarantine(allocator.quarantine_limit)

    def block_of(self, array: Any) -> Block | None:
        """The allocation behind a CuPy array, adopting it if we did not see it being made."""
        memory = array.data.mem
        known = self._allocator.at(memory.ptr)
        if known is not None and known.base == memory.ptr and known.size == memory.size:
            return known
        is_leased = isinstance(getattr(memory, "_owner", None), _Lease)  # by another Sanitizer
        is_unowned = type(memory).__name__ in ("UnownedMemory", "DLPackMemory")
        if not memory.ptr or (is_unowned and not is_leased):
            return known  # someone else's, and the size that CuPy was told may be a view's
        while isinstance(array.base, self._cupy.ndarray):
            array = array.base
        size = memory.size if is_leased else _requested_size(array)
        if known is not None and known.live and known.base == memory.ptr and known.size >= size:
            return known
        block = Block.exactly(memory.ptr, size, _DESCRIPTION)
        if memory.ptr % _GRANULE == 0:
            self._adopt(block, array)
        return block

    def adopt_older_arrays(self) -> None:
        """Once, find the arrays made before us: a kernel may reach them through a bare address."""
        if not self._searched:
            array_type = self._cupy.ndarray
            for array in [o for o in gc.get_objects() if issubclass(type(o), array_type)]:
                if array.data is not None and array.data.device_id == self._device:
                    self.block_of(array)
            self._searched = True

    def close(self) -> None:
        self._closed = True
        self._older_arrays.clear()
        self._shrink_quarantine(0)
        if self._cupy.cuda.get_allocator() is self:
            inner = self._inner
            while isinstance(inner, CupyArrays) and inner._closed:
                inner = inner._inner
            self._cupy.cuda.set_allocator(inner)

    def _adopt(self, block: Block, owner: Any) -> None:
        def forget(_: object) -> None:
            self._older_arrays.pop(block, None)
            self._allocator.inbox.append((self._allocator.forget, block))

        self._older_arrays[block] = weakref.ref(owner, forget)
        self._allocator.add(block)

    def _take(self, size: int) -> Any:
        try:
            return self._inner(size)
        except (MemoryError, self._cupy.cuda.runtime.CUDARuntimeError):
            if not self._quarantine:
                raise
        self._shrink_quarantine(0)
        return self._inner(size)

    def _shrink_quarantine(self, limit: int) -> None:
        held = self._quarantine
        with self._quarantine_lock:
            while held and (self._quarantined_bytes > limit or len(held) > QUARANTINE_BLOCKS):
                # Say so before the pool gets the memory back.
                block, _memory = held.popleft()
                self._allocator.inbox.append((self._allocator.forget, block))
                self._quarantined_bytes -= block.size + _GAPS


def _requested_size(owner: Any) -> int:
    """A pool rounds sizes up. The array that owns a block asked for its own size, if that fits."""
    memory = owner.data.mem
    is_whole = owner.data.ptr == memory.ptr and (
        owner.flags.c_contiguous or owner.flags.f_contiguous
    )
    if is_whole and owner.nbytes + -owner.nbytes % _POOL_UNIT == memory.size:
        return int(owner.nbytes)
    return int(memory.size)
