"""Fat binaries: nvcc's container for the cubins, PTX and LTO-IR of one source file.

The format is not documented. A 16-byte header is followed by entries, each a header and a payload.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from cucatch import gaps
from cucatch.toolchain.code import NoPtxError
from cucatch.toolchain.elf import DamagedError, Elf

MAGIC = b"\x50\xed\x55\xba"
MOST_UNPACKED = 1 << 28  # for all the entries that one image needs

_HEADER = struct.Struct("<4s2xHQ")  # magic, size of this header, size of the entries
# Kind, size of this header, size of the payload with padding and (if packed) without, where the
# options are described, architecture, the place and size of the source name, flags, unpacked size.
_ENTRY = struct.Struct("<H2xIQII4xIIIQ8xQ")
_SPAN = struct.Struct("<II")
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000
_MOST_ENTRIES = 4096
_LONGEST_TEXT = 1 << 16
_HOST_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_WHAT = "fat binary"


class Kind(IntEnum):
    PTX = 1
    CUBIN = 2
    LTO_IR = 8


@dataclass(frozen=True, eq=False)
class Entry:
    kind: int
    architecture: int  # such as 90
    flags: int
    source: str  # nvcc records it only with line info
    options: str  # of PTX: those for ptxas
    payload: memoryview
    unpacked_size: int

    @property
    def suffix(self) -> str:
        return "a" if self.flags & _ARCH_SPECIFIC else "f" if self.flags & _FAMILY_SPECIFIC else ""


def read_entries(fatbin: bytes) -> list[Entry]:
    """Unpacks nothing, and copies no payload."""
    data = memoryview(fatbin)
    at, end = _extent(data)
    entries: list[Entry] = []
    while at < end:
        if at + _ENTRY.size > end or len(entries) == _MOST_ENTRIES:
            raise DamagedError(_WHAT)
        fields = _ENTRY.unpack_from(data, at)
        kind, size, padded, packed, described, architecture, name, length, flags, unpacked = fields
        if size < _ENTRY.size or at + size + padded > end or packed > padded:
            raise DamagedError(_WHAT)
        header, payload = data[at : at + size], data[at + size : at + size + (packed or padded)]
        options = _options(header, described) if kind == Kind.PTX and described else ""
        source = _text(header, name, length)
        entries.append(Entry(kind, architecture, flags, source, options, payload, unpacked))
        at += size + padded
    return entries


def fatbins_in_object(host_object: bytes) -> Iterator[bytes]:
    elf = Elf(host_object)
    for name in _HOST_SECTIONS:
        section, at = elf.content(elf.named(name)), 0
        while (at := section.find(MAGIC, at)) >= 0:  # the linker pads between them
            _, size = _extent(memoryview(section)[at:])
            yield section[at : at + size]
            at += size


class Unpacker:
    """Unpacks entries, up to a limit on their total size."""

    def __init__(self) -> None:
        self._room = MOST_UNPACKED

    def __call__(self, entry: Entry) -> bytes:
        if not entry.flags & (_LZ4 | _ZSTD):
            return bytes(entry.payload)
        size = entry.unpacked_size
        if size > self._room:
            raise NoPtxError(gaps.TOO_LARGE.format(MOST_UNPACKED >> 20))
        self._room -= size
        data = (_from_zstd if entry.flags & _ZSTD else _from_lz4)(entry.payload, size)
        if len(data) != size:
            raise DamagedError(_WHAT)
        return data


def _from_zstd(payload: memoryview, size: int) -> bytes:
    import zstandard

    try:
        # `decompress` would believe the size in the frame.
        return zstandard.ZstdDecompressor().stream_reader(payload).read(size + 1)
    except zstandard.ZstdError:
        raise DamagedError(_WHAT) from None


def _from_lz4(payload: memoryview, size: int) -> bytes:
    import lz4.block

    try:
        data: bytes = lz4.block.decompress(payload, uncompressed_size=size)
    except lz4.block.LZ4BlockError:
        raise DamagedError(_WHAT) from None
    return data


def _extent(data: memoryview) -> tuple[int, int]:
    """Where the entries start and end."""
    if len(data) < _HEADER.size:
        raise DamagedError(_WHAT)
    magic, start, size = _HEADER.unpack_from(data)
    if magic != MAGIC or start < _HEADER.size or start + size > len(data):
        raise DamagedError(_WHAT)
    return start, start + size


def _options(header: memoryview, described: int) -> str:
    if described + _SPAN.size > len(header):
        raise DamagedError(_WHAT)
    return _text(header, *_SPAN.unpack_from(header, described))


def _text(header: memoryview, start: int, size: int) -> str:
    if size and (start + size > len(header) or size > _LONGEST_TEXT):
        raise DamagedError(_WHAT)
    return bytes(header[start : start + size]).partition(b"\0")[0].decode(errors="replace")
