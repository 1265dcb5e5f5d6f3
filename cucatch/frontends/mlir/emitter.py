"""Writes one kernel as PTX text, in which registers may be assigned more than once."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    BFloat16Type,
    Float16Type,
    Float32Type,
    Float64Type,
    IndexType,
    IntegerType,
    MemRefType,
    VectorType,
)
from xdsl.ir import Attribute, Operation, SSAValue

from cucatch.analysis.locations import error_at, file_location
from cucatch.manifest import Array

Index = int | str  # a known number, or a 64-bit register
Vector = NDArray[Any]  # a register for each lane

_MOST_LANES = 4096
_WAY_ROUND = (
    "lower the file to PTX with `mlir-opt --gpu-lower-to-nvvm-pipeline=cubin-format=isa`, "
    "and give cucatch the result"
)
# That pipeline does not take these dialects either.
_EARLIER_STEPS = {
    "linalg": "run `mlir-opt --convert-linalg-to-loops` first",
    "tensor": "run `mlir-opt --one-shot-bufferize` first",
    "bufferization": "run `mlir-opt --one-shot-bufferize` first",
}
_REGISTER_PREFIXES = {"pred": "p", "b16": "rs", "b32": "r", "b64": "rd", "f32": "f", "f64": "fd"}
_KINDS = {prefix: kind for kind, prefix in _REGISTER_PREFIXES.items()}
_FLOAT_BITS: dict[type[Attribute], int] = {Float16Type: 16, Float32Type: 32, Float64Type: 64}


class Unsupported(Exception):
    """What cannot be translated, as a noun phrase. It is reported at the current op."""


def refusal(what: str, op: str = "") -> str:
    return f"unsupported {what}: {_EARLIER_STEPS.get(op.partition('.')[0], _WAY_ROUND)}"


@dataclass(frozen=True)
class Scalar:
    """An i1 lives in a predicate, a narrow integer sign-extended, and a narrow float as an f32."""

    bits: int
    floating: bool = False
    is_bf16: bool = False

    @staticmethod
    def of_each(type_: Attribute) -> Scalar:
        """A scalar type, or that of a vector's lanes."""
        return Scalar.of(type_.element_type if isinstance(type_, VectorType) else type_)

    @staticmethod
    def of(type_: Attribute) -> Scalar:
        if isinstance(type_, IndexType):
            return Scalar(64)
        if isinstance(type_, IntegerType) and type_.bitwidth in (1, 8, 16, 32, 64):
            return Scalar(type_.bitwidth)
        if type(type_) in _FLOAT_BITS:
            return Scalar(_FLOAT_BITS[type(type_)], floating=True)
        if isinstance(type_, BFloat16Type):
            return Scalar(16, floating=True, is_bf16=True)
        raise Unsupported(f"type {type_}")

    @property
    def width(self) -> int:
        """Of the register that arithmetic is done in."""
        return max(self.bits, 32)

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def kind(self) -> str:
        return "pred" if self.bits == 1 else f"{'f' if self.floating else 'b'}{self.width}"


def shape_of(type_: Attribute) -> tuple[int, ...]:
    """A vector's."""
    if not isinstance(type_, VectorType) or any(type_.get_scalable_dims()):
        raise Unsupported(f"type {type_}")
    if not 0 < type_.element_count() <= _MOST_LANES:
        raise Unsupported(f"size of {type_}")
    return type_.get_shape()


def lanes_of(shape: Sequence[int], make: Callable[[tuple[int, ...]], str]) -> Vector:
    return np.array([make(at) for at in np.ndindex(*shape)], object).reshape(shape)


