"""Reading text as people save it, writing files safely, and showing users' text on a terminal."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import stat
import unicodedata
from pathlib import Path
from typing import BinaryIO

from cucatch.errors import InputError

MAX_INPUT_BYTES = 1 << 29

# UTF-32 comes first, as its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SAMPLE_BYTES = 256
# In Shift-JIS, GBK and Big5 a character's second byte can be that of a backslash, which at the end
# of a comment would make the next line part of it.
_FALSE_CONTINUATION = re.compile(r"^((?>[^\r\n]*?//)[^\r\n]*[^\0-\x7f])\\(?=\r?$)", re.MULTILINE)
_GET_PTX = "cucatch needs source or PTX (from `nvcc -ptx`, or `cuobjdump -ptx`)"
_BINARY_FORMATS = (
    (b"\x7fELF", f"this is a cubin or another ELF binary; {_GET_PTX}"),
    (b"\x50\xed\x55\xba", f"this is a fatbin; {_GET_PTX}"),
    (b"!<arch>\n", f"this is a static library; {_GET_PTX}"),
    (b"BC\xc0\xde", f"this is LLVM bitcode; {_GET_PTX}"),
    (b"\xed\x43\x4e\x7f", f"this is LTO-IR; {_GET_PTX}"),
    (b"ML\xefR", "this is MLIR bytecode; cucatch needs MLIR as text"),
    (b"\x1f\x8b", "this is a gzip archive; unpack it first"),
    (b"PK\x03\x04", "this is a zip archive; unpack it first"),
)


def decode(data: bytes, name: str, *, allow_empty: bool = False) -> str:
    """Text with `\\n` line ends and no byte order mark. Bytes that are not UTF-8 become U+FFFD."""
    for magic, message in _BINARY_FORMATS:
        if data.startswith(magic):
            raise InputError(message, name)
    encoding = _encoding(data)
    if encoding != "utf-8" and len(data) % 2:
        data = data.removesuffix(b"\0")  # a one-byte terminator after wide text
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = _FALSE_CONTINUATION.sub(r"\1", data.decode(encoding, errors="replace"))
    return normalise(text, name, allow_empty=allow_empty)


def normalise(text: str, name: str, *, allow_empty: bool = False) -> str:
    """What `decode` does, for text that someone else has decoded."""
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # lone surrogates
    text, terminator, rest = text.removesuffix("\x1a").partition("\0")
    if terminator and rest.strip("\0 \t\n\ufffd"):
        raise InputError("this is binary data, not text", name, text.count("\n") + 1)
    if not allow_empty and not text.strip():
        raise InputError("the file is empty", name)
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte of mostly ASCII text. The start
    # may be a long comment in another script, so the end is tried too.
    data = data.rstrip(b"\0")
    for sample in (data[:_SAMPLE_BYTES], data[max(len(data) - _SAMPLE_BYTES, 0) // 2 * 2 :]):
        even, odd = sample[::2].count(0), sample[1::2].count(0)
        if max(even, odd) * 4 > len(sample) and min(even, odd) * 16 < len(sample):
            return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def read_text(path: str | os.PathLike[str], *, allow_empty: bool = False) -> str:
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            data = _read_within_limit(file)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read it: {describe_error(error)}", name) from None
    if data is None:
        raise InputError(f"larger than the limit of {MAX_INPUT_BYTES >> 20} MiB", name)
    return decode(data, name, allow_empty=allow_empty)


def _read_within_limit(file: BinaryIO) -> bytes | None:
    if os.fstat(file.fileno()).st_size > MAX_INPUT_BYTES:
        return None
    data = bytearray()
    while len(data) <= MAX_INPUT_BYTES:  # a pipe or a device has no size
        if not (chunk := file.read(1 << 20)):
            return bytes(data)
        data += chunk
    return None


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace a file whole, or leave it as it was. A device or a pipe is written in place."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except BrokenPipeError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write it: {describe_error(error)}", os.fspath(path)) from None


def _replace(target: Path, data: bytes) -> None:
    temporary = target.with_name(f".cucatch-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(target.stat().st_mode))
            file.write(data)
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def describe_error(error: Exception) -> str:
    """The system's words for an error, as the end of a sentence."""
    text = getattr(error, "strerror", None) or str(error)
    return text[:1].lower() + text[1:]


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Text that cannot move the cursor, change colours or reorder itself on a terminal."""
    if text.isprintable():
        return text
    return "".join(c if keep_lines and c in "\n\t" else _escape(c) for c in text)


def _escape(character: str) -> str:
    joins_letters = character in "\u200c\u200d"  # ordinary spelling in several scripts
    if character.isprintable() or joins_letters or unicodedata.category(character) == "Zs":
        return character
    if "\udc80" <= character <= "\udcff":  # a byte of a file name that is not UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()
