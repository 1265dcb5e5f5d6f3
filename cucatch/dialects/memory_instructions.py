"""Which bytes each PTX instruction accesses. A size is never guessed."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from cucatch import gaps
from cucatch.dialects.instructions import opcode
from cucatch.dialects.memory_forms import objection
from cucatch.dialects.templates import Bracket, Template
from cucatch.dialects.tensor_copies import BOX, tensor_copy
from cucatch.tensor_maps import MAP_BYTES, MAP_USED_BYTES

_SPACES = ("global", "shared", "shared::cta", "shared::cluster", "local", "const", "param")
_TYPE = re.compile(r"(?:[usbf]|bf|tf)(\d+)(?:x(\d))?")
_SHAPE = re.compile(r"m(\d+)n(\d+)(?:k(\d+))?")
_HANDLES = ("tex", "tld4", "txq", "suld", "sust", "sured", "suq")
_HINTS = ("prefetch", "prefetchu", "applypriority", "createpolicy")
MBARRIER_BYTES = 8
BULK_ALIGN = 16


class Matrix(NamedTuple):
    """A wmma fragment in memory: `lines` rows or columns of `length` elements."""

    lines: int
    length: int
    element_bits: int
    stride: str  # the field that gives the elements from one line to the next


class Touch(NamedTuple):
    """One bracket of an instruction. Run-time parts are given as the text of their field."""

    bracket: Bracket
    space: str
    action: str
    size: int = 0
    align: int = 1
    length: str = ""
    barrier: bool = False
    unchecked: str = ""
    lanes: int = 32  # only the first so many lanes of the warp supply an address
    matrix: Matrix | None = None
    used_bytes: int = 0  # a bit for each byte, if a vector has sinks
    byte_mask: str = ""
    ignored: tuple[str, ...] = ()
    sized_by_map: str = ""


def touches(text: Template) -> list[Touch]:
    if not text.brackets:
        return []
    name, modifiers = opcode(text.opcode)[:2]
    spaces = [m.removesuffix("::cta") for m in modifiers if m in _SPACES] or ["generic"]
    if any(m.startswith("param") for m in modifiers):
        return []
    if name in _HINTS or (name == "cp" and "prefetch" in modifiers):
        return _unchecked(text, spaces, "a cache hint", "hint")
    if name == "fence" and "tensormap::generic" in modifiers:
        return _unchecked(text, spaces, "a fence", "hint")
    if reason := objection(text.opcode, len(text.fields)):
        action = "write" if name in ("st", "stmatrix") else "read"
        return _unchecked(text, [*spaces, spaces[0]], reason, action)
    try:
        return _DESCRIBE.get(name, _unknown)(text, name, modifiers, spaces)
    except (IndexError, ValueError, StopIteration):  # a form that the ISA did not have
        return _unknown(text, name, modifiers, spaces)


def element_bytes(modifiers: tuple[str, ...]) -> int:
    """The size of one element of an instruction's vector."""
    found = next(match for m in reversed(modifiers) if (match := _TYPE.fullmatch(m)))
    return int(found[1]) * int(found[2] or 1) // 8


def _bytes(modifiers: tuple[str, ...]) -> int:
    count = next((int(m[1]) for m in modifiers if m in ("v2", "v4", "v8")), 1)
    return count * element_bytes(modifiers)


def _unchecked(text: Template, spaces: list[str], reason: str, action: str = "read") -> list[Touch]:
    return [
        Touch(bracket, spaces[min(index, len(spaces) - 1)], action, unchecked=reason)
        for index, bracket in enumerate(text.brackets)
    ]


def _unknown(text: Template, name: str, mods: tuple[str, ...], spaces: list[str]) -> list[Touch]:
    if name in _HANDLES:
        return _unchecked(text, [""], gaps.TEXTURE, "write" if name == "sust" else "read")
    if name == "tcgen05":
        return _unchecked(text, spaces, gaps.TENSOR_MEMORY)
    return _unchecked(text, spaces, gaps.UNKNOWN_INSTRUCTION.format(name))


def _mbarrier_at(bracket: Bracket, space: str) -> Touch:
    return Touch(bracket, space, "atomic", MBARRIER_BYTES, MBARRIER_BYTES, barrier=True)


def _plain(text: Template, name: str, mods: tuple[str, ...], spaces: list[str]) -> list[Touch]:
    if "bulk" in mods:  # st.bulk
        return [Touch(text.brackets[0], spaces[0], "write", 0, 8, text.fields[1])]
    action = {"ld": "read", "ldu": "read", "st": "write"}.get(name, "atomic")
    size = _bytes(mods)
    first, *signals = text.brackets  # st.async and red.async also name an mbarrier
    data = Touch(first, spaces[0], action, size, size, barrier=bool(signals))
    if action != "atomic":
        data = data._replace(used_bytes=_outside_sinks(text.fields[action == "write"], size))
    return [data, *(_mbarrier_at(bracket, spaces[0]) for bracket in signals)]


