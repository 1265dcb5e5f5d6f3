"""Allocates memory, with tags if asked, and knows which block every pointer belongs to."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from cucatch import abi
from cucatch.device import Device, DeviceError, DeviceFault
from cucatch.runtime.blocks import Block, BlockIndex
from cucatch.runtime.python_stack import RawStack
from cucatch.runtime.tables import Tables

#: The red zones of `Sanitizer.malloc` have at least {:bytes}.
RED_ZONE = 256  # at least this much on each side, which also keeps cudaMalloc's alignment
#: The quarantine holds at most {} blocks.
QUARANTINE_BLOCKS = 1 << 15
HISTORY_BLOCKS = 1 << 15
LOWEST_ADDRESS = 1 << 16

_DEVICE_ALIGNMENT = 512
_NEAR = 4096
_STRAY = 1 << 32  # how far from all tagged memory a value can be and still pass for a pointer


@dataclass
class Clock:
    """Numbers the launches."""

    launched: int = 0
    last_lookup: int = 0  # the latest launch that reads the tables
    finished: int = 0  # this launch and all before it are known to be over

    @property
    def next_stamp(self) -> int:
        return (self.launched + 1) << abi.KERNEL_ID_BITS


class Allocator:
    """Not thread-safe, apart from `inbox`."""

    def __init__(
        self,
        device: Device,
        tables: Tables,
        clock: Clock,
        *,
        tags: bool,
        quarantine: int,
        seed: int | None,
    ) -> None:
        self._device = device
        self._tables = tables
        self._clock = clock
        self._tags = tags
        self._random = random.Random(seed)
        self._index = BlockIndex()  # live and quarantined blocks
        self._quarantine: deque[Block] = deque()
        self._quarantined_bytes = 0
        self._history: deque[Block] = deque(maxlen=HISTORY_BLOCKS)  # freed, oldest first
        self._direct: dict[int, Block] = {}  # each direct tag's latest holder
        # Free direct tags, oldest first, each with the last launch that may still look it up.
        self._direct_tags = deque((tag, 0) for tag in range(abi.FIRST_DIRECT_TAG, 256))
        self._tagged_span = (abi.ADDRESS_MASK, 0)
        self.quarantine_limit = quarantine
        # Finalisers run at any moment and in any thread, so they leave their news here.
        self.inbox: deque[tuple[Callable[[Block], None], Block]] = deque()

    def read_inbox(self) -> None:
        while self.inbox:
            action, block = self.inbox.popleft()
            action(block)

    def allocate(self, size: int, stack: RawStack, *, managed: bool, tagged: bool = True) -> Block:
        total = size + 2 * RED_ZONE + -size % _DEVICE_ALIGNMENT
        start = self._take_memory(size, total, managed)
        description = "managed allocation" if managed else "allocation"
        block = Block(start + RED_ZONE, size, start, start + total, description, owned=True)
        block.allocated_at = stack
        if tagged and self._tags and not managed:
            self._give_tag(block)
        self.add(block)
        return block

    def free(self, block: Block, stack: RawStack) -> None:
        block.freed_at = stack
        self.mark_freed(block)
        if block.tag >= abi.FIRST_DIRECT_TAG:
            self._direct_tags.append((block.tag, self._clock.last_lookup))
        if block.end - block.start > self.quarantine_limit:
            self._release(block)
            return
        self._quarantine.append(block)
        self._quarantined_bytes += block.end - block.start
        self._shrink_quarantine(self.quarantine_limit)

    def add(self, block: Block) -> None:
        for stale in self._index.overlapping(block.start, block.end):
            self.forget(stale)
        self._index.add(block)
        self._tables.change(block)

    def mark_freed(self, block: Block) -> None:
        block.freed = self._clock.next_stamp
        self._history.append(block)
        if block in self._index:
            self._tables.change(block)

    def forget(self, block: Block) -> None:
        """Its memory may be anyone's from now on."""
        if block in self._index:
            self._tables.remove(block)
            self._index.remove(block)

    def at(self, address: int) -> Block | None:
        return self._index.at(address)

    def find(self, pointer: int) -> Block | None:
        """The block, live or freed, that a value points into or has strayed from."""
        tag, address = pointer >> abi.TAG_SHIFT, pointer & abi.ADDRESS_MASK
        block = self._index.at(address)
        if tag == 0 or (block is not None and block.tag == tag):
            return block
        if not self._tagged_span[0] - _STRAY <= address <= self._tagged_span[1] + _STRAY:
            return None
        if freed := self.find_freed(pointer):
            return freed
        if tag >= abi.FIRST_DIRECT_TAG:
            return self._direct.get(tag)
        # Neighbours differ in their random tags, so a stray pointer still tells whose it is.
        near = self._index.around(block.start if block else address, 2)
        return next((b for b in near if b.tag == tag and _is_near(address, b)), None)

    def find_freed(self, pointer: int, stamp: int = abi.NEVER - 1) -> Block | None:
        """The latest block with this tag and address that was freed before a launch."""
        tag, address = pointer >> abi.TAG_SHIFT, pointer & abi.ADDRESS_MASK
        for block in reversed(self._history):
            if (
                block.start <= address < block.end
                and tag in (0, block.tag)
                and block.freed <= stamp
            ):
                return block
        return None

    def find_by_base(self, base: int, stamp: int) -> Block | None:
        """The block that a launch found in the tables."""
        current = self._index.at(base)
        candidates = (*([current] if current else []), *reversed(self._history))
        return next((b for b in candidates if b.base == base and 0 < b.born <= stamp), None)

    def bounds_of(self, pointer: int) -> Block | None:
        """As `find`, for a bare address: it may be the driver's, or lie between two objects."""
        block = self.find(pointer)
        if pointer >> abi.TAG_SHIFT or pointer < LOWEST_ADDRESS:
            return block
        if block is None:
            block, below = self.ask_driver(pointer), None
            if block is None or block.base == pointer:
                below = self._index.at(pointer - 1) or self.ask_driver(pointer - 1)
        else:
            below = self._index.at(pointer - 1) if block.start == pointer else None
        if below is None or not below.live or below.base + below.size != pointer:
            return block
        if block is None or not block.live or block.owned:
            return below
        return Block.exactly(below.base, below.size + block.size, "pair of adjacent allocations")

    def ask_driver(self, address: int) -> Block | None:
        found = self._device.address_range(address)
        return found and Block.exactly(*found, "driver allocation")

    def _give_tag(self, block: Block) -> None:
        low, high = self._tagged_span
        self._tagged_span = (min(low, block.start), max(high, block.end))
        if self._direct_tags and self._direct_tags[0][1] <= self._clock.finished:
            block.tag = self._direct_tags.popleft()[0]
            self._direct[block.tag] = block
        else:
            taken = {neighbour.tag for neighbour in self._index.around(block.start)}
            tags = [tag for tag in range(1, abi.FIRST_DIRECT_TAG) if tag not in taken]
            block.tag = self._random.choice(tags)

    def _take_memory(self, size: int, total: int, managed: bool) -> int:
        try:
            return self._device.allocate(total, managed=managed)
        except DeviceFault:
            raise
        except DeviceError as error:
            if not self._quarantine:
                raise DeviceError(f"cannot allocate {size:,} bytes: {error}") from None
        self._shrink_quarantine(0)
        return self._take_memory(size, total, managed)

    def _shrink_quarantine(self, limit: int) -> None:
        blocks = self._quarantine
        while blocks and (self._quarantined_bytes > limit or len(blocks) > QUARANTINE_BLOCKS):
            block = blocks.popleft()
            self._quarantined_bytes -= block.end - block.start
            self._release(block)

    def _release(self, block: Block) -> None:
        if self._clock.finished < (block.freed >> abi.KERNEL_ID_BITS) - 1:
            self._device.synchronize()  # a kernel launched before the free may still be using it
            self._clock.finished = self._clock.launched
        self.forget(block)
        self._device.release(block.start)


def _is_near(address: int, block: Block) -> bool:
    return block.start - _NEAR <= address < block.end + _NEAR
