"""Operands that stand for arithmetic, which only people write: `table[i+1]` and `r+4`.

Each becomes a plain operand, computed by instructions that go before its own.
"""

from __future__ import annotations

import re

from cucatch.frontends.ptx.reader_constants import (
    NAME,
    MalformedError,
    quoted,
    read_integer,
    split_list,
)
from cucatch.frontends.ptx.reader_declarations import TYPE_BITS
from cucatch.frontends.ptx.reader_scopes import Scope
from cucatch.frontends.ptx.syntax import Address, Immediate, Operand, Register, Symbol

_ELEMENT = re.compile(rf"({NAME})\s*+(\[[^][]*+\])")
_SUM = re.compile(rf"({NAME})\s*+(\+.*)", re.DOTALL)
_LANES = re.compile(r"\.v([248])\b")

Step = tuple[str, tuple[Operand, ...]]


def expand(opcode: str, text: str, scope: Scope) -> list[Step]:
    """The instructions that do what one with these operands does."""
    steps: list[Step] = []
    operands: list[Operand] = []
    for part in split_list(text):
        if element := _ELEMENT.fullmatch(part):
            operands.append(_element(opcode, element, scope, steps))
        elif operands and (total := _sum(part, scope, steps)):
            operands.append(total)
        else:
            operands.append(scope.operand(part))
    return [*steps, (opcode, tuple(operands))]


def _number(value: int) -> Immediate:
    return Immediate(str(value), value)


def _sum(text: str, scope: Scope, steps: list[Step]) -> Register | None:
    match = _SUM.fullmatch(text)
    register = scope.operand(match[1]) if match else None
    if not match or not isinstance(register, Register) or not 16 <= register.bits <= 64:
        return None
    total = scope.temporary(register.bits)
    steps.append((f"add.s{total.bits}", (total, register, _number(read_integer(match[2])))))
    return total


def _element(opcode: str, match: re.Match[str], scope: Scope, steps: list[Step]) -> Operand:
    variable, index = scope.variable(match[1]), scope.operand(match[2])
    refusal = MalformedError(f"cannot read the array element {quoted(match[0])}")
    if variable is None or not isinstance(index, Address):
        raise refusal
    lanes = _LANES.search(variable.prefix)
    size = TYPE_BITS[variable.type] // 8 * (int(lanes[1]) if lanes else 1)
    symbol, offset = Symbol(variable.name), index.offset * size
    wants_address = opcode.startswith(("mov", "cvta"))
    if index.base is None:
        return symbol._replace(offset=offset) if wants_address else Address(symbol, offset)
    if wants_address or not isinstance(index.base, Register) or index.base.bits not in (32, 64):
        raise refusal
    address = scope.temporary(64)
    start = "mov.u64" if f".{variable.space}" in opcode else f"cvta.{variable.space}.u64"
    advance = "mad.wide.s32" if index.base.bits == 32 else "mad.lo.s64"
    steps += [(start, (address, symbol)), (advance, (address, index.base, _number(size), address))]
    return Address(address, offset)
