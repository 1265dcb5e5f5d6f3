"""Whether an array's elements are what a kernel's pointer expects. In doubt, they are."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cucatch.signatures import NUMBER_BYTES, Type

_BYTES = {"i8", "u8"}
_SHORTS = {"i16", "u16"}
# NumPy has no bf16, so people keep its bits in any other 16-bit type.
_ALSO = {"f16": _SHORTS, "bf16": {*_SHORTS, "f16"}, "i16": {"f16", "bf16"}}
_WIDEST_ACCESS = 16


def number_in(dtype: Any) -> str:
    """The one kind of number in a NumPy or PyTorch type, as in `NUMBER_BYTES`; else empty."""
    if isinstance(dtype, np.dtype):
        return _number_in(dtype)
    name = str(dtype).removeprefix("torch.")
    if name == "bfloat16":
        return "bf16"
    return _number_in(np.dtype(name)) if name in np.sctypeDict else ""


@functools.lru_cache(maxsize=256)
def _number_in(dtype: np.dtype[Any]) -> str:
    dtype = dtype.base
    if dtype.names is not None:
        kinds = {_number_in(dtype[name]) for name in dtype.names}
        return min(kinds) if len({kind.replace("u", "i") for kind in kinds}) == 1 else ""
    bits = 8 * dtype.itemsize
    named = {"bfloat16": "bf16", "bool": "bool"}.get(dtype.name)
    kind = named or (f"f{bits // 2}" if dtype.kind == "c" else f"{dtype.kind}{bits}")
    return kind if kind in NUMBER_BYTES else ""


def expected_number(pointer: Type) -> str:
    """What the elements are made of. Those of a table of pointers are addresses."""
    if pointer.target is None:
        return ""
    return "u64" if pointer.target.target else pointer.target.number


def fits(given: str, wanted: str, element_size: int) -> bool:
    if not given or not wanted or given in _BYTES or wanted in _BYTES:
        return True
    wanted = wanted.replace("u", "i")
    if (wanted, element_size) == ("i32", _WIDEST_ACCESS):  # an int4 is how kernels move any data
        return NUMBER_BYTES[given] <= 4
    return given.replace("u", "i") == wanted or given in _ALSO.get(wanted, ())


def mismatch(given: str, pointer: Type) -> str:
    """Why an array of the number `given` may not be passed, to follow the argument's name."""
    wanted = expected_number(pointer)
    if pointer.target is None or fits(given, wanted, pointer.target.size):
        return ""
    needed = "addresses, as uint64" if pointer.target.target else numpy_name(wanted)
    return (
        f"has type {pointer.name}, which takes an array of {needed}, "
        f"but was given one of {numpy_name(given)}"
    )


def numpy_name(kind: str) -> str:
    prefix = kind.rstrip("0123456789")
    words = {"i": "int", "u": "uint", "f": "float", "bf": "bfloat"}
    return words.get(prefix, prefix) + kind.removeprefix(prefix)


def to_bfloat16(values: Any) -> np.ndarray[Any, np.dtype[np.uint16]]:
    """The bits of the nearest bf16 of each value."""
    fraction, exponent = np.frexp(np.asarray(values, np.float64))
    digits = np.minimum(8, exponent + 133)  # fewer in a subnormal
    with np.errstate(over="ignore"):
        rounded = np.ldexp(np.rint(np.ldexp(fraction, digits)), exponent - digits)
        return np.asarray(np.asarray(rounded, np.float32).view(np.uint32) >> 16, np.uint16)


def from_bfloat16(bits: np.ndarray[Any, Any]) -> np.ndarray[Any, np.dtype[np.float32]]:
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
