"""Constant ranges around one base address, which a single test can cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from cucatch.dialects import cucatch, editing, ptx
from cucatch.dialects.checks import Checked
from cucatch.dialects.traits import (
    Effect,
    arithmetic_of,
    bits_of,
    constant_of,
    effect_of,
    signed_value,
)

_FARTHEST = 1 << 24


def _base_and_offset(address: SSAValue) -> tuple[SSAValue, int]:
    offset = 0
    while (op := arithmetic_of(address)) is not None and op.kind == "add":
        inner, number = op.inputs[0], constant_of(op.inputs[1])
        if number is None or not isinstance(inner, SSAValue):
            break
        number = signed_value(number, bits_of(address))
        if abs(offset + number) > _FARTHEST:
            break
        address, offset = inner, offset + number
    return address, offset


@dataclass
class Span:
    base: SSAValue
    metadata: SSAValue
    span: cucatch.Span

    def widen(self, other: Span) -> bool:
        """Take in another span from the same base, if one test of alignment serves both."""
        mine, theirs = self.span, other.span
        if (self.base, self.metadata, mine.space) != (other.base, other.metadata, theirs.space):
            return False
        if (mine.aligned - theirs.aligned) % min(
            mine.align, theirs.align
        ) or mine.tagged != theirs.tagged:
            return False
        stricter = mine if mine.align >= theirs.align else theirs
        self.span = stricter._replace(
            start=min(mine.start, theirs.start), end=max(mine.end, theirs.end)
        )
        return True


def span_of(check: Checked) -> Span | None:
    access, bytes_touched = check.access, check.span
    if bytes_touched is None or effect_of(check.user) is Effect.CONVERGENT:
        return None
    base, shift = _base_and_offset(check.address)
    start, end = bytes_touched
    span = cucatch.Span(
        access.space,
        start + shift,
        end + shift,
        access.align,
        access.offset + shift,
        check.op.info.data.tagged,
    )
    return Span(base, check.metadata, span)


def first_pointer(op: Operation) -> Operation:
    """The first of the pointer ops that stand together before an instruction."""
    while isinstance(op.prev_op, cucatch.AccessOp):
        op = op.prev_op
    return op


def guard_before(anchor: Operation, spans: Sequence[Span]) -> SSAValue:
    """An `i1` that is true if all of the spans are in bounds."""
    guard: SSAValue | None = None
    for item in spans:
        test = editing.make(
            cucatch.InBoundsOp,
            [item.base, item.metadata],
            [ptx.INTEGERS[1]],
            {"info": cucatch.SpanAttr(item.span)},
        )
        passes: SSAValue = editing.insert_before(anchor, test).results[0]
        if guard is not None:
            both = editing.single(ptx.ArithOp, 1, "and.pred", (guard, passes))
            passes = editing.insert_before(anchor, both).results[0]
        guard = passes
    assert guard is not None
    return guard
