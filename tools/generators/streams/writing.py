"""Writes a program's steps, and adds whatever it takes to order one after another."""

from __future__ import annotations

import itertools
from random import Random
from typing import Any

from generators.streams.oracle import Oracle
from generators.streams.steps import LEGACY, OTHERS, OWN, Block, Step

_TIMED, _UNTIMED = 0, 2


class Writer:
    def __init__(self, seed: int) -> None:
        self.random, self.oracle, self.numbers = Random(seed), Oracle(), itertools.count(1)
        self.steps: list[Step] = []
        self.streams: list[str] = []  # those that the next step may use
        self.events: list[str] = []

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def name(self, letter: str) -> str:
        return f"{letter}{next(self.numbers)}"

    def add(self, kind: str, stream: str = "", name: str = "", **details: Any) -> None:
        self.steps.append(Step(kind, stream, name, spelling=self.chance(0.5), **details))
        self.oracle.apply(self.steps[-1])

    def new_stream(self) -> None:
        self.streams.append(self.name("s"))
        self.add("stream", self.streams[-1], value=self.chance(0.3))

    def open_streams(self) -> None:
        shares = {LEGACY: 0.5, OWN: 0.4, OTHERS: 0.2}
        self.streams += [stream for stream, share in shares.items() if self.chance(share)]
        for _ in range(self.random.randint(2, 4)):
            self.new_stream()

    def new_event(self) -> str:
        event = self.name("e")
        self.add("event", name=event, value=self.random.choice((_TIMED, _UNTIMED)))
        return event

    def some_event(self) -> str:
        if not self.events or self.chance(0.3):
            self.events.append(self.new_event())
            return self.events[-1]
        return self.random.choice(self.events)

    def record(self, stream: str, event: str = "") -> str:
        event = event or self.some_event()
        self.add("record" if self.chance(0.8) else "record with flags", stream, event)
        return event

    def meet_default_stream(self, stream: str) -> None:
        """For calls of which it is not documented whether they join legacy and blocking streams."""
        now = self.oracle.now
        if self.oracle.past(stream) != now.streams[stream] | now.finished:
            self.add("record", stream, "scratch")

    def wait(self, stream: str, event: str) -> None:
        if stream == LEGACY:
            self.meet_default_stream(stream)
        self.add("wait", stream, event)

    def host_waits(self, stream: str = "", event: str = "") -> bool:
        """Unless that would be for held work."""
        past = self.oracle.past(stream) if stream else self.oracle.device.events.get(event, 0)
        if self.oracle.is_held(past):
            return False
        how = self.random.choice(("sync", "spin on"))
        self.add(f"{how} {'stream' if stream else 'event'}", stream, event)
        return True

    def let_all_go(self) -> None:
        for hold in list(self.oracle.holds):
            self.add("let go", name=hold)

    def order(self, node: int, stream: str) -> None:
        """Puts the node before the stream's next work, by any stream or event that follows it."""
        oracle = self.oracle
        while not node & oracle.past(stream):
            streams = [each for each in self.streams if node & oracle.past(each)]
            events = [each for each in self.events if node & oracle.now.events.get(each, 0)]
            by_host = oracle.now is oracle.device and self.chance(0.3)
            if not streams and not events:  # its stream has been destroyed
                self.let_all_go()
                self.add("sync all")
            elif by_host and streams and self.chance(0.4):
                self.host_waits(stream=self.random.choice(streams))
            else:
                if not events or (streams and self.chance(0.5)):
                    events = [self.record(self.random.choice(streams))]
                if not (by_host and self.host_waits(event=self.random.choice(events))):
                    self.wait(stream, self.random.choice(events))

    def order_access(self, block: Block, stream: str, writes: bool) -> None:
        """No program has a race on one block: each is between a block and the next in its place."""
        now = self.oracle.now
        if block in self.oracle.allocations and block.graph == now.graph:
            self.order(self.oracle.allocations[block], stream)
        for use in now.uses[::-1]:
            if use.block is block and (writes or use.writes):
                self.order(use.node, stream)

    def order_reuse(self, block: Block, stream: str) -> None:
        for use in list(self.oracle.earlier_users(block, self.oracle.past(stream)))[::-1]:
            self.order(use.node, stream)
