"""Groups of threads that run an instruction together, and where they go next."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappush
from typing import NamedTuple

import numpy as np

from cucatch.simulator.batch import Batch
from cucatch.simulator.register_file import Registers
from cucatch.simulator.routine import Routine
from cucatch.simulator.values import Array, spread

# A loop gives way to the other threads, which it may be waiting for, after this many turns:
_IDLE_TURNS = 16  # that polled memory and changed none (and from then on after each such turn),
_POLLING_TURNS = 256  # that polled memory,
_TURNS = 1 << 13  # or of any kind.


class Frame(NamedTuple):
    """A function's activation. Threads that came by the same calls share it."""

    routine: Routine
    registers: Registers
    path: tuple[int, ...]  # for each call on the way here, its block and its callee
    caller: Frame | None
    resume: Callable[[Threads, Threads], None] | None  # given the threads as callee and as caller


class Meeting(NamedTuple):
    """An instruction at which threads wait."""

    kind: Hashable  # threads at instructions of the same kind can meet
    block: int
    following: int
    finish: Step


@dataclass
class _LoopHistory:
    polls: int = -1
    changes: int = -1
    idle_turns: int = 0
    polling_turns: int = 0
    turns: int = 0


@dataclass(slots=True)
class Queues:
    """Where a batch's threads are while they do not run. A place is a frame's path and a block."""

    ready: dict[tuple[int, ...], list[Threads]] = field(default_factory=dict)  # by place
    places: list[tuple[int, ...]] = field(default_factory=list)  # those of `ready`, as a heap
    yielded: list[tuple[Threads, int]] = field(default_factory=list)  # with their loop's header
    meetings: dict[tuple[Meeting, tuple[int, ...]], list[Threads]] = field(default_factory=dict)
    loops: dict[tuple[int, int], _LoopHistory] = field(default_factory=dict)


class Threads:
    """Some lanes of a batch, in rising order, at one place in the code."""

    __slots__ = ("batch", "count", "frame", "index", "lanes", "queues", "registers")

    def __init__(self, batch: Batch, queues: Queues, frame: Frame, lanes: Array) -> None:
        self.batch = batch
        self.queues = queues
        self.frame = frame
        self.registers = frame.registers
        self.lanes = lanes
        self.count = count = len(lanes)
        first = lanes.item(0)
        # Slices are far faster than index arrays, and most groups are one run of lanes.
        is_run = lanes.item(-1) - first == count - 1
        self.index: slice | Array = slice(first, first + count) if is_run else lanes

    def subset(self, chosen: Array) -> Threads:
        return Threads(self.batch, self.queues, self.frame, self.lanes[chosen])

    def within(self, frame: Frame) -> Threads:
        return Threads(self.batch, self.queues, frame, self.lanes)

    def one_by_one(self, readers: Iterable[Reader]) -> Iterator[tuple[int, ...]]:
        """Each thread's lane, and then its values."""
        columns = (spread(read(self), self.count).tolist() for read in readers)
        return zip(self.lanes.tolist(), *columns, strict=True)

    def jump(self, block: int) -> None:
        place, ready = (*self.frame.path, block), self.queues.ready
        if place in ready:
            ready[place].append(self)
        else:
            ready[place] = [self]
            heappush(self.queues.places, place)

    def repeat(self, header: int) -> None:
        """Take a loop's back edge."""
        batch, loops = self.batch, self.queues.loops
        key = (self.frame.routine.number, header)
        loop = loops.get(key) or loops.setdefault(key, _LoopHistory())
        loop.turns += 1
        gives_way = loop.turns % _TURNS == 0
        if batch.polls != loop.polls:
            is_idle = batch.memory.changes == loop.changes
            loop.idle_turns += is_idle
            loop.polling_turns += 1
            gives_way |= is_idle and loop.idle_turns >= _IDLE_TURNS
            gives_way |= loop.polling_turns % _POLLING_TURNS == 0
        loop.polls, loop.changes = batch.polls, batch.memory.changes
        if gives_way:
            batch.has_yielded = True
            self.queues.yielded.append((self, header))
        else:
            self.jump(header)

    def meet(self, meeting: Meeting, *, complete: bool) -> None:
        """Wait, unless the caller knows that nobody is missing."""
        if complete:
            waiting = self.batch.waiting
            waiting.released = waiting.live
            meeting.finish(self)
            self.jump(meeting.following)
        else:
            self.queues.meetings.setdefault((meeting, self.frame.path), []).append(self)

    def exit(self) -> None:
        waiting = self.batch.waiting
        waiting.live_count -= self.count
        waiting.live[self.index] = False

    def flags(self) -> Array:
        """For each lane of the batch, whether it is one of these."""
        flags = np.zeros(self.batch.width, bool)
        flags[self.index] = True
        return flags


def merged(groups: list[Threads]) -> Threads:
    first = groups[0]
    if len(groups) == 1:
        return first
    lanes = np.concatenate([group.lanes for group in groups])
    lanes.sort(kind="stable")
    return Threads(first.batch, first.queues, first.frame, lanes)


Step = Callable[[Threads], None]
Reader = Callable[[Threads], Array]
Writer = Callable[[Threads, Array], None]
