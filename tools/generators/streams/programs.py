"""Makes a program from a seed. A careless one sometimes reuses memory without waiting for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from generators.streams.steps import (
    ARENA_BYTES,
    GRANULE,
    LARGEST,
    LEGACY,
    OTHERS,
    OWN,
    POOL_BYTES,
    SLOTS,
    Block,
    Step,
    extent,
)
from generators.streams.writing import Writer

_SIZES = (400, 512, 512, 1000, 1024, 1024, 1536, LARGEST)
_MOST_BLOCKS, _MOST_STREAMS = 4, 7


@dataclass
class Cache:
    """A caching pool. It gives the first granules that are free, so blocks split and merge."""

    start: int
    taken: set[int] = field(default_factory=set)
    deferred: list[tuple[Block, list[str]]] = field(default_factory=list)  # until these events

    def take(self, size: int) -> int | None:
        for start in range(self.start, self.start + POOL_BYTES - extent(size) + 1, GRANULE):
            if self.taken.isdisjoint(granules := range(start, start + size, GRANULE)):
                self.taken.update(granules)
                return start
        return None

    def give_back(self, block: Block) -> None:
        assert block.offset is not None
        self.taken -= set(range(block.offset, block.offset + block.size, GRANULE))


class Generator(Writer):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.carelessness = self.random.choice((0, 0, 0, 0.5, 0.8, 1, 1, 1))
        self.driver_share = self.random.choice((0, 0, 0.5, 1))  # of allocations
        self.cache, self.slots = Cache(0), 0
        self.blocks: list[Block] = []
        self.users: dict[Block, dict[str, None]] = {}  # the streams, in order

    def program(self) -> list[Step]:
        self.add("pool", value=self.chance(0.7))
        self.open_streams()
        self.moves(self.random.randint(20, 60), self.moves_on_the_device())
        for block in self.blocks:
            self.use(self.some_stream(), block, "download")
        self.let_all_go()
        self.add("sync all")
        for block in list(self.blocks):
            self.free(block, self.some_stream())
        for graph in self.oracle.graphs:
            self.add("destroy graph", name=graph)
        for stream in self.own_streams():
            self.add("destroy stream", stream)
        for event in [step.name for step in self.steps if step.kind == "event"]:
            self.add("destroy event", name=event)
        return self.steps

    def moves(self, count: int, weights: dict[Callable[[], object], float]) -> None:
        for move in self.random.choices(list(weights), list(weights.values()), k=count):
            move()

    def moves_anywhere(self) -> dict[Callable[[], object], float]:
        return {self.some_use: 6, self.some_free: 2, self.recycle: 4, self.some_wait: 1.5}

    def moves_on_the_device(self) -> dict[Callable[[], object], float]:
        return self.moves_anywhere() | {
            self.some_record: 1,
            self.some_hold: 1,
            self.some_letting_go: 1,
            self.some_poll: 1,
            self.some_host_wait: 1,
            self.replace_stream: 0.6,
            self.capture: 0.9,
            self.some_replay: 2,
        }

    @property
    def capturing(self) -> str:
        return self.oracle.now.graph

    def some_stream(self) -> str:
        return self.random.choice(self.streams)

    def own_streams(self) -> list[str]:
        return [stream for stream in self.streams if stream not in (LEGACY, OWN, OTHERS)]

    # Memory.

    def allocate(self, stream: str, size: int = 0) -> Block | None:
        size, offset = size or self.random.choice(_SIZES), None
        if self.chance(self.driver_share):
            self.meet_default_stream(stream)
        else:
            self.collect_deferred()
            if (offset := self.cache.take(size)) is None:
                return None
        block = Block(self.name("b"), size, offset, self.capturing)
        kind, stream = ("allocate", stream) if offset is None else ("declare", "")
        self.add(kind, stream, target=block)
        self.blocks.append(block)
        self.users[block] = {}
        return block

    def free(self, block: Block, stream: str) -> None:
        self.blocks.remove(block)
        if block.offset is None:
            if self.capturing or self.chance(0.3):
                self.order_access(block, stream, writes=True)
            self.order(self.oracle.allocations[block], stream)
            self.meet_default_stream(stream)
            self.add("free", stream, target=block)
            return
        self.add("release", target=block)
        if self.capturing or self.chance(0.75):
            self.cache.give_back(block)
        else:  # as after PyTorch's record_stream
            users = [user for user in self.users[block] if user in self.streams]
            self.cache.deferred.append((block, [self.record(u, self.new_event()) for u in users]))

    def collect_deferred(self) -> None:
        for block, events in list(self.cache.deferred):
            while events and self.host_waits(event=events[-1]):
                events.pop()
            if events:
                self.add("poll event", name=events[-1])
            else:
                self.cache.deferred.remove((block, events))
                self.cache.give_back(block)

    def prepare(self, stream: str, block: Block, writes: bool) -> None:
        self.order_access(block, stream, writes)
        if not self.chance(self.carelessness):
            self.order_reuse(block, stream)
        self.users[block][stream] = None

    def use(self, stream: str, block: Block, kind: str = "") -> None:
        others = [other for other in self.blocks if other is not block]
        kinds = ["stamp", "stamp", "fill", "upload"]
        if self.users[block]:
            kinds += ["download"] * 2 + ["mix", "mix", "copy", "unified copy"] * bool(others)
        kind = kind or self.random.choice(kinds)
        target, source, value = block, None, self.random.randrange(1, 1 << 15)
        if kind in ("mix", "copy", "unified copy"):
            target, source = self.random.sample([block, self.random.choice(others)], 2)
        if kind == "download":
            if self.slots == SLOTS:
                return
            self.prepare(stream, block, writes=False)
            waits = stream == LEGACY and not self.oracle.is_held(self.oracle.past(stream))
            self.add("blocking download" if waits else kind, stream, source=block, value=self.slots)
            self.slots += 1
            return
        self.prepare(stream, target, writes=True)
        if source:
            self.prepare(stream, source, writes=False)
        self.add(kind, stream, target=target, source=source, value=value)

    def some_use(self) -> None:
        stream = self.some_stream()
        if not self.blocks or (len(self.blocks) < _MOST_BLOCKS and self.chance(0.3)):
            self.allocate(stream)
        if self.blocks:
            self.use(stream, self.random.choice(self.blocks))

    def own_blocks(self) -> list[Block]:
        return [block for block in self.blocks if block.graph == self.capturing]

    def some_free(self) -> None:
        if blocks := self.own_blocks():
            self.free(self.random.choice(blocks), self.some_stream())

    def last_use(self, block: Block) -> None:
        stream = self.some_stream()
        if not self.capturing and self.chance(0.3):
            self.some_hold(stream)
        if not self.capturing and self.chance(0.15):
            self.capture(block, stream)
        else:
            self.use(stream, block)

    def recycle(self) -> None:
        """Frees a block that is in use, and uses the next one."""
        if not (blocks := self.own_blocks()):
            self.allocate(self.some_stream())
            return
        old, stream = self.random.choice(blocks), self.some_stream()
        if self.chance(0.7):
            self.last_use(old)
        self.free(old, stream)
        stream = stream if self.chance(0.7) else self.some_stream()
        new = self.allocate(stream, old.size if self.chance(0.5) else 0)
        if new and not self.capturing and self.chance(0.15):
            self.capture(new, stream)
        elif new and self.chance(0.85):
            self.use(stream, new)

    # Streams and events.

    def some_record(self) -> None:
        self.record(self.some_stream())

    def some_wait(self) -> None:
        """Outside a capture, the event may be old, or never have been recorded."""
        fresh = self.capturing or self.chance(0.4)
        event = self.record(self.some_stream()) if fresh else self.some_event()
        self.wait(self.some_stream(), event)

    def some_hold(self, stream: str = "") -> None:
        if len(self.oracle.holds) < 2:
            self.add("hold", stream or self.some_stream(), self.name("h"))

    def some_letting_go(self) -> None:
        if self.oracle.holds:
            self.add("let go", name=self.random.choice(list(self.oracle.holds)))

    def some_poll(self) -> None:
        if self.chance(0.5):
            self.add("poll event", name=self.some_event())
        else:
            self.add("poll stream", self.some_stream())

    def some_host_wait(self) -> None:
        if not self.oracle.holds and self.chance(0.4):
            self.add("sync all")
        elif self.chance(0.5):
            self.host_waits(stream=self.some_stream())
        else:
            self.host_waits(event=self.some_event())

    def replace_stream(self) -> None:
        """Its work goes on, and the next stream may get its handle."""
        if len(self.streams) == _MOST_STREAMS or self.chance(0.8):
            self.streams.remove(stream := self.random.choice(self.own_streams()))
            self.add("destroy stream", stream)
        self.new_stream()

    # Graphs.

    def capture(self, block: Block | None = None, replaying: str = "") -> None:
        """It has events and a pool of its own, and may use the blocks that are there already."""
        start = POOL_BYTES * (1 + len(self.oracle.graphs))
        if start == ARENA_BYTES:
            return
        outside = self.streams, self.events, self.cache, self.blocks
        able = [stream for stream in self.streams if stream not in (LEGACY, OTHERS)]
        self.streams = self.random.sample(able, self.random.randint(1, min(3, len(able))))
        self.events, self.cache = [], Cache(start)
        self.blocks = [each for each in self.blocks if each is block or self.chance(0.5)]
        graph, (origin, *forks) = self.name("g"), self.streams
        self.add("begin capture", origin, graph, value=self.random.randrange(3))
        self.streams = [origin]
        for fork in forks:
            self.moves(self.random.randint(0, 1), self.moves_anywhere())
            self.wait(fork, self.record(self.some_stream()))
            self.streams.append(fork)
        if block:
            self.use(self.some_stream(), block)
        self.moves(self.random.randint(2, 7), self.moves_anywhere())
        for own in self.own_blocks():
            self.free(own, self.some_stream())
        for fork in forks:
            self.wait(origin, self.record(fork))
        self.add("end capture", origin)
        self.add("instantiate", name=graph)
        self.streams, self.events, self.cache, self.blocks = outside
        if self.chance(0.85):
            self.replay(graph, replaying or self.some_stream())

    def some_replay(self) -> None:
        if self.oracle.graphs:
            self.replay(self.random.choice(list(self.oracle.graphs)), self.some_stream())

    def replay(self, graph: str, stream: str) -> None:
        oracle = self.oracle
        uses = [use for use in oracle.graphs[graph].uses if not use.block.graph]
        # To give a graph its memory, the driver may wait for other work.
        may_wait = any(block.graph == graph for block in oracle.allocations)
        if any(use.block not in self.blocks for use in uses) or (may_wait and oracle.holds):
            return
        for use in uses:
            self.prepare(stream, use.block, use.writes)
        self.add("replay", stream, graph)


def generate(seed: int) -> list[Step]:
    return Generator(seed).program()
