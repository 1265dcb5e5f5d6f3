"""Kernels' parameters, as the debug info of a `-G` build describes them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from cucatch import signatures
from cucatch.frontends.cuda_dwarf import Cursor, Entry, Key, Tag, read_entries
from cucatch.ptx_heads import parameter_counts
from cucatch.signatures import DYNAMIC, NUMBER_BYTES, Declared, Type

_UNNAMED = re.compile(r"(?:__C\d+)?")  # as the compiler calls a type that has no name
_ENCODINGS = {2: "bool", 4: "f{}", 5: "i{}", 6: "i{}", 7: "u{}", 8: "u{}"}
_ADD_CONSTANT = b"\x23"  # DW_OP_plus_uconst
_BASE_CLASS = "__b_"  # starts the name of the member that stands for one


def signature_comments(debug_ptx: str) -> str:
    """The `signatures.comment` of each kernel. Debug info that cannot be read states nothing."""
    kernels = parameter_counts(debug_ptx)
    try:
        entries = read_entries(debug_ptx)
        types = _Types(entries)
        return "".join(
            signatures.comment(_linkage_name(entry), types.parameters(entry))
            for entry in entries.values()
            if entry.tag == Tag.FUNCTION and _linkage_name(entry) in kernels
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""


def _linkage_name(function: Entry) -> str:
    keys = (Key.MIPS_LINKAGE_NAME, Key.LINKAGE_NAME, Key.NAME)
    return next((function.values[key] for key in keys if key in function.values), "")


class _Types:
    """`depth` is how many more pointers to follow. It ends the walk of a linked list's type."""

    def __init__(self, entries: dict[int, Entry]) -> None:
        self._entries = entries
        self._known: dict[tuple[int, int], Type] = {}

    def parameters(self, function: Entry) -> list[Declared]:
        parameters = [child for child in function.children if child.tag == Tag.PARAMETER]
        names = [parameter.values.get(Key.NAME, "") for parameter in parameters]
        return [  # the parameters of a pack share its name
            Declared(name if names.count(name) == 1 else "", self._of(parameter, depth=2))
            for name, parameter in zip(names, parameters, strict=True)
        ]

    def _of(self, owner: Entry, depth: int) -> Type:
        if Key.TYPE not in owner.values:
            return Type("void")
        key = (owner.values[Key.TYPE], depth)
        if key not in self._known:
            self._known[key] = self._read(self._entries[key[0]], depth)
        return self._known[key]

    def _read(self, entry: Entry, depth: int) -> Type:
        name, size = entry.values.get(Key.NAME, ""), entry.values.get(Key.BYTE_SIZE, 0)
        match entry.tag:
            case Tag.BASE:
                kind = _ENCODINGS.get(entry.values[Key.ENCODING], "").format(8 * size)
                return Type(name, size, kind if kind in NUMBER_BYTES else "")
            case Tag.ENUMERATION:
                return Type(name, size, f"i{8 * size}" if size in (1, 2, 4, 8) else "")
            case Tag.TYPEDEF:
                return self._of(entry, depth)._replace(name=name)
            case Tag.CONST | Tag.VOLATILE | Tag.RESTRICT:
                return self._of(entry, depth)
            case Tag.POINTER | Tag.REFERENCE:
                return self._pointer(entry, depth)
            case Tag.ARRAY:
                return self._array(entry, depth)
            case Tag.STRUCT | Tag.CLASS | Tag.UNION:
                return self._struct(entry, name, size, depth)
        return Type(name)

    def _pointer(self, entry: Entry, depth: int) -> Type:
        target = self._of(entry, depth - 1) if depth else Type()
        pointee = self._entries.get(entry.values.get(Key.TYPE, -1), entry)
        name = target.name
        if name and pointee.tag == Tag.CONST:
            name = f"{name} const" if name.endswith("*") else f"const {name}"
        sign = "*" if entry.tag == Tag.POINTER else "&"
        if target.is_array:
            rows = (DYNAMIC, *(target.shape or ()))
            name = name.replace("[", f" ({sign})[", 1) if "[" in name else name + sign
            return signatures.pointer_to(target.members[0].type, name, rows)
        return signatures.pointer_to(target, name and name + sign)

    def _array(self, entry: Entry, depth: int) -> Type:
        item = self._of(entry, depth)
        shape = tuple(
            child.values.get(Key.COUNT, child.values.get(Key.UPPER_BOUND, -1) + 1)
            for child in entry.children
            if child.tag == Tag.SUBRANGE
        )
        name = item.name + "".join(f"[{extent}]" for extent in shape)
        size = math.prod(shape) * item.size
        return Type(name, size, item.number, shape=shape, members=(Declared("", item),))

    def _struct(self, entry: Entry, name: str, size: int, depth: int) -> Type:
        if name in signatures.CUDA_NUMBERS:
            return signatures.number(signatures.CUDA_NUMBERS[name], name)
        if _UNNAMED.fullmatch(name):
            name = "union" if entry.tag == Tag.UNION else "struct"
        members = tuple(self._members(entry, depth))
        # The sign makes no difference to what may be passed.
        kinds = {member.type.number.replace("u", "i") for member in members}
        kind = members[0].type.number if len(kinds) == 1 else ""
        if any(Key.BIT_SIZE in child.values for child in entry.children):
            return Type(name, size)
        return Type(name, size, kind, members=() if entry.tag == Tag.UNION else members)

    def _members(self, struct: Entry, depth: int) -> Iterator[Declared]:
        for child in struct.children:
            is_data = child.tag in (Tag.MEMBER, Tag.INHERITANCE)
            if is_data and Key.DECLARATION not in child.values:
                offset = child.values.get(Key.MEMBER_LOCATION, 0)
                if isinstance(offset, bytes):
                    offset = Cursor(offset.removeprefix(_ADD_CONSTANT)).leb128()
                name = child.values.get(Key.NAME, "")
                name = "" if name.startswith(_BASE_CLASS) else name
                yield Declared(name, self._of(child, depth), offset)
