"""What happens before what in a program, by CUDA's documented rules.

Each piece of work is a node of a graph. A set of nodes is an integer with a bit for each, and a
node's *past* is the set of all that is ordered before it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from generators.streams.steps import LEGACY, OTHERS, OWN, USES, Block, Step, extent


class Use(NamedTuple):
    node: int
    past: int
    lines: tuple[int, ...]  # a replay's, then that of its captured step
    block: Block
    size: int
    writes: bool


class Race(NamedTuple):
    """A use of a freed block, and a use of its memory's next block that is not ordered after it."""

    old: Use
    new: Use
    certain: bool  # they touch the same bytes, and the old one cannot have ended


@dataclass
class Timeline:
    """The device's work, or one capture's."""

    graph: str = ""
    streams: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    events: dict[str, int] = field(default_factory=dict)
    uses: list[Use] = field(default_factory=list)
    finished: int = 0  # what the host has seen end


class Oracle:
    """It is given the steps in order. Before a run, addresses and polls are not known."""

    def __init__(
        self, addresses: Mapping[str, int] | None = None, polls: Mapping[int, int] | None = None
    ) -> None:
        self.addresses, self.polls = addresses, polls or {}
        self.device = self.now = Timeline()
        self.graphs: dict[str, Timeline] = {}
        self.replays: dict[str, int] = defaultdict(int)  # each graph's last, with its past
        self.blocking = {OWN, OTHERS}
        self.holds: dict[str, int] = {}
        self.allocations: dict[Block, int] = {}  # the nodes of the driver's pool
        self.frees: dict[Block, int] = {}  # likewise, with their pasts
        self.allocated_at: dict[Block, int] = {}
        self.freed_at: dict[Block, int] = {}
        self.races: list[Race] = []
        self.impossible_polls: list[int] = []  # the lines that found held work finished
        self.line = self.nodes = 0

    def past(self, stream: str) -> int:
        """That of the stream's next work."""
        met = {stream}
        if self.now is self.device and stream == LEGACY:
            met |= self.blocking
        elif self.now is self.device and stream in self.blocking:
            met.add(LEGACY)
        past = self.now.finished
        for each in met:
            past |= self.now.streams.get(each, 0)
        return past

    def awaited(self, step: Step) -> int:
        """What has ended once a wait or a poll of the host's succeeds."""
        if step.kind == "sync all":
            return (1 << self.nodes) - 1
        if step.name:
            return self.device.events.get(step.name, 0)
        return self.past(LEGACY) if step.stream == LEGACY else self.device.streams[step.stream]

    def is_held(self, past: int) -> bool:
        return any(past & hold for hold in self.holds.values())

    def overlap(self, old: Block, old_size: int, new: Block, new_size: int) -> bool:
        """Where the driver has yet to choose the addresses, whether it may come to that."""
        if old not in self.freed_at or self.freed_at[old] > self.allocated_at[new]:
            return False
        if old.graph != new.graph or (old.offset is None) != (new.offset is None):
            return False
        if old.offset is not None and new.offset is not None:
            gap = new.offset - old.offset
        elif self.addresses is None:
            return True
        else:
            gap = self.addresses[new.name] - self.addresses[old.name]
        return -new_size < gap < old_size

    def earlier_users(self, block: Block, past: int) -> Iterator[Use]:
        """The uses of freed blocks in this one's place that are not in `past`."""
        for use in self.now.uses:
            if use.node & past or use.block is block:
                continue
            # Whichever addresses the driver reuses, it does so after their free.
            if self.addresses is None and use.node & self.frees.get(use.block, 0):
                continue
            if self.overlap(use.block, extent(use.block.size), block, extent(block.size)):
                yield use

    def apply(self, step: Step) -> None:
        self.line += 1
        now, stream, block = self.now, step.stream, step.target
        match step.kind:
            case "stream" if step.value:
                self.blocking.add(stream)
            case "record" | "record with flags":
                now.events[step.name] = now.streams[stream] = self.past(stream)
            case "wait":
                now.streams[stream] |= now.events.get(step.name, 0)
            case "sync all" | "sync event" | "sync stream" | "spin on event" | "spin on stream":
                now.finished |= self.awaited(step)
            case "poll event" | "poll stream" if self.polls.get(self.line) == 0:
                if self.is_held(self.awaited(step)):
                    self.impossible_polls.append(self.line)
                now.finished |= self.awaited(step)
            case "hold":
                self.holds[step.name] = self._add(stream)[0]
            case "let go":
                del self.holds[step.name]
            case "declare" | "allocate" if block:
                self._allocate(block, stream)
            case "release" | "free" if block:
                self.freed_at[block] = self.line
                if block.offset is None:
                    self.frees[block] = sum(self._add(stream))
            case "begin capture":
                self.now = self.graphs[step.name] = Timeline(step.name)
            case "end capture":
                self.now = self.device
            case "replay":
                self._replay(step.name, stream)
            case kind if kind in USES:
                node, past = self._add(stream)
                for each in step.blocks:
                    self._use(Use(node, past, (self.line,), each, step.size, each is block))
                if kind == "blocking download":
                    now.finished |= node | past

    def _add(self, stream: str, after: int = 0) -> tuple[int, int]:
        node, past = 1 << self.nodes, self.past(stream) | after
        self.nodes += 1
        self.now.streams[stream] = node | past
        return node, past

    def _allocate(self, block: Block, stream: str) -> None:
        self.allocated_at[block] = self.line
        if block.offset is None:
            after = 0
            for old, free in self.frees.items() if self.addresses else ():
                if self.overlap(old, extent(old.size), block, extent(block.size)):
                    after |= free
            self.allocations[block] = self._add(stream, after)[0]

    def _replay(self, graph: str, stream: str) -> None:
        """To all other work, it is one node. What it allocated is its own."""
        node, past = self._add(stream, self.replays[graph])
        self.replays[graph] = node | past
        for use in self.graphs[graph].uses:
            if not use.block.graph:
                self._use(use._replace(node=node, past=past, lines=(self.line, *use.lines)))

    def _use(self, new: Use) -> None:
        for old in self.earlier_users(new.block, new.past):
            cannot_have_ended = self.now is not self.device or self.is_held(old.past)
            same_bytes = self.overlap(old.block, old.size, new.block, new.size)
            self.races.append(Race(old, new, cannot_have_ended and same_bytes))
        self.now.uses.append(new)
