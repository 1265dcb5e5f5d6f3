"""The files that say how a compiler's output was made. The shim writes them too (`builds/`).

A record is a list of fields, each a tag, a NUL, a 64-bit size and the data, and then a CRC-32 of
them all. It is named after the CRC-32 and size of its first field, the output. That is compared in
full, so two outputs with one name cost a miss, as a damaged record does.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cucatch.errors import InputError
from cucatch.textio import verbatim, verbatim_bytes, write_atomically

BUILDS_VARIABLE = "CUCATCH_BUILDS_DIR"
BUILD_RECORD = "build"  # names a tool, its options and its inputs
LABEL_RECORD = "label"  # adds what only a framework's hook knows
OPTIMISED_RECORD = "optimised"  # the PTX behind an LTO link, once somebody has needed it
# A library's tool is named after the function that starts a build.
NVRTC, NVJITLINK, NVVM = "nvrtcCreateProgram", "nvJitLinkCreate", "nvvmCreateProgram"

_REMEMBERED = (BUILD_RECORD, LABEL_RECORD)


@dataclass(frozen=True)
class Record:
    fields: tuple[tuple[str, bytes], ...] = ()

    def values(self, tag: str) -> list[bytes]:
        return [value for name, value in self.fields if name == tag]

    def value(self, tag: str) -> bytes:
        return next(iter(self.values(tag)), b"")

    def texts(self, tag: str) -> list[str]:
        return [verbatim(value.rstrip(b"\0")) for value in self.values(tag)]

    def text(self, tag: str) -> str:
        return next(iter(self.texts(tag)), "")


def builds_folder(environ: Mapping[str, str]) -> Path:
    """Where a program with this environment, as `cucatch run` made it, keeps its records."""
    return Path(environ[BUILDS_VARIABLE])


def write(
    folder: Path, kind: str, output: bytes, fields: Iterable[tuple[str, str | bytes]]
) -> None:
    """Never raises: at worst the output has no record."""
    output = _unpadded(output)
    body = bytearray()
    for tag, value in (("output", output), *fields):
        data = verbatim_bytes(value) if isinstance(value, str) else value
        body += tag.encode() + b"\0" + len(data).to_bytes(8, "little") + data
    with contextlib.suppress(InputError):
        write_atomically(_path(folder, kind, output), bytes(body) + _checksum(bytes(body)))


def read(folder: Path, kind: str, output: bytes) -> Record | None:
    output = _unpadded(output)
    try:
        data = _path(folder, kind, output).read_bytes()
    except OSError:
        return None
    body = data[:-4]
    if data[-4:] != _checksum(body):
        return None
    fields, at = [], 0
    while (end := body.find(b"\0", at)) >= 0:
        start = end + 9
        size = int.from_bytes(body[end + 1 : start], "little")
        fields.append((verbatim(body[at:end]), body[start : start + size]))
        at = start + size
    return Record(tuple(fields[1:])) if fields[:1] == [("output", output)] else None


def build_path(folder: Path, output: bytes) -> Path:
    """Where the record of how it was built is, or would be."""
    return _path(folder, BUILD_RECORD, _unpadded(output))


def remember(folder: Path, key: str, outputs: Iterable[bytes]) -> None:
    """Keeps the outputs' present records for `recall`.

    Sources that differ only in their comments or their place give one output, and the last to be
    compiled owns its record. When a framework takes an earlier one from its cache, that should.
    """
    kept = _kept(folder, key)
    for path in (_path(folder, k, _unpadded(o)) for o in outputs for k in _REMEMBERED):
        with contextlib.suppress(OSError):
            kept.mkdir(exist_ok=True)
            _link(path, kept)


def recall(folder: Path, key: str) -> None:
    with contextlib.suppress(OSError):
        for path in _kept(folder, key).glob("[!.]*"):
            _link(path, folder)


def _kept(folder: Path, key: str) -> Path:
    return folder / hashlib.sha256(verbatim_bytes(key)).hexdigest()[:32]


def _link(path: Path, folder: Path) -> None:
    target, draft = folder / path.name, folder / f".{os.urandom(8).hex()}"
    if not (target.exists() and target.samefile(path)):
        os.link(path, draft)
        os.replace(draft, target)


def _unpadded(output: bytes) -> bytes:
    """Fat binaries pad their entries, and whoever loads a cubin does not say where it ends."""
    return output.rstrip(b"\0")


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _path(folder: Path, kind: str, output: bytes) -> Path:
    return folder / f"{zlib.crc32(output):08x}-{len(output)}.{kind}"
