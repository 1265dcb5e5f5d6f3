"""A program's steps, and each as a line of Python. A line's number names its step in reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

GRANULE = 512  # pools round sizes up to this
LARGEST = 2048
POOL_BYTES = 8192  # of the program's caching pool, and of each capture's private one
ARENA_BYTES = 8 * POOL_BYTES
SLOTS = 128  # of pinned memory, each for one download

# The default streams. The last is the per-thread one of a second thread.
LEGACY, OWN, OTHERS = "legacy", "per_thread", "other_threads"

KERNELS = """
extern "C" __global__ void stamp(int *out, long long count, long long value) {
    if (threadIdx.x < count) out[threadIdx.x] = value + threadIdx.x;
}
extern "C" __global__ void mix(int *out, const int *in, long long count) {
    if (threadIdx.x < count) out[threadIdx.x] = (3 * in[threadIdx.x] + 1) & 0xffff;
}
"""


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    size: int
    offset: int | None = None  # in the arena. Without one, the driver's pool gives the address
    graph: str = ""  # the capture that it was allocated in


class Step(NamedTuple):
    kind: str
    stream: str = ""
    name: str = ""  # of its event, hold or graph
    target: Block | None = None
    source: Block | None = None
    value: int = 0
    spelling: bool = False  # a default stream is 0, through the entry point that makes it so

    @property
    def blocks(self) -> list[Block]:
        return [block for block in (self.target, self.source) if block]

    @property
    def size(self) -> int:
        """The bytes that it touches, at the start of each block."""
        return min((block.size for block in self.blocks), default=0)


USES = {
    "stamp": "{cu}.launch(stamp, {words}, {target}, {words}, {value}, stream={stream})",
    "mix": "{cu}.launch(mix, {words}, {target}, {source}, {words}, stream={stream})",
    "fill": "{cu}.MemsetD32Async({target}, {value}, {words}, {stream})",
    "copy": "{cu}.MemcpyDtoDAsync_v2({target}, {source}, {size}, {stream})",
    "unified copy": "{cu}.MemcpyAsync({target}, {source}, {size}, {stream})",
    "upload": "{cu}.MemcpyHtoDAsync_v2({target}, counting, {size}, {stream})",
    "download": "{cu}.MemcpyDtoHAsync_v2(slot({value}), {source}, {size}, {stream})",
    "blocking download": "{cu}.MemcpyDtoH_v2(slot({value}), {source}, {size})",
}
_LINES = {
    **USES,
    "pool": "pool = client.register_pool('cached block') if {value} else client.USER_POOL",
    "stream": "{stream} = cu.stream(blocking={value})",
    "destroy stream": "cu.StreamDestroy_v2({stream})",
    "event": "{name} = cu.event({value})",
    "destroy event": "cu.EventDestroy_v2({name})",
    "record": "{cu}.EventRecord({name}, {stream})",
    "record with flags": "{cu}.EventRecordWithFlags({name}, {stream}, 0)",
    "wait": "{cu}.StreamWaitEvent({stream}, {name}, 0)",
    "sync event": "cu.EventSynchronize({name})",
    "spin on event": "until(lambda: cu.status('EventQuery', {name}))",
    "poll event": "polls[{line}] = cu.status('EventQuery', {name})",
    "sync stream": "{cu}.StreamSynchronize({stream})",
    "spin on stream": "until(lambda: {cu}.status('StreamQuery', {stream}))",
    "poll stream": "polls[{line}] = {cu}.status('StreamQuery', {stream})",
    "sync all": "cu.CtxSynchronize()",
    "hold": "{name} = hold({handle})",
    "let go": "{name}.close()",
    "declare": "client.declare_allocation({target} := arena + {offset}, {size}, {extent}, pool)",
    "release": "client.release_allocation({target}, pool)",
    "allocate": "{target} = {cu}.get('MemAllocAsync', {size}, {stream})",
    "free": "{cu}.MemFreeAsync({target}, {stream})",
    "begin capture": "{cu}.StreamBeginCapture_v2({stream}, {value})",
    "end capture": "{cu}.StreamEndCapture({stream}, byref(graph))",
    "instantiate": "{name} = cu.instantiate(graph); cu.GraphDestroy(graph)",
    "replay": "{cu}.GraphLaunch({name}, {stream})",
    "destroy graph": "cu.GraphExecDestroy({name})",
}


def extent(size: int) -> int:
    return size + -size % GRANULE


def _line(number: int, step: Step) -> str:
    handle = {LEGACY: 1, OWN: 2, OTHERS: 2}.get(step.stream, step.stream)
    implied = step.spelling and step.stream in (LEGACY, OWN, OTHERS)
    text = _LINES[step.kind].format(
        cu="ptsz" if implied and step.stream != LEGACY else "cu",
        stream=0 if implied else handle,
        handle=handle,
        name=step.name,
        target=step.target and step.target.name,
        source=step.source and step.source.name,
        offset=step.target and step.target.offset,
        size=step.size,
        words=step.size // 4,
        extent=extent(step.size),
        value=step.value,
        line=number,
    )
    if step.stream != OTHERS:
        return text
    result, assigns, call = text.rpartition(" = ")
    return f"{result}{assigns}elsewhere(lambda: {call})"


def source(steps: Sequence[Step]) -> str:
    """`player.py` gives it the names that it starts with."""
    return "".join(f"{_line(number, step)}\n" for number, step in enumerate(steps, 1))
