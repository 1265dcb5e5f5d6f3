"""How PTX values are held: integers as themselves, floating-point numbers as their bits."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucatch.frontends.ptx.reader_constants import float_value
from cucatch.frontends.ptx.reader_declarations import TYPE_BITS
from cucatch.frontends.ptx.syntax import Immediate

# One element for each thread of a group, or a single element that stands for all of them.
Array = NDArray[Any]
DType = np.dtype[Any]

WARP = 32
LOW_WORD = 0xFFFFFFFF

UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
DTYPES: dict[str, DType] = {
    **{
        name: np.dtype(f"{'i' if name[0] == 's' else 'u'}{bits // 8}")
        for name, bits in TYPE_BITS.items()
        if 8 <= bits <= 64 and not name.endswith("ref")
    },
    **dict.fromkeys(("e4m3x2", "e5m2x2"), UNSIGNED[2]),
    **dict.fromkeys(("u16x2", "s16x2"), UNSIGNED[4]),
    "pred": np.dtype(bool),
}


class UnsupportedError(Exception):
    """The simulator cannot run the instruction at hand. The argument, if any, says why."""


class FaultError(Exception):
    """Hardware would stop the kernel here. `index` is the culprit's place in its group."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def is_float(type_name: str) -> bool:
    return type_name.startswith(("f", "bf", "tf", "e"))


def unsigned(values: Array) -> Array:
    return values.view(UNSIGNED[values.itemsize])


def spread(values: Array, count: int) -> Array:
    """Give each of `count` threads an element of its own."""
    return values if len(values) == count else values.repeat(count)


def packed(low: Array, high: Array) -> Array:
    both: Array = high.astype(UNSIGNED[2 * high.itemsize]) << 8 * high.itemsize | low
    return both


def select(if_true: Array, if_false: Array, condition: Array) -> Array:
    return np.where(condition, if_true, if_false)


def literal_bits(literal: Immediate, type_name: str) -> int:
    """The bits of a literal that is used as the given type."""
    size = DTYPES[type_name].itemsize
    if type_name == "pred":
        return int(bool(literal.value))
    if literal.value is not None and type_name not in ("f32", "f64"):
        return literal.value % (1 << 8 * size)
    if (literal.text[:2].lower(), size) in (("0f", 4), ("0d", 8)):
        return int(literal.text[2:], 16)
    if size == 1:
        raise UnsupportedError(f"{literal.text} is not an integer")
    number = float_value(literal.text) if literal.value is None else literal.value
    return int(unsigned(np.array([number], np.float64).astype(f"f{size}"))[0])
