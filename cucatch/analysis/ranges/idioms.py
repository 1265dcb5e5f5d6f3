"""What compilers write in place of plainer arithmetic."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from cucatch.analysis.ranges.atoms import divisor_of, integer_range
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    without_copies,
)


class Division(NamedTuple):
    """It holds where the number, read from so many bits, is not negative."""

    number: Input
    bits: int
    signed: bool
    divisor: int | None  # None if the quotient is always 0, as that of the sign bit is


class _Scaled(NamedTuple):
    """`number * multiplier >> shift`, with no bit lost above."""

    number: Input
    bits: int
    signed: bool
    multiplier: int
    shift: int


def constant_division(op: Arithmetic, bits: int) -> Division | None:
    """`x * m >> k` for `x / d`, where m is just above 2**k / d."""
    shift = constant_of(op.inputs[1]) if op.kind == "shr" else None
    if shift is None or not 0 <= shift < bits:
        return None
    scaled = _product(op.inputs[0]) or _high_half(op.inputs[0]) or _averaged(op.inputs[0])
    if scaled is None or (op.signed and not scaled.signed):
        return None
    most = integer_range(scaled.bits, signed=scaled.signed)[1]
    divisor = divisor_of(scaled.multiplier, 1 << scaled.shift + shift, most)
    if divisor is None:
        return None
    return Division(scaled.number, scaled.bits, scaled.signed, divisor if divisor <= most else None)


def _made_by(value: Input, kind: str) -> Arithmetic | None:
    op = arithmetic_of(without_copies(value))
    return op if op is not None and op.kind == kind else None


def _times_constant(op: Arithmetic, bits: int, shift: int) -> _Scaled | None:
    multiplier = (constant_of(op.inputs[1]) or 0) % (1 << bits)
    is_positive = 1 < multiplier <= integer_range(bits, signed=op.signed)[1]
    return _Scaled(op.inputs[0], bits, op.signed, multiplier, shift) if is_positive else None


def _product(value: Input) -> _Scaled | None:
    op = _made_by(value, "mul")
    return _times_constant(op, op.source_bits, 0) if op and op.source_bits else None


def _high_half(value: Input) -> _Scaled | None:
    if isinstance(value, int):
        return None
    bits = bits_of(value)
    if (op := _made_by(value, "mulhi")) is not None:
        return _times_constant(op, bits, bits)
    narrowing = _made_by(value, "convert")
    is_halved = narrowing is not None and narrowing.source_bits == 2 * bits
    op = _made_by(narrowing.inputs[0], "shr") if narrowing and is_halved else None
    product = _product(op.inputs[0]) if op and constant_of(op.inputs[1]) == bits else None
    return product._replace(shift=bits) if product and product.bits == bits else None


def _averaged(value: Input) -> _Scaled | None:
    """`(x - h >> 1) + h`, where h is a high half, stands in for a multiplier with one more bit."""
    total = _made_by(value, "add")
    half = total and _made_by(total.inputs[0], "shr")
    rest = half and _made_by(half.inputs[0], "sub")
    high = total and _high_half(total.inputs[1])
    if not (total and half and rest and high) or high.signed or half.signed:
        return None
    expected = (high.number, total.inputs[1], 1)
    found = (*rest.inputs, half.inputs[1])
    if list(map(without_copies, found)) != list(map(without_copies, expected)):
        return None
    return high._replace(multiplier=high.multiplier + (1 << high.bits), shift=high.shift + 1)


def ored(value: Input, depth: int = 3) -> list[Input]:
    """Several signs are tested at once, as that of `x | y`."""
    op = arithmetic_of(without_copies(value)) if depth else None
    if op is None or op.kind != "or":
        return [value]
    return [part for item in op.inputs for part in ored(item, depth - 1)]


def unwidened(value: Input) -> Input:
    """Through copies, and through widening a value only to truncate it again."""
    value = without_copies(value)
    outer = arithmetic_of(value)
    inner = arithmetic_of(outer.inputs[0]) if outer and outer.kind == "convert" else None
    if outer and inner and inner.kind == "convert" and isinstance(value, SSAValue):
        source = without_copies(inner.inputs[0])
        is_whole = outer.source_bits >= inner.source_bits == bits_of(value)
        if is_whole and isinstance(source, SSAValue) and bits_of(source) == bits_of(value):
            return source
    return value
