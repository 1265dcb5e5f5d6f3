"""Lowers `cucatch.narrow_metadata`, and hands a failed access's indices to the slow path."""

from __future__ import annotations

import ctypes

from xdsl.ir import SSAValue

from cucatch import abi
from cucatch.dialects import cucatch
from cucatch.lowering.frame import Metadata, Narrowing, TwinFrame
from cucatch.lowering.snippet import Item, Snippet

_WORD = ctypes.sizeof(ctypes.c_int64)


def narrow_metadata(op: cucatch.NarrowMetadataOp, wider: Metadata, frame: TwinFrame) -> Metadata:
    snippet = Snippet()
    size, inside = snippet.result(64), snippet.result(1)
    snippet.emit("mov.pred", inside, 1)
    for index, extent in op.dimensions:
        snippet.emit("setp.ge.and.s64", inside, index, 0, inside)
        snippet.emit("setp.lt.and.s64", inside, index, extent, inside)
    snippet.emit("selp.b64", size, wider.size, abi.OUTSIDE_SHAPE, inside)
    new_size, is_inside = snippet.insert_before(op)
    step = Narrowing(frame.module.arrays[op.info.data], op.dimensions, is_inside, wider.size)
    return wider._replace(size=new_size, narrowings=(step, *wider.narrowings))


def narrowed_size(snippet: Snippet, metadata: Metadata, size: Item) -> Item:
    """For a size that has been looked up again."""
    for step in metadata.narrowings:
        size = snippet.compute(64, "selp.b64", size, abi.OUTSIDE_SHAPE, step.is_inside)
    return size


def write_indexed(snippet: Snippet, metadata: Metadata, width: Item, frame: TwinFrame) -> str:
    """The local address of an `abi.Indexed`, of the innermost view that an index leaves, if any."""
    at = snippet.compute(32, "mov.u32", frame.indexed_area())
    snippet.emit("st.local.u32", snippet.at(at, abi.Indexed.width.offset), width)
    whole_size = metadata.narrowings[-1].wider_size
    snippet.emit("st.local.u64", snippet.at(at, abi.Indexed.size.offset), whole_size)
    _write_indices(snippet, at, metadata.narrowings[0], None)
    for step in reversed(metadata.narrowings) if len(metadata.narrowings) > 1 else ():
        _write_indices(snippet, at, step, step.is_inside)
    return at


def _write_indices(snippet: Snippet, at: str, step: Narrowing, unless: SSAValue | None) -> None:
    when = "" if unless is None else f"!{snippet.text(unless)}"

    def store(bits: int, offset: int, item: Item) -> None:
        place = snippet.at(at, abi.Indexed.indices.offset + offset)
        snippet.emit(f"st.local.u{bits}", place, item, when=when)

    store(32, abi.Indices.array.offset, step.array + 1)
    store(32, abi.Indices.rank.offset, len(step.dimensions))
    for position, (index, extent) in enumerate(step.dimensions[: abi.MOST_INDICES]):
        store(64, abi.Indices.index.offset + position * _WORD, index)
        store(64, abi.Indices.extent.offset + position * _WORD, extent)
