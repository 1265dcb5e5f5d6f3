"""The host's record of one piece of device memory, and an index of them by address."""

from __future__ import annotations

import bisect
from dataclasses import dataclass

from cucatch import abi
from cucatch.runtime import python_stack
from cucatch.runtime.details import Allocation
from cucatch.runtime.python_stack import RawStack


@dataclass(slots=True, eq=False)
class Block:
    """`size` usable bytes at `base`. With its red zones it covers `start` up to `end`."""

    base: int
    size: int
    start: int
    end: int
    description: str = "allocation"
    name: str = ""
    tag: int = 0
    owned: bool = False  # it came from `Device.allocate`, which returned `start`
    allocated_at: RawStack = ()
    freed_at: RawStack = ()
    freed: int = abi.NEVER  # the stamp of the first launch that must see it dead
    index: int = abi.NO_ENTRY  # its BST entry, once a kernel has needed one
    born: int = 0  # the stamp in that entry

    @classmethod
    def exactly(cls, base: int, size: int, description: str) -> Block:
        return cls(base, size, base, base + size, description)

    @property
    def pointer(self) -> int:
        return self.tag << abi.TAG_SHIFT | self.base

    @property
    def live(self) -> bool:
        return self.freed == abi.NEVER

    def describe(self, stamp: int = abi.NEVER - 1) -> Allocation:
        """As the launch with that stamp saw it; by default, as it is now."""
        freed = self.freed <= stamp
        return Allocation(
            self.base,
            self.size,
            self.description,
            self.name,
            freed,
            python_stack.resolve(self.allocated_at),
            python_stack.resolve(self.freed_at) if freed else (),
        )


class BlockIndex:
    """Blocks that do not overlap. Each change is ordered so that Ctrl-C leaves it usable."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._blocks: dict[int, Block] = {}

    def __contains__(self, block: Block) -> bool:
        return self._blocks.get(block.start) is block

    def add(self, block: Block) -> None:
        self._blocks[block.start] = block
        bisect.insort(self._starts, block.start)

    def remove(self, block: Block) -> None:
        position = bisect.bisect_left(self._starts, block.start)
        if self._starts[position : position + 1] == [block.start]:
            del self._starts[position]
        del self._blocks[block.start]

    def at(self, address: int) -> Block | None:
        position = bisect.bisect_right(self._starts, address)
        if position == 0:
            return None
        block = self._blocks[self._starts[position - 1]]
        return block if address < block.end else None

    def around(self, address: int, reach: int = 1) -> list[Block]:
        """The `reach` blocks that start at or below an address, and as many above it."""
        position = bisect.bisect_right(self._starts, address)
        starts = self._starts[max(position - reach, 0) : position + reach]
        return [self._blocks[start] for start in starts]

    def overlapping(self, start: int, end: int) -> list[Block]:
        first = max(bisect.bisect_right(self._starts, start) - 1, 0)
        starts = self._starts[first : bisect.bisect_left(self._starts, end)]
        return [self._blocks[other] for other in starts if self._blocks[other].end > start]
