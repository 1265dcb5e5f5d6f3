"""Kernels' parameters as their source declares them, and how that travels inside PTX.

PTX knows only sizes. A front end that knows more adds one comment for each kernel, on a line of
its own anywhere in the module. It has one `Declared` for each PTX parameter:

    rows = pointer_to(number("f32"), "memref<?x4xf32>", shape=(DYNAMIC, 4))
    ptx += comment("scale", [Declared("a", rows), Declared("", number("index"))])

The IR keeps the comment as a `ptx.directive`, and the manifest has it as `Kernel.declared`. It is
no `.pragma`, as ptxas refuses those that it does not know.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cucatch.errors import InputError

DYNAMIC = -1  # an extent that only a launch knows
POINTER_BYTES = 8
NUMBER_BYTES = {
    "bool": 1,
    "bf16": 2,
    **{f"{kind}{8 * size}": size for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": size for size in (2, 4, 8)},
}
CUDA_NUMBERS = {"__half": "f16", "__nv_bfloat16": "bf16"}  # structs around a number's bits

_MARKER = "// cucatch-signature "
_COMMENT = re.compile(rf"^{_MARKER}[^\r\n]*", re.MULTILINE)
_MLIR_NUMBERS = {"i1": "bool", "index": "i64"}


class Type(NamedTuple):
    name: str = ""  # as the source spells it; like all that follows, empty if it is not known
    size: int = 0
    number: str = ""  # the key in `NUMBER_BYTES` of all that it is made of: "f32" for a float4
    target: Type | None = None  # what a pointer points to
    # The extents of the row-major array that a pointer leads to. A C pointer has none. It is None
    # for another layout, in which an offset does not tell the indices.
    shape: tuple[int, ...] | None = ()
    members: tuple[Declared, ...] = ()  # of a struct. An array has `shape`, and one for its items.

    @property
    def is_array(self) -> bool:
        return bool(self.members and self.shape)


class Declared(NamedTuple):
    """A parameter, or a member of one."""

    name: str = ""
    type: Type = Type()
    offset: int = 0  # of a member, in its struct


def number(kind: str, name: str = "") -> Type:
    """`kind` is a key of `NUMBER_BYTES`, or MLIR's `i1` or `index`."""
    known = _MLIR_NUMBERS.get(kind, kind)
    return Type(name or kind, NUMBER_BYTES[known], known)


def pointer_to(target: Type, name: str = "", shape: tuple[int, ...] | None = ()) -> Type:
    return Type(name or (target.name and f"{target.name}*"), POINTER_BYTES, "", target, shape)


def leaves(declared: Declared) -> Iterator[Declared]:
    """The numbers, pointers and opaque parts of a value, named like `grid.rows[1]`."""
    name, whole, offset = declared
    if whole.is_array:
        item = whole.members[0].type
        for position, indices in enumerate(itertools.product(*map(range, whole.shape or ()))):
            suffix = "".join(f"[{index}]" for index in indices)
            yield from leaves(Declared(name + suffix, item, offset + position * item.size))
    elif whole.members:
        for member in whole.members:
            path = ".".join(filter(None, (name, member.name)))
            yield from leaves(Declared(path, member.type, offset + member.offset))
    else:
        yield declared


def comment(kernel: str, parameters: Sequence[Declared]) -> str:
    """A whole line of PTX. `kernel` is the name of its `.entry`."""
    return f"{_MARKER}{json.dumps([kernel, parameters], separators=(',', ':'))}\n"


def comments_in(ptx: str, name: str) -> dict[str, tuple[Declared, ...]]:
    """What the comments in PTX from the file `name` declare, by kernel."""
    found = {}
    for match in _COMMENT.finditer(ptx) if _MARKER in ptx else ():
        try:
            kernel, parameters = json.loads(match[0].removeprefix(_MARKER))
            found[_exactly(str, kernel)] = from_rows(parameters)
        except (ValueError, TypeError, RecursionError):
            line = ptx.count("\n", 0, match.start()) + 1
            raise InputError("this signature comment is damaged: delete it", name, line) from None
    return found


def fitting(
    declared: Mapping[str, tuple[Declared, ...]], kernel: str, sizes: Sequence[int]
) -> tuple[Declared, ...]:
    """A kernel's entry, unless its PTX parameters, of these sizes, contradict that."""
    parameters = declared.get(kernel, ())
    agree = (p.type.size in (0, size) for p, size in zip(parameters, sizes, strict=True))
    return parameters if len(parameters) == len(sizes) and all(agree) else ()


def from_rows(rows: Any) -> tuple[Declared, ...]:
    """Parameters from their JSON. Raises `ValueError` or `TypeError`."""
    return tuple(
        Declared(_exactly(str, name), _type(row), _exactly(int, offset))
        for name, row, offset in rows
    )


def _type(row: Any) -> Type:
    name, size, kind, target, shape, members = row
    if _exactly(int, size) < 0 or kind not in ("", *NUMBER_BYTES):
        raise ValueError(row)
    return Type(
        _exactly(str, name),
        size,
        kind,
        None if target is None else _type(target),
        None if shape is None else tuple(_exactly(int, extent) for extent in shape),
        from_rows(members),
    )


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(value)
    return value