@dataclass(frozen=True)
class View:
    """A memref. The offset and strides count elements, so `base` stays the allocation's start."""

    space: str  # "" for a generic address
    base: str
    element: Scalar
    offset: Index
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    lanes: tuple[int, ...] | None = None  # the shape of its elements, if they are vectors
    array: Array | None = None  # its names, if its indices must keep to its sizes
    # For a view of another memref: where in that an element lies.
    in_source: Callable[[Sequence[Index]], Sequence[tuple[View, Sequence[Index]]]] | None = None
    carved: View | None = None  # the `memref.view` that starts at `base`, with its rows end to end

    @property
    def bytes(self) -> int:
        """Of an element."""
        return self.element.size * math.prod(self._padded_lanes)

    @property
    def _padded_lanes(self) -> tuple[int, ...]:
        """Each row of a vector takes a power of two."""
        *rows, columns = self.lanes or (1,)
        return (*rows, 1 << (columns - 1).bit_length())

    def lane_number(self, at: Sequence[int]) -> int:
        return int(np.ravel_multi_index(at or (0,), self._padded_lanes))

    def without_shape(self) -> View:
        """Only its buffer bounds this one."""
        return replace(self, array=None, in_source=None)


Value = str | View | Vector
Handler = Callable[["Emitter", Any], Value | Sequence[Value] | None]
_H = TypeVar("_H", bound=Handler)


class Handlers(dict[str, Handler]):
    """By op name, the function that translates it and returns its results."""

    def add(self, *names: str) -> Callable[[_H], _H]:
        def register(handler: _H) -> _H:
            self.update(dict.fromkeys(names, handler))
            return handler

        return register


