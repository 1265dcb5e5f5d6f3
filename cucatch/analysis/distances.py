"""Finds the `b - a` that an offset is made from, since adding it to `a` leads into `b`."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from xdsl.ir import SSAValue

from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    without_copies,
)

_MOST_INDEX_TERMS = 12


class Distance(NamedTuple):
    value: SSAValue  # in bytes
    optional: bool  # a flag or a mask may turn it to zero


def shifted_down_and_up(op: Arithmetic) -> Input | None:
    """The x of `x >> n << n`, which is how a pointer difference becomes an offset again."""
    inner = arithmetic_of(without_copies(op.inputs[0])) if op.kind == "shl" else None
    if inner is not None and inner.kind == "shr" and inner.inputs[1] == op.inputs[1]:
        return inner.inputs[0]
    return None


def distance_in(op: Arithmetic) -> Distance | None:
    """The d of `(d / size + i) * size`, or of `flag * d`, `mask & d` or `flag ? d : 0`."""
    for item in _gated(op):
        inner = arithmetic_of(item)
        if inner and inner.kind == "sub" and isinstance(item, SSAValue) and bits_of(item) == 64:
            return Distance(item, optional=True)
    size = _scale(op, "shl", ("mul", "mad"))
    if size is None or shifted_down_and_up(op) is not None:
        return None
    terms = [(op.inputs[0], False)]
    for term, optional in islice(terms, _MOST_INDEX_TERMS):  # grows as the loop runs
        if (inner := arithmetic_of(term)) is None:
            continue
        if inner.kind in ("copy", "convert", "add", "sub"):
            terms += [(item, optional) for item in inner.inputs[: 1 + (inner.kind == "add")]]
        elif _scale(inner, "shr", ("div",)) == size and isinstance(inner.inputs[0], SSAValue):
            return Distance(inner.inputs[0], optional)
        else:
            terms += [(item, True) for item in _gated(inner)]
    return None


def _gated(op: Arithmetic) -> tuple[Input, ...]:
    """The inputs that an op may pass on unchanged, or leave out."""
    pair = op.inputs[:2]
    if op.kind in ("and", "mul", "mad"):
        return pair if all(constant_of(item) is None for item in pair) else ()
    return pair if op.kind == "select" else ()


def _scale(op: Arithmetic, shift: str, by_constant: tuple[str, ...]) -> int | None:
    """The constant that an op multiplies or divides by."""
    number = constant_of(op.inputs[1]) if op.kind == shift or op.kind in by_constant else None
    return 1 << (number & 63) if number is not None and op.kind == shift else number
