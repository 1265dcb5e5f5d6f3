"""A one-instruction test for `p[i]` in a loop: whether i is below a limit worked out before it.

It is cautious, since it fails for a negative index. So it serves as a guard, or as a short cut
before the exact test.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.grid_loops import grid_loops
from cucatch.dialects import cucatch, editing
from cucatch.dialects.traits import Input, arithmetic_of, bits_of, constant_of
from cucatch.lowering import bounds
from cucatch.lowering.frame import Metadata
from cucatch.lowering.snippet import Snippet

_MOST_INDEX = (1 << 31) - 1


class IndexTest(NamedTuple):
    """Passes if `index < limit`, unsigned."""

    index_value: SSAValue
    limit: SSAValue


class _Indexed(NamedTuple):
    pointer: SSAValue
    index_value: SSAValue
    shift: int


class IndexTests:
    def __init__(self, cfg: Cfg) -> None:
        self._cfg = cfg
        self._limits: dict[tuple[object, ...], SSAValue] = {}

    @cached_property
    def _too_short(self) -> set[Loop]:
        """They would not pay for a limit."""
        return grid_loops(self._cfg)

    def find(
        self, op: cucatch.AccessOp | cucatch.InBoundsOp, span: cucatch.Span, metadata: Metadata
    ) -> IndexTest | None:
        if span.space not in bounds.WIDE_SPACES or span.start < 0 or span.end <= span.start:
            return None
        loop = self._cfg.loop_of.get(editing.block_of(op))
        indexed = _indexed(op.address) if loop else None
        if loop is None or indexed is None or span.align > 1 << indexed.shift:
            return None
        homes = [editing.block_of(value) for value in (indexed.pointer, op.metadata)]
        if any(home in loop.blocks for home in homes) or loop in self._too_short:
            return None
        key = (indexed.pointer, indexed.shift, op.metadata, span)
        if key not in self._limits:  # as early as can be, so that all loops share it
            anchor = editing.terminator(max(homes, key=self._cfg.number.__getitem__))
            self._limits[key] = _limit(anchor, indexed, span, metadata)
        return IndexTest(indexed.index_value, self._limits[key])


def _limit(
    anchor: Operation, indexed: _Indexed, span: cucatch.Span, metadata: Metadata
) -> SSAValue:
    """How many elements from the pointer are in bounds; 0 if not even the first is."""
    snippet = Snippet()
    first = snippet.temporary(1)
    bounds.test_span(snippet, first, span, indexed.pointer, metadata, span.end - span.start)
    end = bounds.offset_in(snippet, span._replace(start=span.end), indexed.pointer, metadata)
    others = snippet.compute(64, "sub.s64", metadata.size, end)
    if indexed.shift:
        others = snippet.compute(64, "shr.u64", others, indexed.shift)
    last = snippet.compute(32, "cvt.u32.u64", snippet.compute(64, "min.u64", others, _MOST_INDEX))
    snippet.emit("selp.b32", snippet.result(32), snippet.compute(32, "add.u32", last, 1), 0, first)
    return snippet.insert_before(anchor)[0]


def _indexed(address: SSAValue) -> _Indexed | None:
    op = arithmetic_of(address) if bits_of(address) == 64 else None
    if op is None or op.kind not in ("add", "mad"):
        return None
    options = [(op.inputs[-1], address)] if op.kind == "mad" else [op.inputs, op.inputs[::-1]]
    for pointer, offset in options:
        scaled = _scaled(offset, is_product=op.kind == "mad")
        while (inner := arithmetic_of(pointer)) and (inner.kind, inner.detail) == (
            "from_generic",
            "global",
        ):
            pointer = inner.inputs[0]
        if scaled is not None and isinstance(pointer, SSAValue):
            return _Indexed(pointer, *scaled)
    return None


def _scaled(offset: Input, *, is_product: bool) -> tuple[SSAValue, int] | None:
    """The 32-bit index and the shift of `(long)index << shift`."""
    op, shift = arithmetic_of(offset), 0
    if op is not None and op.kind == "shl" and (amount := constant_of(op.inputs[1])) is not None:
        op, shift = arithmetic_of(op.inputs[0]), amount
    if op is None or op.source_bits != 32:
        return None
    if op.kind == ("mad" if is_product else "mul"):
        scale = constant_of(op.inputs[1]) or 0
        if not 0 < scale <= 1 << 16 or scale & (scale - 1):
            return None
        shift += scale.bit_length() - 1
    elif op.kind != "convert":
        return None
    index = op.inputs[0]
    if isinstance(index, SSAValue) and bits_of(index) == 32 and 0 <= shift <= 16:
        return index, shift
    return None
