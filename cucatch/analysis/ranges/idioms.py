"""What compilers write in place of plainer arithmetic."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import OpResult, SSAValue

from cucatch.analysis.ranges.atoms import divisor_of, integer_range
from cucatch.dialects import ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    without_copies,
)

_NARROWING = re.compile(r"cvt\.([su])(8|16)\.[su](?:16|32|64)")


class Division(NamedTuple):
    """It holds where the number, read from so many bits, is not negative."""

    number: Input
    bits: int
    signed: bool
    divisor: int | None  # None if the quotient is always 0, as that of the sign bit is


class BySign(NamedTuple):
    """A value that is 0 unless a number is negative."""

    number: Input
    if_negative: Input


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


def by_sign(op: Arithmetic, bits: int) -> BySign | None:
    """`x >> 63`, `x >> 63 & y` and `x & 1 << 63`."""
    if op.kind == "shr":
        is_sign = constant_of(op.inputs[1]) == bits - 1 and not constant_division(op, bits)
        return BySign(op.inputs[0], -1 if op.signed else 1) if is_sign else None
    for mask, other in (op.inputs, op.inputs[::-1]) if bits > 1 else ():
        if (constant_of(mask) or 0) % (1 << bits) == 1 << bits - 1:
            return BySign(other, mask)
        if (number := _sign_of(mask, bits)) is not None:
            return BySign(number, other)
    return None


def below_power(value: Input, bits: int) -> tuple[Input, int] | None:
    """For `x & -n`, which is 0 just if x is below the power of two n: x and n."""
    op = _made_by(value, "and")
    limit = -((op and constant_of(op.inputs[1])) or 0) % (1 << bits)
    is_power = 0 < limit < 1 << bits - 1 and not limit & limit - 1
    return (op.inputs[0], limit) if op and is_power else None


def power_tested(value: Input) -> Input | None:
    """For `x & x - 1`, which is 0 if x is a power of two: x."""
    op = _made_by(value, "and")
    for number, other in (op.inputs, op.inputs[::-1]) if op else ():
        less = _made_by(other, "add")
        if less and constant_of(less.inputs[1]) == -1 and _is_same(less.inputs[0], number):
            return number
    return None


def operand_of(value: Input, *opcodes: str) -> SSAValue | None:
    """Of an instruction, such as `popc` or `abs`, that the dialect does not call arithmetic."""
    op = getattr(unwidened(value), "op", None)
    if not isinstance(op, ptx.InstructionOp) or len(op.operands) != 1:
        return None
    return op.operands[0] if ptx.template_of(op).opcode in opcodes else None


def narrowed(value: SSAValue) -> tuple[SSAValue, int, bool] | None:
    """For a `cvt` to a type that is narrower than its register: its source, bits and sign."""
    op = value.owner
    if not isinstance(op, ptx.InstructionOp) or len(op.operands) != 1:
        return None
    found = _NARROWING.fullmatch(ptx.template_of(op).opcode)
    return found and (op.operands[0], int(found[2]), found[1] == "s")


def unpacked(value: SSAValue) -> tuple[SSAValue, int] | None:
    """The pair of 16-bit numbers that this is one of, and which."""
    for text, first in (("{#0,#1}", 0), ("{#0,_}", 0), ("{_,#0}", 1)):
        if isinstance(value, OpResult) and (operands := _operands_if(value, f"mov.b32{text},%0")):
            return operands[0], first + value.index
    return None


def packed(value: Input) -> Sequence[SSAValue] | None:
    return _operands_if(value, "mov.b32#0,{%0,%1}")


def added_in_pairs(value: Input) -> Sequence[SSAValue] | None:
    return _operands_if(value, "add.s16x2#0,%0,%1") or _operands_if(value, "add.u16x2#0,%0,%1")


def _operands_if(value: Input, text: str) -> Sequence[SSAValue] | None:
    value = without_copies(value)
    return value.op.operands if isinstance(value, OpResult) and _text_of(value) == text else None


def _text_of(value: OpResult) -> str:
    is_instruction = isinstance(value.op, ptx.InstructionOp)
    return "".join(ptx.template_of(value.op).text.split()) if is_instruction else ""


def folded(op: Arithmetic, bits: int) -> Input | None:
    """For `x ^ x >> 31`, which is the larger of x and `-1 - x`: x."""
    for number, mask in (op.inputs, op.inputs[::-1]) if op.kind == "xor" else ():
        if (signed := _sign_of(mask, bits)) is not None and _is_same(signed, number):
            return number
    return None


def _sign_of(mask: Input, bits: int) -> Input | None:
    shift = _made_by(mask, "shr")
    is_sign = shift and shift.signed and constant_of(shift.inputs[1]) == bits - 1
    return shift.inputs[0] if shift and is_sign else None


def _is_same(first: Input, second: Input) -> bool:
    return without_copies(first) is without_copies(second)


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
    if (total := _made_by(value, "add")) and (op := _made_by(total.inputs[0], "mulhi")):
        # A signed multiplier with its top bit set is 2**bits too small, which adding x puts right.
        multiplier = (constant_of(op.inputs[1]) or 0) % (1 << bits)
        is_same = _is_same(op.inputs[0], total.inputs[1])
        is_put_right = op.signed and is_same and multiplier >> bits - 1
        return _Scaled(op.inputs[0], bits, True, multiplier, bits) if is_put_right else None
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
