"""Whether ptxas fused products into sums, read from the machine code where no record says so.

A fused pair is one multiply-add, which the line table gives the sum's line of PTX. If a module has
one, ptxas was allowed to fuse. If it has none, a twin that fuses nothing rounds as it does,
whatever the options were.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping, Sequence

from cucatch import gaps
from cucatch.free_sums import FREE_SUM
from cucatch.toolchain.code import NoPtxError
from cucatch.toolchain.cubin import Cubin
from cucatch.toolchain.line_tables import Place, Rows

_OPCODE = re.compile(r"(?:^|[;:{}])\s*(?:@\S+\s+)?([a-z]\w*)")
_NO_MULTIPLY_ADD_OF_THEIR_OWN = {"add", "sub", "mul", "neg", "mov"}

# Machine code from sm_70 to sm_90. For later targets, the options are always recorded.
_KNOWN_TARGETS = range(70, 100)
_INSTRUCTION = struct.Struct("<HxBIB7x")  # opcode, first factor, literal or register, last register
_OPERATION, _OPERAND_FORM, _LITERAL_FACTOR = 0x1FF, 0xE00, 0x800
_MULTIPLY_ADDS = {0x23, 0x2B, 0x31, 0x35}  # FFMA, DFMA, HFMA2 and HFMA2.MMA
_ZERO_REGISTER = 0xFF
_HALF_ONES, _BFLOAT_ONES = 0x3C003C00, 0x3F803F80


def fused_modules(
    cubin: Cubin, table: Mapping[str, Rows], texts: Mapping[str, Sequence[str]], unnamed: str
) -> set[str]:
    """The modules with a fused sum. Raises `NoPtxError` if one may or may not have any.

    `texts` has each module's lines, by its file in `table`. A row without a file means `unnamed`.
    """
    sums = {
        (module, number): line
        for module, lines in texts.items()
        for number, line in enumerate(lines, 1)
        if FREE_SUM.search(line)
    }
    is_known = int(re.sub(r"\D", "", cubin.target)) in _KNOWN_TARGETS
    fused: set[str] = set()
    in_doubt = set() if is_known else {module for module, _ in sums}
    for place, factor, adds_zero in _multiply_adds(cubin, table) if is_known and sums else ():
        line = sums.get((module := place.file or unnamed, place.line))
        # With halves, a plain sum may be written as 1 * a + b, and a plain product as a * b + 0.
        if line and factor != (_BFLOAT_ONES if ".bf16" in line else _HALF_ONES):
            opcodes = set(_OPCODE.findall(line))
            if not (adds_zero and "mul" in opcodes):
                (fused if opcodes <= _NO_MULTIPLY_ADD_OF_THEIR_OWN else in_doubt).add(module)
    if in_doubt - fused:
        raise NoPtxError(gaps.UNKNOWN_FUSION)
    return fused


def _multiply_adds(
    cubin: Cubin, table: Mapping[str, Rows]
) -> Iterator[tuple[Place, int | None, bool]]:
    """Each with its literal factor if any, and whether it adds zero. Zero times x + y is a move."""
    for name, rows in table.items():
        code = cubin.elf.content(cubin.elf.named(name))
        for address in range(0, len(code) - _INSTRUCTION.size + 1, _INSTRUCTION.size):
            opcode, first, literal, last = _INSTRUCTION.unpack_from(code, address)
            if opcode & _OPERATION not in _MULTIPLY_ADDS or first == _ZERO_REGISTER:
                continue
            if place := rows.at(address):
                factor = literal if opcode & _OPERAND_FORM == _LITERAL_FACTOR else None
                yield place, factor, last == _ZERO_REGISTER
