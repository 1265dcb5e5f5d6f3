"""Addresses of memrefs' elements, each marked with the indices that it must keep to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from cucatch.dialects import cucatch, editing, ptx, state
from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.emitter import Emitter, Index, Unsupported, View
from cucatch.manifest import Array

_LARGEST_DISPLACEMENT = (1 << 31) - 1
_MARK = "mov.element_"  # no PTX: `make_elements` replaces it once the text has been read


def indices_of(out: Emitter, values: Iterable[SSAValue]) -> list[Index]:
    return [out.index(value) for value in values]


def linear(out: Emitter, view: View, indices: Iterable[Index]) -> Index:
    offset = view.offset
    for index, stride in zip(indices, view.strides, strict=True):
        offset = out.multiply_add(index, stride, offset)
    return offset


def address(out: Emitter, view: View, indices: Sequence[Index], lane: int = 0) -> str:
    """`lane` is for a memref whose elements are vectors."""
    if len(indices) != len(view.sizes):
        raise Unsupported(f"use of {len(indices)} indices at rank {len(view.sizes)}")
    distance = out.multiply_add(linear(out, view, indices), view.bytes, lane * view.element.size)
    if isinstance(distance, int) and abs(distance) <= _LARGEST_DISPLACEMENT:
        start = view.base
    else:
        start, distance = out.compute("b64", "add.s64", view.base, distance), 0
    for array, at in reversed(list(_as_seen_from_outside(view, indices))):
        if array.array is not None and at:
            number = out.unit.arrays.setdefault(array.array, len(out.unit.arrays))
            pairs = (out.in_register(n) for pair in zip(at, array.sizes, strict=True) for n in pair)
            start = out.compute("b64", f"{_MARK}{number}.b64", start, *pairs)
    return f"[{start}+{distance}]"


def load(out: Emitter, view: View, indices: Sequence[Index], when: str = "", lane: int = 0) -> str:
    """Gives zero unless the predicate `when` holds."""
    return scalars.load(out, view.space, view.element, address(out, view, indices, lane), when)


def store(
    out: Emitter, view: View, indices: Sequence[Index], value: str, when: str = "", lane: int = 0
) -> None:
    if view.space == "const":
        raise Unsupported("write to constant memory")
    scalars.store(out, view.space, view.element, address(out, view, indices, lane), value, when)


def make_elements(module: ModuleOp, arrays: Sequence[Array]) -> None:
    """Turn the marks that `address` left into `cucatch.element` ops."""
    blocks = [block for f in state.functions(module) for block in editing.blocks_of(f.body)]
    for op in editing.ops_among(blocks, {ptx.ArithOp, ptx.InstOp}):
        if (opcode := ptx.template_of(op).opcode).startswith(_MARK):
            info = cucatch.ArrayAttr(arrays[int(opcode.removeprefix(_MARK).removesuffix(".b64"))])
            element = editing.make(cucatch.ElementOp, op.operands, op.result_types, {"info": info})
            editing.replace_uses(op.results[0], editing.insert_before(op, element).results[0])
            editing.erase(op)


def _as_seen_from_outside(
    view: View, indices: Sequence[Index]
) -> Iterator[tuple[View, Sequence[Index]]]:
    """An element in its own memref, then in each that this is a view of."""
    yield view, indices
    for source, at in view.in_source(indices) if view.in_source else ():
        yield from _as_seen_from_outside(source, at)
