"""Declarations of variables, parameters and registers."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import NamedTuple

from cucatch.frontends.ptx.reader_constants import (
    MAX_NESTING,
    NAME,
    MalformedError,
    quoted,
    read_constant,
    read_integer,
    split_list,
)
from cucatch.frontends.ptx.syntax import AddressOf, Immediate, Variable

MAX_VARIABLE_BYTES = 1 << 48
MAX_PADDED_ELEMENTS = 1 << 24  # zeros that stand in for the gaps of a nested initialiser

TYPE_BITS = {
    **{f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
    **{"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "tf32": 32, "f32": 32, "f64": 64},
    **{"pred": 1, "b128": 128, "f32x2": 64, "texref": 64, "samplerref": 64, "surfref": 64},
}
LINKAGES = ("extern", "visible", "weak", "common")
ATTRIBUTE = r"\.attribute\s*\((?:[^()]|\([^()]*+\))*+\)"

_SPACES = ("global", "shared", "local", "const", "param", "reg", "tex")
_QUALIFIER = rf"{ATTRIBUTE}|\.align\s+\w+|\.\w+(?:::\w+)?"
_QUALIFIERS = re.compile(_QUALIFIER, re.ASCII)
_PREFIX = re.compile(rf"(?:\s*+(?:{_QUALIFIER}))++", re.ASCII)
_DECLARATOR = re.compile(
    rf"({NAME}|_)\s*+(?:<([^<>]*+)>\s*+)?((?:\[[^][]*+\]\s*+)*+)(?:=(.+))?", re.DOTALL
)
_DIMENSIONS = re.compile(r"\[([^]]*)\]")
_ADDRESS = re.compile(rf"(?:generic\s*\(\s*({NAME})\s*\)|({NAME}))\s*+([-+].*)?", re.DOTALL)
_MASKED = re.compile(r"0[xX][fF]{2}((?:00){0,7})\s*\((.*)\)", re.DOTALL)
_ZERO = Immediate("0", 0)


class Declaration(NamedTuple):
    variable: Variable
    copies: int | None  # the N of `%r<N>`
    lanes: int  # the N of `.vN`


class _Prefix(NamedTuple):
    text: str
    space: str
    type: str
    linkage: str
    align: int
    lanes: int


def read_declarations(text: str, line: int) -> list[Declaration]:
    """Read a statement such as `.reg .b32 a, b<4>`, without its semicolon."""
    match = _PREFIX.match(text)
    if not match:
        raise MalformedError(f"expected a declaration, found {quoted(text)}")
    prefix = _read_prefix(match[0])
    return [_read_declarator(prefix, part, line) for part in split_list(text[match.end() :])]


def read_parameters(text: str | None, line: int) -> list[Variable]:
    """Read what stands between the parentheses of a signature."""
    if text is None or not text.strip():
        return []
    parameters = []
    for part in split_list(text):
        variable, copies, lanes = read_declarations(part, line)[0]
        is_register = variable.space == "reg"
        if copies is not None or not (lanes == 1 if is_register else variable.space == "param"):
            raise MalformedError(f"unsupported parameter {quoted(part)}")
        parameters.append(variable)
    return parameters


@lru_cache(maxsize=256)
def _read_prefix(text: str) -> _Prefix:
    qualifiers = [" ".join(qualifier.split()) for qualifier in _QUALIFIERS.findall(text)]
    space = type_name = linkage = ""
    align, lanes = 0, 1
    describes_pointee = False
    for word in (qualifier[1:] for qualifier in qualifiers):
        if word in TYPE_BITS:
            type_name = word
        elif word == "ptr" or describes_pointee:
            describes_pointee = True
        elif word.partition("::")[0] in _SPACES:
            space = word.partition("::")[0]
        elif word in LINKAGES:
            linkage = word
        elif word in ("v2", "v4", "v8"):
            lanes = int(word[1])
        elif word.startswith("align "):
            align = read_integer(word[6:])
            if align.bit_count() != 1 or align > MAX_VARIABLE_BYTES:
                raise MalformedError(f"{align} is not a valid alignment")
    if not space or not type_name:
        raise MalformedError(f"{quoted(text)} is not a directive or a declaration")
    natural = max(TYPE_BITS[type_name] // 8, 1) * lanes
    return _Prefix(" ".join(qualifiers), space, type_name, linkage, align or natural, lanes)


def _read_declarator(prefix: _Prefix, text: str, line: int) -> Declaration:
    match = _DECLARATOR.fullmatch(text)
    if not match:
        raise MalformedError(f"cannot read the declaration of {quoted(text)}")
    name, copies, brackets, initialiser = match.groups()
    if prefix.space == "reg" and (brackets or initialiser):
        raise MalformedError(f"register {name} cannot be an array or have an initialiser")
    extents = [read_integer(n) if n.strip() else None for n in _DIMENSIONS.findall(brackets)]
    if len(extents) > MAX_NESTING or None in extents[1:] or any(n and n < 0 for n in extents):
        raise MalformedError(f"{name} has invalid dimensions")
    suffix = "".join("[]" if extent is None else f"[{extent}]" for extent in extents)
    unsized = extents[:1] == [None]
    shape = [extent or 0 for extent in extents] + [prefix.lanes] * (prefix.lanes > 1)
    initial: list[Immediate | AddressOf] = []
    if initialiser:
        suffix += " = " + " ".join(initialiser.split())
    if initialiser and not prefix.type.endswith("ref"):
        _flatten(initialiser.strip(), shape, initial)
        if unsized:
            shape[0] = -(-len(initial) // max(math.prod(shape[1:]), 1))
        if len(initial) > math.prod(shape):
            raise MalformedError(f"{name} has more initial values than elements")
    size = math.prod(shape) * max(TYPE_BITS[prefix.type] // 8, 1)
    if size > MAX_VARIABLE_BYTES:
        raise MalformedError(f"{name} is larger than the limit of {MAX_VARIABLE_BYTES} bytes")
    variable = Variable(
        name=name,
        space=prefix.space,
        type=prefix.type,
        size=None if unsized and not initialiser else size,
        align=prefix.align,
        prefix=prefix.text,
        suffix=suffix,
        linkage=prefix.linkage,
        initial=tuple(initial),
        line=line,
    )
    return Declaration(variable, None if copies is None else read_integer(copies), prefix.lanes)


def _flatten(text: str, shape: list[int], values: list[Immediate | AddressOf]) -> None:
    if not (text.startswith("{") and text.endswith("}")):
        values.append(_read_element(text))
        return
    inner = text[1:-1]
    if "{" not in inner:
        if inner.strip():
            values.extend(map(_read_element, inner.split(",")))
        return
    if len(shape) < 2:
        raise MalformedError("an initialiser has more levels than its variable")
    stride = math.prod(shape[1:])
    start = len(values)
    for row, part in enumerate(split_list(inner)):
        gap = start + row * stride - len(values)
        if gap < 0 or (gap and len(values) + gap > MAX_PADDED_ELEMENTS):
            raise MalformedError("a row of an initialiser is too long, or its gaps too large")
        values.extend([_ZERO] * gap)
        _flatten(part, shape[1:], values)


@lru_cache(maxsize=1024)
def _read_element(text: str) -> Immediate | AddressOf:
    text = text.strip()
    byte = None
    if masked := _MASKED.fullmatch(text):
        byte, text = len(masked[1]) // 2, masked[2].strip()
    address = _ADDRESS.fullmatch(text)
    if address and address[2] != "WARP_SZ":
        offset = read_integer(address[3]) if address[3] else 0
        return AddressOf(address[1] or address[2], offset, address[1] is not None, byte)
    if byte is None:
        return read_constant(text)
    return read_constant(str(read_integer(text) >> 8 * byte & 0xFF))
