"""How memref values are laid out in registers, and how any value is passed along a branch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    VectorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from cucatch.frontends.mlir.emitter import (
    Emitter,
    Index,
    Scalar,
    Unsupported,
    Value,
    View,
    lanes_of,
    shape_of,
)

_SPACES: dict[int | str, str] = {
    0: "",
    1: "global",
    3: "shared",
    4: "const",
    5: "local",
    "global": "global",
    "workgroup": "shared",
    "shared": "shared",
    "private": "local",
}


def memref_type(value: SSAValue) -> MemRefType:
    if not isinstance(value.type, MemRefType):
        raise Unsupported(f"type {value.type}")
    return value.type


def one_element(type_: MemRefType, space: str = "", base: str = "") -> View:
    """A view of rank 0, with the elements of a type."""
    element = type_.element_type
    lanes = shape_of(element) if isinstance(element, VectorType) else None
    return View(space, base, Scalar.of_each(element), 0, (), (), lanes)


def host_element(type_: MemRefType) -> View:
    """Likewise for memory that the host fills. LLVM packs a vector of i1, and `View` does not."""
    view = one_element(type_)
    if view.lanes is not None and view.element.bits == 1:
        raise Unsupported(f"type {type_}")
    return view


def space_of(type_: MemRefType) -> str:
    match type_.memory_space:
        case NoneAttr():
            return ""
        case IntegerAttr() as number if number.value.data in _SPACES:
            return _SPACES[number.value.data]
        case StringAttr(data=name) if name in _SPACES:
            return _SPACES[name]
    raise Unsupported(f"memory space {type_.memory_space}")


def numbers_of(op: Operation, name: str) -> list[int]:
    found = op.properties[name]
    if isinstance(found, DenseArrayBase):
        return [int(number) for number in found.get_values()]
    assert isinstance(found, ArrayAttr)
    return [item.value.data for item in found.data if isinstance(item, IntegerAttr)]


def dimensions_of(found: Attribute) -> list[int]:
    """The results of an affine map that only picks and reorders its dimensions."""
    assert isinstance(found, AffineMapAttr)
    picked = [item.position for item in found.data.results if isinstance(item, AffineDimExpr)]
    if len(picked) != len(found.data.results):
        raise Unsupported(f"map {found}")
    return picked


def merge(static: Iterable[int | None], dynamic: Iterable[Index]) -> tuple[Index, ...]:
    """Fill the gaps in a list of numbers from `dynamic`, in order."""
    supply = iter(dynamic)
    merged = tuple(next(supply, None) if n in (None, DYNAMIC_INDEX) else n for n in static)
    filled = tuple(item for item in merged if item is not None)
    if len(filled) != len(merged):
        raise Unsupported("list with too few dynamic values")
    return filled


def row_major(out: Emitter, sizes: Sequence[Index]) -> tuple[Index, ...]:
    strides: list[Index] = [1]
    for size in reversed(sizes[1:]):
        strides.append(out.multiply_add(strides[-1], size))
    return tuple(reversed(strides[: len(sizes)]))


def make_view(
    out: Emitter, type_: MemRefType, space: str, base: str, dynamic: Iterable[Index]
) -> View:
    """`dynamic` gives what the type leaves open: sizes, then the offset, then strides."""
    supply, view = iter(dynamic), one_element(type_, space, base)
    sizes = merge(type_.get_shape(), supply)
    if isinstance(type_.layout, NoneAttr):
        return replace(view, sizes=sizes, strides=row_major(out, sizes))
    offset, *strides = merge(_layout(type_), supply)
    return replace(view, offset=offset, sizes=sizes, strides=tuple(strides))


def _layout(type_: MemRefType) -> list[int | None]:
    layout = type_.layout
    if not isinstance(layout, StridedLayoutAttr) or len(layout.strides) != type_.get_num_dims():
        raise Unsupported(f"layout {layout}")
    return [layout.get_offset(), *layout.get_strides()]


def in_space(out: Emitter, view: View, space: str) -> View:
    if view.space == space:
        return view
    base = view.base
    if view.space:
        base = out.compute("b64", f"cvta.{view.space}.u64", base)
    if space:
        base = out.compute("b64", f"cvta.to.{space}.u64", base)
    return replace(view, space=space, base=base)


def variable(out: Emitter, type_: Attribute) -> Value:
    """Registers that can hold any value of a type."""
    if isinstance(type_, VectorType):
        return lanes_of(shape_of(type_), lambda _: out.register(Scalar.of_each(type_).kind))
    if not isinstance(type_, MemRefType):
        return out.register(Scalar.of(type_).kind)

    def open_or(number: int | None) -> Index:
        return out.register("b64") if number is None or number == DYNAMIC_INDEX else number

    sizes = tuple(map(open_or, type_.get_shape()))
    if isinstance(type_.layout, NoneAttr):
        layout = [0, *(type_.get_strides() or ())]
    else:
        layout = _layout(type_)
    offset, *strides = map(open_or, layout)
    view = one_element(type_, space_of(type_), out.register("b64"))
    return replace(view, offset=offset, sizes=sizes, strides=tuple(strides))


def assign(out: Emitter, targets: Sequence[Value], sources: Sequence[Value]) -> None:
    """Copy all values at once: a source may also be a target, as when a loop swaps two."""
    if len(targets) != len(sources):
        raise Unsupported(f"transfer of {len(sources)} values where {len(targets)} are expected")
    moves: list[tuple[str, Index]] = []
    for target, source in zip(targets, sources, strict=True):
        if isinstance(target, View) and isinstance(source, View):
            pairs = zip(_parts(target), _parts(in_space(out, source, target.space)), strict=False)
            moves += [(to, value) for to, value in pairs if isinstance(to, str)]
        elif isinstance(target, str) and isinstance(source, str):
            moves.append((target, source))
        elif isinstance(target, np.ndarray) and isinstance(source, np.ndarray):
            moves += zip(target.flat, source.flat, strict=True)
        else:
            raise Unsupported("transfer between values of different types")
    overwritten = {target for target, _ in moves}
    for position, (register, value) in enumerate(moves):
        if value in overwritten:
            kind = out.kind_of(register)
            moves[position] = register, out.compute(kind, f"mov.{kind}", value)
    for register, value in moves:
        out.emit(f"mov.{out.kind_of(register)}", register, value)


def _parts(view: View) -> tuple[Index, ...]:
    return (view.base, view.offset, *view.sizes, *view.strides)
