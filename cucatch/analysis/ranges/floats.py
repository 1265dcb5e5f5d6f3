"""Indices that are scaled as floats and converted back, as in resizing an image."""

from __future__ import annotations

import re
import struct
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

from xdsl.ir import SSAValue

from cucatch.dialects import ptx
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import without_copies

SCALE = 1 << 30
_TO_INTEGER = re.compile(r"cvt\.r[zm]i(\.ftz)?\.s(32|64)\.f32")
_FROM_INTEGER = re.compile(r"cvt\.rn\.f32\.s(32|64)")
_ARITHMETIC = re.compile(r"(add|mul|fma|max)(\.rn)?(\.ftz)?\.f32")
_ROUNDING = Fraction(1, 1 << 23)  # of one operation, relative to its result
_FLUSHED = Fraction(1, 1 << 100)
_LARGEST = 1 << 20
_MOST_DEPTH = 8


class Scaled(NamedTuple):
    """From `least` to `(slope * source + offset) / SCALE`, if the source is not negative."""

    source: SSAValue
    bits: int
    least: int
    slope: int
    offset: int


class _Line(NamedTuple):
    """A float from `least` to `slope * source + offset`. The slope is not negative."""

    source: SSAValue
    bits: int
    least: Fraction
    slope: Fraction
    offset: Fraction


def scaled(value: SSAValue) -> Scaled | None:
    op = value.owner
    if not isinstance(op, ptx.InstOp) or not _TO_INTEGER.fullmatch(ptx.template_of(op).opcode):
        return None
    opcode, inputs = _parts(value)
    if not inputs or (line := _line(inputs[0], 0)) is None:
        return None
    # Toward zero, a number just below it becomes 0, which is more.
    least = (ceil if ".rzi" in opcode and line.least < 0 else floor)(line.least)
    offset = max(line.offset, Fraction(0))
    return Scaled(line.source, line.bits, least, ceil(line.slope * SCALE), ceil(offset * SCALE))


def _parts(value: SSAValue) -> tuple[str, list[SSAValue | Fraction | None]]:
    """An instruction's opcode and inputs. Those that are small constants come as numbers."""
    op = getattr(without_copies(value), "op", None)
    if not isinstance(op, ptx.InstructionOp) or (template := ptx.template_of(op)).guard is not None:
        return "", []
    inputs: list[SSAValue | Fraction | None] = []
    for field in template.fields[1:]:
        index = operand_index(field)
        inputs.append(_literal(field) if index is None else _held(op.operands[index]))
    return template.opcode, inputs


def _held(value: SSAValue) -> SSAValue | Fraction | None:
    op = getattr(without_copies(value), "op", None)
    if isinstance(op, ptx.InstructionOp) and not op.operands:
        template = ptx.template_of(op)
        if template.opcode in ("mov.f32", "mov.b32") and template.fields[0] == "#0":
            return _literal(template.fields[1])
    return value


def _literal(field: str) -> Fraction | None:
    if not re.fullmatch(r"0[fF][0-9a-fA-F]{8}", field):
        return None
    [number] = struct.unpack(">f", bytes.fromhex(field[2:]))
    return Fraction(number) if abs(number) <= _LARGEST else None


def _line(value: SSAValue | Fraction | None, depth: int) -> _Line | None:
    if not isinstance(value, SSAValue) or depth > _MOST_DEPTH:
        return None
    opcode, inputs = _parts(value)
    if (found := _FROM_INTEGER.fullmatch(opcode)) and isinstance(inputs[0], SSAValue):
        return _rounded(_Line(inputs[0], int(found[1]), Fraction(0), Fraction(1), Fraction(0)))
    if opcode in ("selp.f32", "selp.b32"):  # of a clamp, at least one side of which is followed
        name, inputs = "either", inputs[:2]
    elif found := _ARITHMETIC.fullmatch(opcode):
        name = found[1]
    else:
        return None
    line, numbers = _line(inputs[0], depth + 1), [n for n in inputs[1:] if isinstance(n, Fraction)]
    if line is None or len(numbers) != len(inputs) - 1:
        return None
    if name in ("either", "max"):
        least = (max if name == "max" else min)(line.least, *numbers)
        return _rounded(line._replace(least=least, offset=max(line.offset, *numbers)))
    times, plus = {"add": [Fraction(1), *numbers], "mul": [*numbers, Fraction(0)]}.get(
        name, numbers
    )
    if times < Fraction(1, _LARGEST):
        return None
    least, slope, offset = line.least * times + plus, line.slope * times, line.offset * times + plus
    line = line._replace(least=least, slope=slope, offset=offset)
    return _rounded(line) if max(abs(least), slope, abs(offset)) <= _LARGEST else None


def _rounded(line: _Line) -> _Line:
    """Rounding keeps the order of numbers, so each end moves by no more than its own error."""
    return line._replace(
        least=line.least - abs(line.least) * _ROUNDING - _FLUSHED * (line.least > 0),
        slope=line.slope * (1 + _ROUNDING),
        offset=line.offset + abs(line.offset) * _ROUNDING + _FLUSHED,
    )
