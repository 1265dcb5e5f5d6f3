"""The sections and symbols of an ELF file that may be damaged.

pyelftools decodes the records. Its `ELFFile` is not used, as that trusts sizes and links, and takes
five times as long to import.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cucatch import gaps
from cucatch.toolchain.code import NoPtxError

MAGIC = b"\x7fELF"
_IDENTITY = MAGIC + b"\x02\x01"  # 64 bits, little-endian
_MOST_RECORDS = 1 << 19
_LONGEST_NAME = 1 << 18
_EXTENDED_INDEX = 0xFFFF
_SPECIAL_SECTIONS = {"SHN_UNDEF": 0, "SHN_ABS": 0, "SHN_COMMON": 0, "SHN_XINDEX": _EXTENDED_INDEX}


class DamagedError(NoPtxError):
    def __init__(self, what: str = "cubin") -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return gaps.DAMAGED.format(self.args[0])


@dataclass(frozen=True)
class Section:
    index: int
    name: str
    header: Any


@functools.cache
def _layouts() -> Any:
    from elftools.elf.structs import ELFStructs

    layouts = ELFStructs(little_endian=True, elfclass=64)
    layouts.create_basic_structs()
    layouts.create_advanced_structs()
    return layouts


class Elf:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(_IDENTITY):
            raise DamagedError
        self.data = data
        self.header = _parse("Elf_Ehdr", data, 0)
        self._sections: dict[int, Section] = {}
        self._strings: dict[int, str] = {}
        self._room_for_strings = 8 * len(data)  # they may overlap
        # The first section holds whichever of these two does not fit in the header.
        self._count = self.header.e_shnum or self._section_header(0).sh_size
        names = self.header.e_shstrndx
        self._names = self._section_header(
            self._section_header(0).sh_link if names == _EXTENDED_INDEX else names
        )
        if self._count > _MOST_RECORDS or self.size() > len(data):
            raise DamagedError

    def size(self) -> int:
        """Without padding: NVIDIA's tools write the tables of headers last."""
        header = self.header
        sections = header.e_shoff + self._count * header.e_shentsize
        return int(max(sections, header.e_phoff + header.e_phnum * header.e_phentsize))

    def section(self, index: int) -> Section:
        if index >= self._count:
            raise DamagedError
        if index not in self._sections:
            header = self._section_header(index)
            self._sections[index] = Section(index, self.string(self._names, header.sh_name), header)
        return self._sections[index]

    def sections(self, prefix: str) -> Iterator[Section]:
        """Those whose names start so. A library's cubin has thousands, so they are read lazily."""
        start = self._names.sh_offset
        if self.data.find(prefix.encode(), start, start + self._names.sh_size) >= 0:
            every = map(self.section, range(self._count))
            yield from (section for section in every if section.name.startswith(prefix))

    def named(self, name: str) -> Section | None:
        return next((section for section in self.sections(name) if section.name == name), None)

    def content(self, section: Section | None) -> bytes:
        if section is None:
            return b""
        start, size = section.header.sh_offset, section.header.sh_size
        if start + size > len(self.data):
            raise DamagedError
        return self.data[start : start + size]

    def string(self, table: Any, offset: int) -> str:
        start = table.sh_offset + offset
        if start not in self._strings:
            end = self.data.find(0, start, start + _LONGEST_NAME)
            self._room_for_strings -= end - start
            if end < 0 or offset >= table.sh_size or self._room_for_strings < 0:
                raise DamagedError
            self._strings[start] = self.data[start:end].decode(errors="replace")
        return self._strings[start]

    def records(self, layout: str, section: Section | None) -> Iterator[Any]:
        """`layout` is pyelftools' name for them, such as "Elf_Sym"."""
        data, size = self.content(section), _size_of(layout)
        if len(data) > size * _MOST_RECORDS:
            raise DamagedError
        return (_parse(layout, data, at) for at in range(0, len(data), size))

    def record(self, layout: str, section: Section, index: int) -> Any:
        return _parse(layout, self.data, section.header.sh_offset + index * _size_of(layout))

    def notes(self, name: str) -> Iterator[bytes]:
        """What each note in that section describes."""
        data, at = self.content(self.named(name)), 0
        for _ in range(_MOST_RECORDS):
            if at >= len(data):
                return
            note = _parse("Elf_Nhdr", data, at)
            start = at + _size_of("Elf_Nhdr") + _padded(note.n_namesz)
            yield data[start : start + note.n_descsz]
            at = start + _padded(note.n_descsz)

    def home_of(self, symbol: Any, index: int) -> str:
        """The name of a symbol's section, or "" if it has none."""
        number = _SPECIAL_SECTIONS.get(symbol.st_shndx, symbol.st_shndx)
        if number == _EXTENDED_INDEX:
            number = int.from_bytes(self._extended_indices[4 * index : 4 * index + 4], "little")
        return self.section(number).name if 0 < number < self._count else ""

    @functools.cached_property
    def _extended_indices(self) -> bytes:
        return self.content(self.named(".symtab_shndx"))

    def _section_header(self, index: int) -> Any:
        return _parse("Elf_Shdr", self.data, self.header.e_shoff + index * self.header.e_shentsize)


def _parse(layout: str, data: bytes, offset: int) -> Any:
    record = getattr(_layouts(), layout)
    size = _size_of(layout)
    if offset + size > len(data):
        raise DamagedError
    return record.parse(data[offset : offset + size])


@functools.cache
def _size_of(layout: str) -> int:
    return int(getattr(_layouts(), layout).sizeof())


def _padded(size: int) -> int:
    return size + -size % 4