def _outside_sinks(vector: str, size: int) -> int:
    """A `_` in a vector stands for an element that is not read or written."""
    items = vector.strip("{}").split(", ")
    if "_" not in items:
        return 0
    each = size // len(items)
    return sum((1 << each) - 1 << i * each for i, item in enumerate(items) if item != "_")


def _discard(text: Template, name: str, mods: tuple[str, ...], spaces: list[str]) -> list[Touch]:
    size = int(text.fields[1])
    return [Touch(text.brackets[0], spaces[0], "write", size, size)]


def _mbarrier(text: Template, name: str, mods: tuple[str, ...], spaces: list[str]) -> list[Touch]:
    return [_mbarrier_at(bracket, spaces[0]) for bracket in text.brackets]


def _copy(text: Template, name: str, mods: tuple[str, ...], spaces: list[str]) -> list[Touch]:
    if "mbarrier" in mods:
        return _mbarrier(text, name, mods, spaces)
    if "tensor" in mods:
        return _tensor_copy(text, spaces)
    target, source, *signals = text.brackets
    if "bulk" in mods:
        length, waited = text.fields[2], bool(signals)
        action = "atomic" if "reduce" in mods else "write"
        mask = text.fields[-1] if "cp_mask" in mods else ""
        ignored = tuple(text.fields[3:5]) if "ignore_oob" in mods else ()
        written = Touch(target, spaces[0], action, 0, BULK_ALIGN, length, waited, byte_mask=mask)
        return [
            written,
            written._replace(bracket=source, space=spaces[1], action="read", ignored=ignored),
            *(_mbarrier_at(bracket, spaces[0]) for bracket in signals),
        ]
    size = int(text.fields[2])
    masking = text.fields[3 : len(text.fields) - ("L2::cache_hint" in mods)]
    return [
        Touch(target, spaces[0], "write", size, size),
        Touch(source, spaces[1], "read", size, size, masking[0] if masking else ""),
    ]


def _tensor_copy(text: Template, spaces: list[str]) -> list[Touch]:
    """The map itself, and the shared side. The tile has no bracket: see `tensor_copies`."""
    copy = tensor_copy(text)
    if copy is None:
        return _unchecked(text, [*spaces, spaces[0]], gaps.UNKNOWN_TENSOR_COPY)
    is_load = copy.barrier is not None
    box = Touch(copy.box, copy.shared_space, "write" if is_load else "read", 0, BULK_ALIGN)
    # A skipped load's barrier can be completed in its place, if there is just one.
    shared = [box._replace(sized_by_map=BOX, barrier=copy.is_multicast)]
    if copy.barrier is not None:
        shared.append(_mbarrier_at(copy.barrier, copy.shared_space))
    if copy.is_paired:
        shared = [touch._replace(unchecked=gaps.PAIRED_BLOCK) for touch in shared]
    tensor_map = Touch(copy.map, "generic", "read", MAP_USED_BYTES, BULK_ALIGN, barrier=is_load)
    return [tensor_map, *shared]


def _whole_maps(text: Template, name: str, mods: tuple[str, ...], spaces: list[str]) -> list[Touch]:
    if mods[0] not in ("replace", "cp_fenceproxy"):
        return _unknown(text, name, mods, spaces)
    places = zip(text.brackets, spaces, strict=True)
    return [
        Touch(bracket, space, "read" if index else "write", MAP_BYTES, 4)
        for index, (bracket, space) in enumerate(places)
    ]


def _matrix_rows(
    text: Template, name: str, mods: tuple[str, ...], spaces: list[str]
) -> list[Touch]:
    count = next(int(m[1]) for m in mods if m in ("x1", "x2", "x4"))
    action = "read" if name == "ldmatrix" else "write"
    return [Touch(text.brackets[0], spaces[0], action, 16, 16, lanes=8 * count)]


def _fragment(text: Template, name: str, mods: tuple[str, ...], spaces: list[str]) -> list[Touch]:
    m, n, k = map(int, next(match for x in mods if (match := _SHAPE.fullmatch(x))).groups(""))
    role = next(x for x in mods if x in ("a", "b", "c", "d"))
    rows, columns = {"a": (m, k), "b": (k, n)}.get(role, (m, n))
    lines, length = (rows, columns) if "row" in mods else (columns, rows)
    bits = int(next(match for x in reversed(mods) if (match := _TYPE.fullmatch(x)))[1])
    stride = text.fields[2] if len(text.fields) > 2 else str(length)
    action = "read" if "load" in mods else "write"
    # Only the elements' own alignment is certain to be needed by every architecture.
    touch = Touch(text.brackets[0], spaces[0], action, align=max(bits // 8, 1))
    return [touch._replace(matrix=Matrix(lines, length, bits, stride))]


_DESCRIBE: dict[str, Callable[[Template, str, tuple[str, ...], list[str]], list[Touch]]] = {
    **dict.fromkeys(("ld", "ldu", "st", "atom", "red"), _plain),
    **dict.fromkeys(("ldmatrix", "stmatrix"), _matrix_rows),
    "discard": _discard,
    "mbarrier": _mbarrier,
    "cp": _copy,
    "tensormap": _whole_maps,
    "wmma": _fragment,
}
