"""What reports say of streams, and of a node's place in its graph."""

from __future__ import annotations

from cucatch.run import journal
from cucatch.run.client import CUPY_POOL, TORCH_POOL
from cucatch.run.journal import HostAction, Memory, Placing

_DEFAULT_STREAMS = {1: "the default stream", 2: "a per-thread default stream"}
_PLACINGS = {
    Placing.WITHIN: "",
    Placing.FREED_BEFORE: "a graph was launched after this memory, which its {} was given, "
    "was freed",
    Placing.AFTER_FREE: "in the graph, this {} comes after the node that frees the memory",
    Placing.BESIDE_FREE: "no edge of the graph puts this {} before the node that frees the memory",
    Placing.BEFORE_ALLOCATION: "no edge of the graph puts this {} after the node that allocates it",
}
_REMEDIES = {
    TORCH_POOL: "call the freed tensor's record_stream() with {old} before it is dropped, or make "
    "{new} wait_stream() for that stream before the reuse",
    CUPY_POOL: "keep the freed array until that work has ended, or record an event in {old} and "
    "make {new} wait_event() for it before the reuse",
}
_EVENT = "record an event in {old} after the use, and make {new} wait for it before the reuse"


def stream_name(handle: int) -> str:
    return _DEFAULT_STREAMS.get(handle, f"stream {handle:#x}")


def placing_note(placing: Placing, action: HostAction) -> str:
    return _PLACINGS[placing].format("kernel" if action is HostAction.LAUNCH else "copy or fill")


def advice(race: journal.EarlyReuse, pool: str) -> str:
    """`pool` is what the freed block's pool calls its blocks."""
    remedy = _REMEDIES.get(pool, _EVENT)
    if race.old_block.memory in (Memory.ASYNC, Memory.GRAPH):
        remedy = f"free the memory in {{old}}, or {remedy}"
    old, new = stream_name(race.old_use.stream), stream_name(race.new_use.stream)
    if old == new:  # of two threads or two devices
        old, new = "the use's stream", "the reuse's stream"
    remedy = remedy.format(old=old, new=new)
    if race.is_captured:
        return f"nothing in the captured graph orders the use before the reuse: {remedy}"
    return f"nothing orders the use, which may still be under way, before the reuse: {remedy}"