@dataclass
class Unit:
    """What the kernels of one PTX module share."""

    files: dict[str, int] = field(default_factory=dict)
    declarations: list[str] = field(default_factory=list)
    symbols: dict[Operation, str] = field(default_factory=dict)
    names: set[str] = field(default_factory=lambda: {"malloc", "free", "vprintf", "WARP_SZ"})
    arrays: dict[Array, int] = field(default_factory=dict)  # numbered as they are met
    functions: set[str] = field(default_factory=set)  # the CUDA C++ of those that are called

    def declare(self, text: str) -> None:
        if text not in self.declarations:
            self.declarations.append(text)

    def unique_name(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        name = stem = stem if stem[:1].isalpha() else f"buffer_{stem}"
        count = 0
        while name in self.names:
            count += 1
            name = f"{stem}_{count}"
        self.names.add(name)
        return name


class Emitter:
    def __init__(self, unit: Unit, handlers: Mapping[str, Handler]) -> None:
        self.unit = unit
        self.values: dict[SSAValue, Value] = {}
        self.constants: dict[str, int] = {}  # by register
        self.variables: list[str] = []
        self.masks: dict[Operation, Vector] = {}  # of the ops inside a `vector.mask`
        self.callers: list[Operation] = []  # the functions being inlined
        self._handlers = handlers
        self._lines: list[str] = []
        self._counts: Counter[str] = Counter()
        self._place = self._written_place = ""

    def translate(self, op: Operation) -> None:
        with self.at(op):
            if op.name not in self._handlers:
                raise Unsupported(f"operation '{op.name}'")
            try:
                results = self._handlers[op.name](self, op)
                values = [results] if isinstance(results, str | View | np.ndarray) else results
                self.values.update(zip(op.results, values or (), strict=True))
                for result in op.results:
                    self._check_shape(result)
            except (ValueError, LookupError, TypeError, AssertionError):
                # Verifiers check much less than MLIR's own do.
                raise error_at(
                    op, f"'{op.name}' op: its operands, types or attributes disagree"
                ) from None

    def _check_shape(self, value: SSAValue) -> None:
        found = self.values[value]
        is_vector = isinstance(value.type, VectorType)
        if getattr(found, "shape", None) != (shape_of(value.type) if is_vector else None):
            raise ValueError(value.type)

    @contextmanager
    def at(self, op: Operation) -> Iterator[None]:
        """What is emitted or refused inside belongs to `op`."""
        outer = self._place
        if (location := file_location(op)) is not None:
            file, line, column = location
            index = self.unit.files.setdefault(file, len(self.unit.files) + 1)
            self._place = f".loc {index} {line} {column}"
        try:
            yield
        except Unsupported as error:
            within = "" if op.name in str(error) else f" in '{op.name}'"
            raise error_at(op, refusal(f"{error}{within}", op.name)) from None
        self._place = outer

    def scalar(self, value: SSAValue) -> str:
        register = self.values[value]
        if not isinstance(register, str):
            raise Unsupported(f"type {value.type}")
        return register

    def view(self, value: SSAValue) -> View:
        view = self.values[value]
        assert isinstance(view, View)
        return self.named(view, value)

    @staticmethod
    def named(view: View, value: SSAValue) -> View:
        """Its indices are then held to its sizes."""
        assert isinstance(value.type, MemRefType)
        if view.space == "shared" and 0 in value.type.get_shape():  # the launch gives the size
            return replace(view, array=None)
        return replace(view, array=Array(value.name_hint or "memref", str(value.type.element_type)))

    def vector(self, value: SSAValue) -> Vector:
        lanes = self.values[value]
        if not isinstance(lanes, np.ndarray):
            raise Unsupported(f"type {value.type}")
        return lanes

    def in_register(self, index: Index) -> str:
        if isinstance(index, str):
            return index
        register = self.compute("b64", "mov.b64", index)
        self.constants[register] = index
        return register

    def both(self, first: str, second: str) -> str:
        """Of two predicates. An empty one always holds."""
        return (
            self.compute("pred", "and.pred", first, second) if first and second else first or second
        )

    def call(self, function: str, arguments: Sequence[str], kind: str = "") -> str:
        """`kind` is that of the result, if there is one."""
        result = kind and self.register(kind)
        self.emit("call", *[f"({result})"] * bool(kind), function, f"({', '.join(arguments)})")
        return result

    def index(self, value: SSAValue) -> Index:
        register = self.scalar(value)
        return self.constants.get(register, register)

    def register(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"%{_REGISTER_PREFIXES[kind]}{self._counts[kind] - 1}"

    def kind_of(self, register: str) -> str:
        return _KINDS[register.strip("%0123456789")]

    def label(self) -> str:
        self._counts["label"] += 1
        return f"$L{self._counts['label']}"

    def mark(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def emit(self, opcode: str, *operands: Index, when: str = "") -> None:
        if self._place != self._written_place:
            self._lines.append(f"\t{self._place}")
            self._written_place = self._place
        opcode = f"@{when} {opcode}" if when else opcode
        self._lines.append(f"\t{opcode} {', '.join(map(str, operands))}".rstrip() + ";")

    def compute(self, kind: str, opcode: str, *operands: Index) -> str:
        result = self.register(kind)
        self.emit(opcode, result, *operands)
        return result

    def multiply_add(self, a: Index, b: Index, c: Index = 0) -> Index:
        """`a * b + c`, folded as far as it is known."""
        if isinstance(a, int) and isinstance(b, int):
            a, b = a * b, 1
        elif isinstance(a, int):
            a, b = b, a
        if b != 1:
            a = self.compute("b64", "mul.lo.s64", a, b) if b else 0
        if isinstance(a, int) and isinstance(c, int):
            return a + c
        if a == 0 or c == 0:
            return a or c
        return self.compute("b64", "add.s64", *((c, a) if isinstance(c, str) else (a, c)))

    @contextmanager
    def counting(self, counter: str, limit: Index, step: Index) -> Iterator[None]:
        """A loop round what is emitted inside, in the shape that nvcc gives one."""
        suffix, again, done = "s" + self.kind_of(counter)[1:], self.label(), self.label()
        self.emit(f"@{self.compute('pred', f'setp.ge.{suffix}', counter, limit)} bra", done)
        self.mark(again)
        yield
        self.emit(f"add.{suffix}", counter, counter, step)
        self.emit(f"@{self.compute('pred', f'setp.lt.{suffix}', counter, limit)} bra", again)
        self.mark(done)

    def body(self) -> str:
        registers = [
            f".reg .{kind} %{prefix}<{self._counts[kind]}>;"
            for kind, prefix in _REGISTER_PREFIXES.items()
            if self._counts[kind]
        ]
        declarations = [f"\t{line}" for line in registers + self.variables]
        return "\n".join(["{", *declarations, *self._lines, "}"])
