"""The BST and the shadow map on the device. Changes wait until a kernel needs them."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Iterator

import numpy as np

from cucatch import abi
from cucatch.device import Device, DeviceError, DeviceFault
from cucatch.runtime.blocks import Block

_FIRST_INDEX = 256  # the entries below are copies, which direct tags index
_REGION_BYTES = 1 << abi.REGION_SHIFT
_PAGE_ALIGNMENT = 1 << abi.SHADOW_PAGE_SHIFT
_CHUNK_BYTES = 4096
_SPARE_PAGES = 2


class _Mirror:
    """The host's copy of a zeroed device table. Neighbouring changes are sent in one copy."""

    def __init__(self, address: int, size: int, dtype: type[np.unsignedinteger]) -> None:
        self.address = address
        self.words = np.zeros(size // np.dtype(dtype).itemsize, dtype)
        self._per_chunk = _CHUNK_BYTES // self.words.itemsize
        self._changed: set[int] = set()

    def store(self, first: int, end: int, value: int | tuple[int, ...]) -> None:
        self._changed.update(range(first // self._per_chunk, (end - 1) // self._per_chunk + 1))
        self.words[first:end] = value

    def send(self, device: Device) -> None:
        chunks = self._changed
        firsts = sorted(chunk for chunk in chunks if chunk - 1 not in chunks)
        lasts = sorted(chunk for chunk in chunks if chunk + 1 not in chunks)
        for first, last in zip(firsts, lasts, strict=True):
            words = self.words[first * self._per_chunk : (last + 1) * self._per_chunk]
            device.write(self.address + first * _CHUNK_BYTES, words.tobytes())
        chunks.clear()


class Tables:
    """Launch stamps in the entries keep an update from affecting kernels launched before it.

    So `device` need not order its copies with launches, as long as they have finished when it
    returns. Every step may be repeated, so an interrupted update is simply done again.
    """

    def __init__(self, device: Device, arena: int) -> None:
        self._device = device
        entry_bytes = abi.SHADOW_OFFSET - abi.BST_OFFSET
        self._entries = _Mirror(arena + abi.BST_OFFSET, entry_bytes, np.uint64)
        self._regions = _Mirror(arena + abi.SHADOW_OFFSET, abi.REGIONS * 4, np.uint32)
        self._pages: dict[int, _Mirror] = {}
        self._spare_pages: list[_Mirror] = []
        self._page_memory: dict[int, int] = {}
        self._touched_regions: set[int] = set()
        self._changed: dict[Block, None] = {}
        self._removed: list[Block] = []
        self._direct: dict[int, Block] = {}  # whose copy each direct entry holds
        self._unused_indices = iter(range(_FIRST_INDEX, abi.BST_ENTRIES))
        self._returned_indices: deque[int] = deque()
        self._warned: set[str] = set()
        self._stale = False

    def change(self, block: Block) -> None:
        """Note a block that is new or has been freed."""
        self._stale = True
        self._changed[block] = None

    def remove(self, block: Block) -> None:
        self._changed.pop(block, None)
        if block.index != abi.NO_ENTRY:
            self._stale = True
            self._removed.append(block)

    def update(self, stamp: int) -> None:
        """Make the tables right for the launch with this stamp."""
        if not self._stale:
            return
        while self._removed:
            self._erase(self._removed[-1])
            self._removed.pop()
        self._recycle_pages()
        for block in self._changed:
            self._enter(block, stamp)
        # In this order, a running kernel never follows a link to something not yet written.
        touched = [self._pages[region] for region in self._touched_regions & self._pages.keys()]
        for mirror in (self._entries, *touched, self._regions):
            mirror.send(self._device)
        self._changed.clear()
        self._touched_regions.clear()
        self._stale = False

    def _enter(self, block: Block, stamp: int) -> None:
        if not block.born:
            block.index = block.index or self._take_index()
            self._paint(block, block.index)
            block.born = stamp
        if block.index != abi.UNCHECKED_ENTRY:
            self._store_entry(block.index, block)
        if block.tag >= abi.FIRST_DIRECT_TAG:
            holder = self._direct.get(block.tag, block)
            if block.live or holder is block or not holder.live:
                self._direct[block.tag] = block
                self._store_entry(block.tag, block)

    def _erase(self, block: Block) -> None:
        self._paint(block, abi.NO_ENTRY)
        if self._direct.get(block.tag) is block:
            self._store_entry(block.tag, block)  # it stays, dead, until the tag is used again
        index, block.index = block.index, abi.NO_ENTRY
        if index >= _FIRST_INDEX:
            self._returned_indices.append(index)

    def _store_entry(self, index: int, block: Block) -> None:
        entry = (block.pointer, block.size, block.born, block.freed)
        self._entries.store(index * len(entry), (index + 1) * len(entry), entry)

    def _take_index(self) -> int:
        if index := next(self._unused_indices, 0):
            return index
        if self._returned_indices:
            return self._returned_indices.popleft()
        self._warn("the table of allocations is full")
        return abi.UNCHECKED_ENTRY

    def _paint(self, block: Block, index: int) -> None:
        for region, start, end in _by_region(block.start, block.end):
            self._touched_regions.add(region)
            if end - start == _REGION_BYTES and region not in self._pages:
                self._regions.store(region, region + 1, index)
            elif page := self._pages.get(region) or (index and self._add_page(region)):
                page.store(start >> abi.GRANULE_SHIFT, -(-end >> abi.GRANULE_SHIFT), index)

    def _add_page(self, region: int) -> _Mirror | None:
        if self._regions.words[region] == abi.UNCHECKED_ENTRY:
            return None
        try:
            page = self._spare_pages.pop() if self._spare_pages else self._allocate_page()
        except DeviceFault:
            raise
        except DeviceError:
            self._regions.store(region, region + 1, abi.UNCHECKED_ENTRY)
            self._warn("there is no device memory left for the shadow map")
            return None
        link = abi.SHADOW_PAGE_BIT | page.address >> abi.SHADOW_PAGE_SHIFT
        self._regions.store(region, region + 1, link)
        self._pages[region] = page
        return page

    def _allocate_page(self) -> _Mirror:
        memory = self._device.allocate(abi.SHADOW_PAGE_BYTES)
        if memory % _PAGE_ALIGNMENT:  # rare on a GPU, where padding would cost 2 MiB more
            self._device.release(memory)
            memory = self._device.allocate(abi.SHADOW_PAGE_BYTES + _PAGE_ALIGNMENT)
        address = memory + -memory % _PAGE_ALIGNMENT
        self._page_memory[address] = memory
        self._device.fill(address, 0, abi.SHADOW_PAGE_BYTES // 4)
        return _Mirror(address, abi.SHADOW_PAGE_BYTES, np.uint32)

    def _recycle_pages(self) -> None:
        for region in self._touched_regions & self._pages.keys():
            if not self._pages[region].words.any():
                self._regions.store(region, region + 1, abi.NO_ENTRY)
                self._spare_pages.append(self._pages.pop(region))
        while len(self._spare_pages) > _SPARE_PAGES:
            self._regions.send(self._device)
            self._device.release(self._page_memory.pop(self._spare_pages.pop().address))

    def _warn(self, cause: str) -> None:
        if cause not in self._warned:
            self._warned.add(cause)
            effect = "pointers that kernels load from memory may now go unchecked, and are counted"
            warnings.warn(f"cucatch: {cause}, so {effect}", RuntimeWarning, stacklevel=2)


def _by_region(start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each region that a range touches, and the part of it that is covered."""
    last = min((end - 1) >> abi.REGION_SHIFT, abi.REGIONS - 1)
    for region in range(start >> abi.REGION_SHIFT, last + 1):
        origin = region << abi.REGION_SHIFT
        yield region, max(start - origin, 0), min(end - origin, _REGION_BYTES)
