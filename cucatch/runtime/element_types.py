"""Which arrays a `Sanitizer` accepts for a kernel's pointer. In doubt, it accepts them.

- A pointer to an integer or an enum takes integers of its size, of either sign.
- One to `float` or `double` also takes complex numbers of that type.
- 16-bit floats and 16-bit integers stand for each other. A pair of such floats also takes 32-bit
  integers.
- One to a vector, or to a struct of one kind of number, takes what that number does.
- One to `int4` or `uint4` takes any type of up to 4 bytes. One to a vector or struct of bytes takes
  any type that is no larger, and one to a struct of one integer any type of its size.
- A pointer to pointers takes 64-bit integers.
- One to `void`, a byte, a mixed struct or an unknown type takes anything. PTX built without `-G`
  has types only in its mangled names.

An array of bytes or of mixed structs, an empty array and a bare address always fit, so
`a.view(np.uint8)` exempts one argument. No array fits a parameter that cannot hold an address.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cucatch.signatures import NUMBER_BYTES, POINTER_BYTES, Declared, Type, leaves

_ADDRESS = Type("address", POINTER_BYTES, "u64")
_BYTES = {"i8", "u8"}
_SHORTS = {"i16", "u16"}
_WORDS = {"i32", "u32"}
# By an element's number and size. People keep the bits of 16-bit floats in integers, and an int4
# is how kernels move any data.
_ALSO = {
    ("f16", 4): _WORDS,
    ("bf16", 4): _WORDS,
    ("i32", 16): {*_SHORTS, "bool", "f16", "bf16", "f32"},
}
_SAME_BITS = {"f16": _SHORTS, "bf16": _SHORTS, "i16": {"f16", "bf16"}}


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


def fits(given: str, element: Type) -> bool:
    wanted = element.number.replace("u", "i")
    if not given or not wanted or given in _BYTES or given.replace("u", "i") == wanted:
        return True
    if wanted == "i8":  # a char is any memory, and a uchar4 any number that it can hold
        return element.size == 1 or NUMBER_BYTES[given] <= element.size
    if element.members and wanted[0] == "i" and element.size == NUMBER_BYTES[wanted]:
        return NUMBER_BYTES[given] == element.size  # a class around some number's bits
    return given in _SAME_BITS.get(wanted, ()) or given in _ALSO.get((wanted, element.size), ())


def unwrapped(parameter: Type) -> Type:
    """A struct of one member is passed as that member is."""
    if parameter.size != POINTER_BYTES:
        return parameter
    parts = list(leaves(Declared("", parameter)))
    return parts[0].type if len(parts) == 1 else parameter


def holds_no_address(parameter: Type) -> bool:
    return parameter.number not in ("", "i64", "u64")


def mismatch(given: str, parameter: Type) -> str:
    """Why an array of the number `given` may not be passed, to follow the argument's name."""
    if holds_no_address(parameter):
        return f"has type {parameter.name}, which is no pointer, but was given an array"
    target = unwrapped(parameter).target
    if target is None or fits(given, _ADDRESS if target.target else target):
        return ""
    needed = "addresses, as uint64" if target.target else numpy_name(target.number)
    return (
        f"has type {parameter.name or 'pointer'}, which takes an array of {needed}, "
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
