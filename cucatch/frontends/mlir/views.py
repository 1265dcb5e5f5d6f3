"""How memref values are laid out in registers, and how any value is passed along a branch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
)
from xdsl.ir import Attribute

from cucatch.frontends.mlir.emitter import Emitter, Index, Scalar, Unsupported, Value, View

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


def space_of(type_: MemRefType) -> str:
    match type_.memory_space:
        case NoneAttr():
            return ""
        case IntegerAttr() as number if number.value.data in _SPACES:
            return _SPACES[number.value.data]
        case StringAttr(data=name) if name in _SPACES:
            return _SPACES[name]
    raise Unsupported(f"memory space {type_.memory_space}")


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
    supply, element = iter(dynamic), Scalar.of(type_.element_type)
    sizes = merge(type_.get_shape(), supply)
    if isinstance(type_.layout, NoneAttr):
        return View(space, base, element, 0, sizes, row_major(out, sizes))
    offset, *strides = merge(_layout(type_), supply)
    return View(space, base, element, offset, sizes, tuple(strides))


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
    element = Scalar.of(type_.element_type)
    return View(space_of(type_), out.register("b64"), element, offset, sizes, tuple(strides))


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
        else:
            raise Unsupported("transfer between a memref and a scalar")
    overwritten = {target for target, _ in moves}
    for position, (register, value) in enumerate(moves):
        if value in overwritten:
            kind = out.kind_of(register)
            moves[position] = register, out.compute(kind, f"mov.{kind}", value)
    for register, value in moves:
        out.emit(f"mov.{out.kind_of(register)}", register, value)


def _parts(view: View) -> tuple[Index, ...]:
    return (view.base, view.offset, *view.sizes, *view.strides)
