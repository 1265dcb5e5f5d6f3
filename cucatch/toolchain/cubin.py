"""What a cubin says of itself: its symbols, its register counts, and how it was made."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from cucatch.toolchain.elf import MAGIC, DamagedError, Elf

Kind = Literal["kernel", "function", "variable", "section", "other"]

_MACHINE = slice(18, 20)
_CUDA = (190).to_bytes(2, "little")
# Relocatable cubins have a type of their own for variables, 13, which is STT_LOPROC.
_KINDS: dict[str, Kind] = {
    "STT_FUNC": "function",
    "STT_OBJECT": "variable",
    "STT_LOPROC": "variable",
    "STT_SECTION": "section",
}
_VARIABLE_TYPES = (1, 13)
_VARIABLE_SECTIONS = (".nv.global", ".nv.global.init", ".nv.constant3")
_INFO_BYTE, _OTHER_BYTE, _SYMBOL_BYTES = 4, 5, 24
_IS_KERNEL = 0x10  # in a symbol's `other`
_SIZED_ATTRIBUTE = 4  # the one format of .nv.info record that has a payload
_FRAME_SIZE, _REGISTER_COUNT = 0x11, 0x2F
_FIRST_ABI_WITH_NOTES = 8  # CUDA 13, and Blackwell in CUDA 12. Before it, the flags say more.
_OLD_ARCH_SPECIFIC = 0x800
_TOOL_NOTE = struct.Struct("<8xII4xI")  # where its strings start: the tool, version and options


@dataclass(frozen=True)
class Symbol:
    name: str
    kind: Kind
    binding: str  # "local", "global" or "weak"
    section: str  # such as ".text.NAME", ".nv.global" or ".nv.constant3"; "" if it is undefined
    value: int  # its offset in that section
    size: int


@dataclass(frozen=True)
class Tool:
    """A program that had a part in making a cubin."""

    name: str  # such as "ptxas" or "nvlink"
    release: str
    command: str  # its options


def is_cubin(image: bytes) -> bool:
    return image.startswith(MAGIC) and image[_MACHINE] == _CUDA


class Cubin:
    """Every part is read at first need, and raises `DamagedError` if it cannot be."""

    def __init__(self, data: bytes) -> None:
        self.elf = Elf(data)
        self.data = data[: self.elf.size()]
        self._flags: int = self.elf.header.e_flags
        self._has_notes = self.elf.header.e_ident.EI_ABIVERSION >= _FIRST_ABI_WITH_NOTES

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        """In the order of the table, by which relocations name them."""
        table = self.elf.named(".symtab")
        if table is None:
            raise DamagedError
        names = self.elf.section(table.header.sh_link).header
        others = self.elf.content(table)[_OTHER_BYTE::_SYMBOL_BYTES]  # pyelftools drops our bit
        symbols = []
        for index, entry in enumerate(self.elf.records("Elf_Sym", table)):
            kind = _KINDS.get(entry.st_info.type, "other")
            symbols.append(
                Symbol(
                    self.elf.string(names, entry.st_name),
                    "kernel" if kind == "function" and others[index] & _IS_KERNEL else kind,
                    str(entry.st_info.bind).removeprefix("STB_").lower(),
                    self.elf.home_of(entry, index),
                    entry.st_value,
                    entry.st_size,
                )
            )
        return symbols

    def global_variables(self) -> dict[str, int]:
        """The size of each that a pointer into global memory may lead to, by name.

        Only their symbols are parsed: a library's cubin has thousands of others.
        """
        table = self.elf.named(".symtab")
        if table is None:
            raise DamagedError
        names = self.elf.section(table.header.sh_link).header
        sizes = {}
        for index, info in enumerate(self.elf.content(table)[_INFO_BYTE::_SYMBOL_BYTES]):
            if info & 0xF in _VARIABLE_TYPES:
                entry = self.elf.record("Elf_Sym", table, index)
                if self.elf.home_of(entry, index) in _VARIABLE_SECTIONS:
                    sizes[self.elf.string(names, entry.st_name)] = entry.st_size
        return sizes

    def registers(self, *, functions_too: bool = False) -> dict[str, int]:
        """The register count of each kernel, by its mangled name."""
        named = self._by_function(_REGISTER_COUNT)
        return {s.name: count for s, count in named if functions_too or s.kind == "kernel"}

    def frame_bytes(self, kernel: str) -> int:
        """What it keeps on the stack: its local arrays, and the registers that it spills."""
        return sum(size for s, size in self._by_function(_FRAME_SIZE) if s.name == kernel)

    def _by_function(self, attribute: int) -> list[tuple[Symbol, int]]:
        info = self.elf.content(self.elf.named(".nv.info"))
        try:
            counts = [struct.unpack("<II", found) for found in _attributes(info, attribute)]
            return [(self.symbols[index], count) for index, count in counts]
        except (struct.error, IndexError):
            raise DamagedError from None

    @functools.cached_property
    def tools(self) -> list[Tool]:
        """The last one first. CUDA 12 names none, except for Blackwell."""
        return [_tool(note) for note in self.elf.notes(".note.nv.tkinfo")]

    @property
    def is_relocatable(self) -> bool:
        return bool(self.elf.header.e_type == "ET_REL")

    @property
    def release(self) -> str:
        if self.tools:
            return self.tools[0].release
        version = self.elf.header.e_version  # 124 stands for 12.4
        return f"{version // 10}.{version % 10}" if isinstance(version, int) else ""

    @property
    def target(self) -> str:
        """What it was assembled for, such as "sm_90a"."""
        for tool in self.tools:
            if found := re.search(r"(?:^| )-arch (sm_[0-9]{2,3}[af]?)\b", tool.command):
                return found[1]
        if self._has_notes:
            return f"sm_{self._flags >> 8 & 0xFF}"
        return f"sm_{self._flags & 0xFF}{'a' if self._flags & _OLD_ARCH_SPECIFIC else ''}"

    @property
    def virtual_architecture(self) -> int:
        """That of its PTX, such as 80. A suffix is not recorded."""
        if not self._has_notes:
            return self._flags >> 16 & 0xFF
        notes = [*self.elf.notes(".note.nv.cuinfo"), *self.elf.notes(".note.nv.cuver")]
        return int.from_bytes(notes[0][2:4], "little") if notes else 0


def _tool(note: bytes) -> Tool:
    if len(note) < _TOOL_NOTE.size:
        raise DamagedError
    strings = note[_TOOL_NOTE.size :]
    name, version, command = (
        strings[start:].partition(b"\0")[0].decode(errors="replace")
        for start in _TOOL_NOTE.unpack_from(note)
    )
    release = re.search(r"release ([0-9]+\.[0-9]+)", version)
    return Tool(name, release[1] if release else "", command)


def _attributes(info: bytes, wanted: int) -> Iterator[bytes]:
    position = 0
    while position < len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, position)
        position += 4
        if form == _SIZED_ATTRIBUTE:
            if attribute == wanted:
                yield info[position : position + size]
            position += size
