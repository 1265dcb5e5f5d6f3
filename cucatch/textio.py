"""Reading input, writing files safely, and showing users' text on a terminal."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import unicodedata
from pathlib import Path
from typing import BinaryIO

from cucatch.errors import InputError

#: An input file of over {:bytes} is refused.
MAX_INPUT_BYTES = 1 << 29

_COMPILE_PTX = "cucatch needs its source, or the PTX from `nvcc -ptx`"
_DUMP_PTX = "cucatch needs its source, or the PTX that `cuobjdump -ptx` prints"
_BINARY_FORMATS = (
    (b"\x7fELF\x02\x01\x01\x33", f"this is a cubin; {_COMPILE_PTX}"),
    (b"\x7fELF\x02\x01\x01\x41", f"this is a cubin; {_COMPILE_PTX}"),
    (b"\x7fELF", f"this is an ELF binary; {_DUMP_PTX}"),
    (b"\x50\xed\x55\xba", f"this is a fatbin; {_DUMP_PTX}"),
    (b"!<arch>\n", f"this is a static library; {_DUMP_PTX}"),
    (b"BC\xc0\xde", f"this is LLVM bitcode; {_COMPILE_PTX}"),
    (b"\xed\x43\x4e\x7f", f"this is LTO-IR; {_COMPILE_PTX}"),
    (b"ML\xefR", "this is MLIR bytecode; cucatch needs MLIR as text"),
    (b"\x1f\x8b", "this is a gzip archive; unpack it first"),
    (b"PK\x03\x04", "this is a zip archive; unpack it first"),
)


def decode(data: bytes) -> str:
    """UTF-8, or what a byte order mark says, with `\\n` line ends. Bad bytes become U+FFFD."""
    import webencodings  # the framework hooks load this module where cucatch's packages are not

    text, _ = webencodings.decode(data, webencodings.UTF8)
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def input_text(data: bytes, name: str) -> str:
    """The text of the input `name`, or an error that says what else it is."""
    for magic, message in _BINARY_FORMATS:
        if data.startswith(magic):
            raise InputError(message, name)
    text, _, after = decode(data).partition("\0")
    if after.strip("\0 \t\n"):  # at the very end, a NUL is that of a C string
        message = "it has a NUL byte, as binary data does: if it is text, save it as UTF-8"
        raise InputError(message, name, text.count("\n") + 1)
    if not text.strip():
        raise InputError("the file is empty", name)
    return text


def read_text(path: str | os.PathLike[str]) -> str:
    return input_text(read_bytes(path), os.fspath(path))


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            data = _read_within_limit(file)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read it: {describe_error(error)}", name) from None
    if data is None:
        raise InputError(f"larger than the limit of {MAX_INPUT_BYTES >> 20} MiB", name)
    return data


def verbatim(data: bytes) -> str:
    """What a compiler wrote or will read, as a string that `verbatim_bytes` turns back."""
    return data.decode(errors="surrogateescape")


def verbatim_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def as_bytes(code: str | bytes, name: str) -> bytes:
    """Code that the caller gave us. A string stands for its UTF-8."""
    try:
        return code if isinstance(code, bytes) else verbatim_bytes(code)
    except UnicodeEncodeError as error:
        line = error.object.count("\n", 0, error.start) + 1
        raise InputError("it has half of a surrogate pair, which is no text", name, line) from None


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
