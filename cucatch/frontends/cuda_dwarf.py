"""Reads the DWARF sections that `-G` leaves in PTX into a tree of entries."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

_SECTION = r"\.section\s+\.debug_{}\s*\{{([^}}]*)\}}"
_DATA = re.compile(r"\.b(8|16|32|64)[ \t]+([^\n/]*)")
_FIXED_BYTES = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x17: 4, 0x19: 0}
_REFERENCE_BYTES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}
_BLOCK_LENGTH_BYTES = {0x0A: 1, 0x03: 2, 0x04: 4}
_STRING, _LEB128, _LONG_BLOCKS = 0x08, (0x0D, 0x0F), (0x09, 0x18)
_UNIT_HEADER_BYTES = 11


class Tag(IntEnum):
    ARRAY = 0x01
    CLASS = 0x02
    ENUMERATION = 0x04
    PARAMETER = 0x05
    MEMBER = 0x0D
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCT = 0x13
    TYPEDEF = 0x16
    UNION = 0x17
    INHERITANCE = 0x1C
    SUBRANGE = 0x21
    BASE = 0x24
    CONST = 0x26
    FUNCTION = 0x2E
    VOLATILE = 0x35
    RESTRICT = 0x37


class Key(IntEnum):
    NAME = 0x03
    BYTE_SIZE = 0x0B
    BIT_SIZE = 0x0D
    UPPER_BOUND = 0x2F
    COUNT = 0x37
    MEMBER_LOCATION = 0x38
    DECLARATION = 0x3C
    ENCODING = 0x3E
    TYPE = 0x49
    LINKAGE_NAME = 0x6E
    MIPS_LINKAGE_NAME = 0x2007


@dataclass(eq=False)
class Entry:
    """A value is a number, a string or bytes. A reference is the offset of another entry."""

    tag: int
    values: dict[int, Any]
    children: list[Entry] = field(default_factory=list)


class Cursor:
    def __init__(self, data: bytes, offset: int = 0) -> None:
        self.data = data
        self.offset = offset

    def take(self, size: int) -> bytes:
        self.offset += size
        return self.data[self.offset - size : self.offset]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def leb128(self) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.offset]
            self.offset += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value


def read_entries(ptx: str) -> dict[int, Entry]:
    """The entries of the first unit, by offset. Raises `ValueError` or `LookupError`."""
    info = Cursor(_section(ptx, "info"))
    if not info.data:
        return {}
    end, version = 4 + info.fixed(4), info.fixed(2)
    if not 2 <= version <= 4:
        raise ValueError(f"DWARF version {version}")
    info.offset = _UNIT_HEADER_BYTES
    abbreviations = _abbreviations(Cursor(_section(ptx, "abbrev")))
    entries, parents = {}, [Entry(0, {})]
    while info.offset < end:
        offset = info.offset
        if code := info.leb128():
            tag, has_children, layout = abbreviations[code]
            entry = entries[offset] = Entry(tag, {key: _value(info, form) for key, form in layout})
            parents[-1].children.append(entry)
            if has_children:
                parents.append(entry)
        else:
            parents.pop()
    return entries


def _section(ptx: str, name: str) -> bytes:
    """Labels, whose values only the assembler knows, read as 0."""
    data = bytearray()
    for body in re.findall(_SECTION.format(name), ptx):
        for bits, items in _DATA.findall(body):
            size = int(bits) // 8
            for item in map(str.strip, items.split(",")):
                value = int(item, 0) if item[0] in "-0123456789" else 0
                data += (value % (1 << 8 * size)).to_bytes(size, "little")
    return bytes(data)


def _abbreviations(table: Cursor) -> dict[int, tuple[int, int, list[tuple[int, int]]]]:
    found = {}
    while table.offset < len(table.data) and (code := table.leb128()):
        tag, has_children = table.leb128(), table.fixed(1)
        layout = list(iter(lambda: (table.leb128(), table.leb128()), (0, 0)))
        found[code] = (tag, has_children, layout)
    return found


def _value(info: Cursor, form: int) -> int | str | bytes:
    if form == _STRING:
        text = info.take(info.data.index(0, info.offset) + 1 - info.offset)
        return text[:-1].decode(errors="replace")
    if form in _FIXED_BYTES:
        return info.fixed(_FIXED_BYTES[form])
    if form in _REFERENCE_BYTES:
        return info.fixed(_REFERENCE_BYTES[form])
    if form in _LEB128:
        return info.leb128()
    if form in _LONG_BLOCKS:
        return info.take(info.leb128())
    return info.take(info.fixed(_BLOCK_LENGTH_BYTES[form]))
