"""Puts the command line's buffers on the device, and lays out its structs, for one kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cucatch import signatures
from cucatch.cli.values import Buffer, Struct, Value
from cucatch.errors import CucatchError
from cucatch.manifest import Kernel
from cucatch.runtime import element_types
from cucatch.runtime.arguments import describe_argument, number_bytes
from cucatch.runtime.declarations import declared_of
from cucatch.runtime.report_text import plural
from cucatch.runtime.sanitizer import Sanitizer
from cucatch.signatures import NUMBER_BYTES, POINTER_BYTES, Declared, Type

Path = tuple[int, ...]  # an argument's position, then its member's in each struct

_LISTED_MEMBERS = 12


def buffers_in(values: Sequence[Value], path: Path = ()) -> Iterator[tuple[Path, Buffer]]:
    for index, value in enumerate(values):
        if isinstance(value, Buffer):
            yield (*path, index), value
        elif isinstance(value, Struct):
            yield from buffers_in(value.members, (*path, index))


class Passer:
    def __init__(self, sanitizer: Sanitizer, kernel: Kernel, *, check_types: bool) -> None:
        self._sanitizer = sanitizer
        self._kernel = kernel
        self._check_types = check_types
        self.pointers: dict[Path, int] = {}  # of each buffer

    def arguments(self, values: Sequence[Value]) -> list[Any]:
        """What to launch with. The launch itself refuses a wrong count or a wrong scalar."""
        if len(values) != len(self._kernel.parameters):
            return list(values)
        pairs = enumerate(zip(values, declared_of(self._kernel), strict=True))
        return [self._argument(index, value, declared) for index, (value, declared) in pairs]

    def _argument(self, index: int, value: Value, declared: Declared) -> Any:
        path, size = (index,), self._kernel.parameters[index].size
        if isinstance(value, Struct) and not value.indirect:
            if declared.type.target is not None:
                raise self._wrong(path, declared, "is a pointer: write &{...} for one to a struct")
            data = self._struct(path, value, declared, repeats=False)
            if len(data) != size:
                given = f"the struct that was given has {len(data):,}"
                raise self._wrong(path, declared, f"takes {plural(size, 'byte')}, but {given}")
            return data
        if isinstance(value, Buffer | Struct):
            return self._pointer(path, value, declared, size)
        return value

    def _pointer(self, path: Path, value: Buffer | Struct, slot: Declared, size: int) -> np.uint64:
        if size != POINTER_BYTES or element_types.holds_no_address(slot.type):
            given = f"the buffer {value.name}" if isinstance(value, Buffer) else "a pointer"
            advice = "; write a struct as {MEMBER, ...}" * bool(slot.type.members)
            problem = f"takes a value of {plural(size, 'byte')}, but was given {given}{advice}"
            raise self._wrong(path, slot, problem)
        if isinstance(value, Struct):
            pointee = Declared(slot.name, slot.type.target or Type())
            data = self._struct(path, value, pointee, repeats=True)
            return np.uint64(self._upload(np.frombuffer(data, np.uint8), "&{...}"))
        problem = element_types.mismatch(value.number, slot.type)
        if problem and self._check_types and value.array.size:
            advice = "add --no-check-types if the kernel is meant to reinterpret its bytes"
            target = element_types.unwrapped(slot.type).target or Type()
            wanted = "'&{BUFFER, ...}'" if target.target else f"{target.number}[...]"
            raise self._wrong(
                path, slot, f"{problem} ({value.name}): give it {wanted}, or {advice}"
            )
        self.pointers[path] = self._upload(value.array, value.name)
        return np.uint64(self.pointers[path])

    def _upload(self, array: np.ndarray[Any, Any], name: str) -> int:
        pointer = self._sanitizer.malloc(array.nbytes, name=name)
        self._sanitizer.write(pointer, array)
        return pointer

    def _struct(self, path: Path, struct: Struct, whole: Declared, *, repeats: bool) -> bytes:
        """With `repeats`, the members may fill several of `whole`, one after another."""
        kind = whole.type
        if not (kind.members or kind.target or NUMBER_BYTES.get(kind.number) == kind.size):
            return self._as_c_would(path, struct)[0]
        slots = [s for s in signatures.leaves(whole) if s.type.number or s.type.size > 1]
        given = self._one_for_each(slots, _flattened(path, struct))
        count, rest = divmod(len(given), max(len(slots), 1))
        if rest or (len(given) != len(slots) and not (repeats and slots)):
            names = [f"{slot.type.name} {slot.name}".strip() for slot in slots]
            listed = ", ".join(names[:_LISTED_MEMBERS]) + ", ..." * (len(names) > _LISTED_MEMBERS)
            problem = f"has {plural(len(slots), 'member')} ({listed}), but was given {len(given)}"
            raise self._wrong(path, whole, problem)
        data = bytearray(max(count, 1) * kind.size)
        for position, (inner, value) in enumerate(given):
            slot = slots[position % len(slots)]
            start = position // len(slots) * kind.size + slot.offset
            data[start : start + slot.type.size] = self._member(inner, value, slot)
        return bytes(data)

    def _one_for_each(
        self, slots: Sequence[Declared], values: Iterable[tuple[Path, Value]]
    ) -> list[tuple[Path, Value]]:
        """A buffer at the start of a member like `float w[64]` stands for its elements."""
        given: list[tuple[Path, Value]] = []
        for path, value in values:
            slot = slots[len(given) % len(slots)] if slots else Declared()
            if isinstance(value, Buffer) and slot.type.number and slot.name.endswith("[0]"):
                given += [(path, element) for element in value.array.flat]
                self.pointers[path] = self._upload(value.array, value.name)  # for --print
            else:
                given.append((path, value))
        return given

    def _member(self, path: Path, value: Value, slot: Declared) -> bytes:
        kind = slot.type
        if isinstance(value, Buffer | Struct):
            return self._pointer(path, value, slot, kind.size).tobytes()
        if isinstance(value, np.generic | bytes):
            data = value if isinstance(value, bytes) else value.tobytes()
            given = "" if isinstance(value, bytes) else element_types.number_in(value.dtype)
            agrees = not self._check_types or element_types.fits(given, kind)
            if len(data) == kind.size and agrees:
                return data
            shown = given or plural(len(data), "byte")
            raise self._wrong(path, slot, f"is of type {kind.name}, but was given {shown}")
        if value is None:
            return bytes(kind.size)
        number = "u64" if kind.target else kind.number
        is_known = NUMBER_BYTES.get(number) == kind.size
        converted = number_bytes(value, number, kind.size) if is_known else None
        if converted is None:
            advice = "" if is_known else ": write it with its type, like i32=5, or as hex=..."
            raise self._wrong(path, slot, f"is of type {kind.name}, but was given {value}{advice}")
        return converted

    def _as_c_would(self, path: Path, struct: Struct) -> tuple[bytes, int]:
        """The bytes and the alignment of a struct that only its members' types describe."""
        data, widest = b"", 1
        for index, value in enumerate(struct.members):
            inner = (*path, index)
            if isinstance(value, int | float) and not isinstance(value, np.generic):
                problem = "has members whose types are not known: write each scalar like i32=5"
                raise self._wrong(path[:1], Declared(), problem)
            if isinstance(value, Struct) and not value.indirect:
                piece, alignment = self._as_c_would(inner, value)
            else:
                if isinstance(value, Buffer | Struct):
                    value = self._pointer(inner, value, Declared(), POINTER_BYTES)
                scalar = np.uint64(0) if value is None else value
                piece = scalar if isinstance(scalar, bytes) else scalar.tobytes()
                alignment = len(piece) if len(piece) in (2, 4, 8) else 1
            data += bytes(-len(data) % alignment) + piece
            widest = max(widest, alignment)
        return data + bytes(-len(data) % widest) or b"\0", widest  # an empty one takes a byte

    def _wrong(self, path: Path, slot: Declared, problem: str) -> CucatchError:
        return CucatchError(f"{describe_argument(self._kernel, path[0], slot.name)} {problem}")


def _flattened(path: Path, struct: Struct) -> Iterator[tuple[Path, Value]]:
    for index, value in enumerate(struct.members):
        if isinstance(value, Struct) and not value.indirect:
            yield from _flattened((*path, index), value)
        else:
            yield (*path, index), value
