"""The functions that the driver gives to kernels. Each serves one thread."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable

from cucatch.simulator.addressing import locate_bytes
from cucatch.simulator.batch import Batch
from cucatch.simulator.values import FaultError, round_up

_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|[0-9]{0,6})(?:\.(\*|[0-9]{0,6}))?(hh|h|ll|l|z|j|t|L)?([diouxXcspeEfFgGaA%])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, None: 32}
_CHUNK = 64  # strings are read in aligned pieces, which never cross the end of a space
_MAX_STRING = 1 << 20


def _read(batch: Batch, lane: int, address: int, size: int) -> bytes:
    return batch.memory.bytes[locate_bytes(batch, lane, "", address, size)].tobytes()


def _string(batch: Batch, lane: int, address: int) -> str:
    data = b""
    while b"\0" not in data[-_CHUNK:] and len(data) < _MAX_STRING:
        start = address + len(data)
        data += _read(batch, lane, start, _CHUNK - start % _CHUNK)
    return data.partition(b"\0")[0].decode(errors="replace")


class _Formatter:
    """C's printf, over a buffer of naturally aligned arguments."""

    def __init__(self, batch: Batch, lane: int, arguments: int) -> None:
        self.count = 0
        self._batch = batch
        self._lane = lane
        self._next = arguments

    def convert(self, match: re.Match[str]) -> str:
        flags, width, precision, length, kind = match.groups()
        if kind == "%":
            return "%"
        if width == "*":
            width = str(max(min(self._take("i"), _MAX_STRING), -_MAX_STRING))
        if precision == "*":
            precision = str(min(digits, _MAX_STRING)) if (digits := self._take("i")) >= 0 else None
        padding = f"%{'-' * ('-' in flags)}{width}s"
        number = f"%{flags}{width}{'' if precision is None else '.' + precision}"
        if kind == "s":
            address = self._take("Q")
            text = _string(self._batch, self._lane, address) if address else "(null)"
            return padding % text[: None if precision is None else int(precision or 0)]
        if kind == "c":
            return padding % chr(self._take("i") & 0xFF)
        if kind == "p":
            return padding % (hex(address) if (address := self._take("Q")) else "(nil)")
        if kind in "eEfFgGaA":
            return _format_float(self._take("d"), kind, number, padding)
        bits = _INTEGER_BITS.get(length, 64)
        value = self._take("Q" if bits == 64 else "I") % (1 << bits)
        if kind in "di" and value >> bits - 1:
            value -= 1 << bits
        if "#" in flags and kind == "o":
            return padding % f"0{value:o}" if value else padding % "0"
        return ((number if value else number.replace("#", "")) + kind) % value

    def _take(self, code: str) -> int:
        size = struct.calcsize(code)
        address = round_up(self._next, size)
        self._next = address + size
        self.count += 1
        value: int = struct.unpack(code, _read(self._batch, self._lane, address, size))[0]
        return value


def _format_float(value: float, kind: str, number: str, padding: str) -> str:
    if math.isfinite(value) and kind not in "aA":
        return (number + kind) % value
    text = re.sub(r"\.?0*p", "p", value.hex())
    if math.isnan(value) and math.copysign(1, value) < 0:
        text = "-nan"
    return padding % (text.upper() if kind.isupper() else text)


def _vprintf(batch: Batch, lane: int, template: int, arguments: int) -> int:
    if not template:
        return -1
    formatter = _Formatter(batch, lane, arguments)
    batch.launch.output.append(_CONVERSION.sub(formatter.convert, _string(batch, lane, template)))
    return formatter.count


def _assert_failed(
    batch: Batch, lane: int, message: int, file: int, line: int, function: int, char_size: int
) -> int:
    condition, path, name = (_string(batch, lane, text) for text in (message, file, function))
    raise FaultError(f"{path}:{line}: {name}: device-side assertion `{condition}` failed")


def _malloc(batch: Batch, lane: int, size: int) -> int:
    return batch.memory.heap.allocate(size) or 0


def _free(batch: Batch, lane: int, address: int) -> int:
    if address and batch.memory.heap.release(address) is None:
        raise FaultError(f"free of {address:#x}, which is not a live block of the device heap")
    return 0


SERVICES: dict[str, Callable[..., int]] = {
    "vprintf": _vprintf,
    "__assertfail": _assert_failed,
    "malloc": _malloc,
    "free": _free,
}
