"""Reads one checked process's journal, while it runs or after it has died."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from collections.abc import Iterator, Sequence

from cucatch import abi
from cucatch.run import journal
from cucatch.run.journal import Mark, Memory
from cucatch.run.supervisor.user_frames import HostStacks, RawFrame
from cucatch.runtime.details import Allocation, Stack

_NOUNS = {
    Memory.DEVICE: "allocation",
    Memory.MANAGED: "managed allocation",
    Memory.PINNED: "pinned host allocation",
    Memory.REGISTERED: "range of registered host memory",
    Memory.ASYNC: "stream-ordered allocation",
    Memory.GRAPH: "graph allocation",
    Memory.MAPPED: "mapping",
    Memory.IPC: "allocation of another process",
    Memory.BLOCK: "sub-allocation",
    Memory.IMPORTED: "allocation of another process",
}
_CAN_LEAK = (Memory.DEVICE, Memory.MANAGED, Memory.PINNED, Memory.ASYNC, Memory.BLOCK)
_BASE_AND_SIZE = struct.Struct(f"QQ{ctypes.sizeof(journal.Allocation) - 16}x")
_TEXT = journal.Journal.text.offset


class JournalView:
    def __init__(self, descriptor: int, stacks: HostStacks) -> None:
        self._memory = mmap.mmap(descriptor, ctypes.sizeof(journal.Journal))
        self._stacks = stacks
        self._resolved: dict[tuple[int, str], Stack] = {}
        self.data = journal.Journal.from_buffer(self._memory)

    def text(self, offset: int) -> str:
        start = _TEXT + offset
        return os.fsdecode(self._memory[start : self._memory.find(b"\0", start)])

    def stack(self, offset: int, kernel: str = "") -> Stack:
        if (offset, kernel) not in self._resolved:
            (count,) = struct.unpack_from("I", self._memory, _TEXT + offset)
            offsets = struct.unpack_from(f"{count}I", self._memory, _TEXT + offset + 4)
            frames = [self._frame(at) for at in offsets if at]
            self._resolved[offset, kernel] = self._stacks.resolve(frames, kernel)
        return self._resolved[offset, kernel]

    def launch(self, stamp: int) -> journal.Launch:
        """An empty one if later launches have taken its place."""
        recent: journal.Launch = self.data.launches[
            (stamp >> abi.KERNEL_ID_BITS) % journal.LAUNCHES
        ]
        if recent.stamp == stamp:
            return recent
        nodes = journal.Journal.graph_nodes
        at = self._memory.find(struct.pack("Q", stamp), nodes.offset, nodes.offset + nodes.size)
        found = at >= 0 and (at - nodes.offset) % ctypes.sizeof(journal.Launch) == 0
        return journal.Launch.from_buffer_copy(self._memory, at) if found else journal.Launch()

    def allocation(self, index: int, stamp: int = abi.NEVER - 1) -> Allocation | None:
        """As a launch saw it; by default, as it is now."""
        entry = self.data.allocations[index]
        if index < abi.FIRST_ENTRY or entry.born > stamp:
            return None
        return self.describe(entry, freed=entry.freed <= stamp)

    def describe(self, entry: journal.Allocation | journal.Block, *, freed: bool) -> Allocation:
        return Allocation(
            entry.base,
            entry.size,
            self.text(entry.pool_name) or _NOUNS[entry.memory],
            freed=freed,
            allocated_at=self.stack(entry.allocated_at),
            freed_at=self.stack(entry.freed_at) if freed else (),
        )

    def other_allocation(self, address: int, stamp: int, own: int) -> Allocation | None:
        """The innermost that a launch had at an address, if that is not `own` or the pool of it."""
        family = {own}
        while (own := self.data.allocations[own].parent) not in family:
            family.add(own)
        found = [
            (entry.size, -entry.born, index)
            for index, entry in self._holding(address)
            if entry.born <= stamp < entry.freed
            and index not in family
            and not entry.marks & Mark.SEGMENT
        ]
        return self.allocation(min(found)[-1], stamp) if found else None

    def is_in_segment(self, address: int, stamp: int) -> bool:
        """Whether a launch had a pool's memory there, and no block of it."""
        live = [entry for _, entry in self._holding(address) if entry.born <= stamp < entry.freed]
        return bool(live) and all(entry.marks & Mark.SEGMENT for entry in live)

    def is_allocated_after(self, address: int, stamp: int) -> bool:
        return any(entry.born > stamp for _, entry in self._holding(address))

    def nearest_live(self, address: int, stamp: int, among: Sequence[int] = ()) -> tuple[int, int]:
        """Of those that a launch had, by default all: its index, and its distance."""
        distances = [(abi.NEVER, abi.NO_ENTRY)]
        for index in among or range(self.data.allocations_used):
            entry = self.data.allocations[index]
            if entry.born <= stamp < entry.freed and not entry.marks & Mark.SEGMENT:
                distances.append(
                    (max(entry.base - address, address - entry.base - entry.size, 0), index)
                )
        distance, index = min(distances)
        return index, distance

    def leaks(self) -> Iterator[Allocation]:
        """What the program never freed. A framework's pool keeps its memory on purpose."""
        entries = self.data.allocations[: self.data.allocations_used]
        pooled = {entry.parent for entry in entries if entry.pool and entry.references}
        for index, entry in enumerate(entries):
            unfreed = entry.freed == abi.NEVER or entry.marks & Mark.LEAKED
            in_pool = entry.pool or entry.marks & Mark.SEGMENT or index in pooled
            if unfreed and not in_pool and entry.memory in _CAN_LEAK:
                yield from filter(None, [self.allocation(index, entry.born)])

    def _holding(self, address: int) -> list[tuple[int, journal.Allocation]]:
        """Whenever they lived. Reading only their first two words is much the quickest."""
        start = journal.Journal.allocations.offset
        table = self._memory[start : start + self.data.allocations_used * _BASE_AND_SIZE.size]
        return [
            (index, self.data.allocations[index])
            for index, (base, size) in enumerate(_BASE_AND_SIZE.iter_unpack(table))
            if base <= address < base + size
        ]

    def _frame(self, offset: int) -> RawFrame:
        frame = journal.HostFrame.from_buffer_copy(self._memory, _TEXT + offset)
        function = self.text(frame.function) if frame.function else None
        return RawFrame(self.text(frame.file), function, frame.place)
