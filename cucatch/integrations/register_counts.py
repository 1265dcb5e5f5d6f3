"""What an assembled module holds: its kernels, with their register counts, and its variables."""

from __future__ import annotations

import contextlib
import os
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from cucatch.errors import CucatchError

_SECTION = struct.Struct("<IIQQQQII")  # name, type, flags, address, offset, size, link, info
_SYMBOL = struct.Struct("<IBBHQQ")  # name, info, other, section, value, size
_SYMBOL_TABLE = 2
_VARIABLE = (1, 13)  # symbol types: STT_OBJECT, and the one that relocatable cubins use
_IS_KERNEL = 0x10  # in a symbol's `other`
_SIZED_ATTRIBUTE = 4  # the one format of .nv.info record that has a payload
_REGISTER_COUNT = 0x2F


def run_ptxas(ptxas: str | Path, options: Sequence[str], ptx: str) -> bytes:
    """Assembles `ptx` to a cubin. `options` name the target, but no input or output."""
    with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
        source, cubin = Path(folder, "module.ptx"), Path(folder, "module.cubin")
        source.write_text(ptx, encoding="utf-8", errors="surrogateescape")
        command = [str(ptxas), *options, str(source), "-o", str(cubin)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise CucatchError(f"cannot run {ptxas}: {error.strerror}") from None
        if done.returncode != 0:
            lines = done.stderr.replace(folder + os.sep, "").strip().splitlines()
            causes = [line for line in lines if "error" in line or "fatal" in line] or lines
            raise CucatchError(causes[0] if causes else f"ptxas ended with {done.returncode}")
        return cubin.read_bytes()


def registers_in_cubin(cubin: bytes, *, functions_too: bool = False) -> dict[str, int]:
    """The register count of each kernel, by its mangled name."""
    with _reading(cubin) as elf:
        return dict(_register_counts(elf, functions_too))


def variables_in_cubin(cubin: bytes) -> list[str]:
    with _reading(cubin) as elf:
        _, _, _, _, offset, size, names, _ = elf.symbol_table()
        symbols = _SYMBOL.iter_unpack(cubin[offset : offset + size])
        return [elf.string(names, name) for name, info, *_ in symbols if info & 15 in _VARIABLE]


class _Elf:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"\x7fELF\x02"):
            raise ValueError
        self.data = data
        (first,) = struct.unpack_from("<Q", data, 0x28)
        stride, count, self.section_names = struct.unpack_from("<HHH", data, 0x3A)
        self.sections = [_SECTION.unpack_from(data, first + i * stride) for i in range(count)]

    def string(self, table: int, index: int) -> str:
        start = self.sections[table][4] + index
        return self.data[start : self.data.index(0, start)].decode("utf-8", "replace")

    def symbol_table(self) -> tuple[int, ...]:
        return next(section for section in self.sections if section[1] == _SYMBOL_TABLE)


@contextlib.contextmanager
def _reading(cubin: bytes) -> Iterator[_Elf]:
    try:
        yield _Elf(cubin)
    except (ValueError, IndexError, StopIteration, struct.error):
        raise CucatchError("the assembler's output is not a readable cubin") from None


def _register_counts(elf: _Elf, functions_too: bool) -> Iterator[tuple[str, int]]:
    for name, _, _, _, offset, size, _, _ in elf.sections:
        if elf.string(elf.section_names, name) != ".nv.info":
            continue
        symbols = elf.symbol_table()
        for payload in _attributes(elf.data[offset : offset + size], _REGISTER_COUNT):
            index, registers = struct.unpack("<II", payload)
            symbol = _SYMBOL.unpack_from(elf.data, symbols[4] + index * _SYMBOL.size)
            if functions_too or symbol[2] & _IS_KERNEL:
                yield elf.string(symbols[6], symbol[0]), registers


def _attributes(info: bytes, wanted: int) -> Iterator[bytes]:
    position = 0
    while position < len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, position)
        position += 4
        if form == _SIZED_ATTRIBUTE:
            if attribute == wanted:
                yield info[position : position + size]
            position += size
