"""Kernel arguments as they are written on the command line."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from cucatch.errors import CucatchError, InputError
from cucatch.runtime.arguments import number_bytes
from cucatch.runtime.declarations import split_arguments
from cucatch.runtime.element_types import number_in, to_bfloat16
from cucatch.textio import describe_error

SYNTAX = """\
arguments, in the kernel's order:
  f32[1000]        a buffer of zeros; f32[32,32] has two dimensions
  f32[1000]=FILL   FILL is one number, every element (1,2,3), `iota` or `random`
  data.npy         a buffer from a NumPy file
  i32=5  f64=-0.5  a scalar; a bare number takes the parameter's type
  null             a null pointer
  '{f32[8], 8}'    a struct, as its members; a list in one is written i32[3]=(1,2,3)
  '&{f32[8], 8}'   a pointer to such a struct, or to a table of pointers
  hex=01000000     a struct, as its bytes in memory
types: i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 bool, and NumPy's names for them

`random` is seeded, and gives floats in [0, 1) or integers below 100. bf16 is shown and saved as
float32. In a struct, inner braces are optional, a buffer fills an array, and a union takes one
value with its type. Where its layout is not known, as in PTX built without -G or with bit fields,
give each scalar's type and all braces."""

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Buffer:
    array: Array  # of bf16, its bits
    number: str  # what it is made of, as in `signatures.NUMBER_BYTES`
    name: str  # for messages


@dataclass(frozen=True)
class Struct:
    members: tuple[Value, ...]
    indirect: bool  # it lies in device memory, and its address is passed


Value = Buffer | Struct | np.generic | int | float | bytes | None

_TYPES = {
    name: np.dtype(code)
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
    for name in (f"{code[0]}{int(code[1]) * 8}", np.dtype(code).name)
} | {
    "bool": np.dtype(bool),
    "int": np.dtype("i4"),
    "float": np.dtype("f4"),
    "double": np.dtype("f8"),
}
_TYPED = re.compile(
    r"(?P<type>[a-z]\w*)(?:\[(?P<shape>[^\]]*)\])?(?:[=:](?P<fill>.*))?", re.I | re.S
)
_STRUCT = re.compile(r"(&?)\s*\{(.*)\}", re.S)
_BFLOAT16 = ("bf16", "bfloat16")
_RANDOM_INTEGERS = 100
_TRUTHS = {"true": 1, "false": 0}


def parse_value(text: str) -> Value:
    try:
        return _parse(text)
    except (ValueError, OverflowError, RecursionError) as error:
        raise CucatchError(f"bad kernel argument {text!r}: {error}") from None


def _parse(text: str) -> Value:
    if text.lower().endswith(".npy"):
        array = _read_array(text)
        return Buffer(array, number_in(array.dtype), text)
    if struct := _STRUCT.fullmatch(text):
        members = split_arguments(struct[2].rstrip().removesuffix(","))
        return Struct(tuple(map(_parse, members)), indirect=bool(struct[1]))
    if text.startswith(("{", "&")):
        raise ValueError("write a struct as one quoted word, such as '{f32[8], 8}'")
    if text == "null":
        return None
    match = _TYPED.fullmatch(text)
    if match is None or text in ("inf", "nan", *_TRUTHS):
        return _number(text)
    name, shape, fill = match["type"].lower(), match["shape"], match["fill"]
    if name == "hex" and shape is None:
        return bytes.fromhex(fill or "")
    if name not in (*_TYPES, *_BFLOAT16) or (shape is None and fill is None):
        raise ValueError("write a buffer as f32[1000] and a scalar as i32=5; --help has the rest")
    if shape is None:
        return _bfloat16(fill) if name in _BFLOAT16 else _scalar(fill, _TYPES[name])
    if not re.fullmatch(r"\d+([,x]\d+)*", shape.replace(" ", "")):
        raise ValueError("a buffer's length must be a whole number")
    sizes = [int(size) for size in re.split("[,x]", shape)]
    fill = "0" if fill is None else fill.removeprefix("(").removesuffix(")")
    shown = text.partition("=")[0]
    if name in _BFLOAT16:
        bits = to_bfloat16(_filled(math.prod(sizes), _TYPES["f32"], fill))
        return Buffer(bits.reshape(sizes), "bf16", shown)
    array = _filled(math.prod(sizes), _TYPES[name], fill).reshape(sizes)
    return Buffer(array, number_in(array.dtype), shown)


def _bfloat16(text: str) -> bytes:
    data = number_bytes(_number(text), "bf16", 2)
    if data is None:
        raise ValueError(f"{text} is out of bounds for bfloat16")
    return data


def _filled(count: int, dtype: np.dtype[Any], fill: str) -> Array:
    if fill == "iota":
        return np.arange(count).astype(dtype)
    if fill == "random":
        generator = np.random.default_rng(0)
        if dtype.kind == "f":
            return generator.random(count).astype(dtype)
        return generator.integers(
            2 if dtype.kind == "b" else _RANDOM_INTEGERS, size=count, dtype=dtype
        )
    elements = [_scalar(item, dtype) for item in fill.split(",")]
    if len(elements) not in (1, count):
        raise ValueError(f"it lists {len(elements)} values for {count} elements")
    return np.full(count, elements, dtype)


def _scalar(text: str, dtype: np.dtype[Any]) -> np.generic:
    number = _number(text)
    if dtype.kind != "f" and isinstance(number, float):
        raise ValueError(f"{text} is not an integer")
    with np.errstate(over="ignore"):
        scalar: np.generic = dtype.type(number)
    if dtype.kind == "f" and math.isfinite(number) and math.isinf(scalar.item()):
        raise ValueError(f"{text} is out of bounds for {dtype}")
    return scalar


def _number(text: str) -> int | float:
    if text in _TRUTHS:
        return _TRUTHS[text]
    for convert in (int, lambda digits: int(digits, 0), float):
        try:
            return convert(text)
        except ValueError:
            continue
    raise ValueError(f"{text!r} is not a number")


def _read_array(path: str) -> Array:
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"cannot read a NumPy array from it: {describe_error(error)}", path
        ) from None
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
