"""Translates the `vector` ops that touch memory. Each lane is an access of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects import vector
from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from cucatch.frontends.mlir import addressing, memrefs, scalars
from cucatch.frontends.mlir.addressing import indices_of
from cucatch.frontends.mlir.emitter import (
    Emitter,
    Handlers,
    Index,
    Scalar,
    Unsupported,
    Value,
    Vector,
    View,
    shape_of,
)
from cucatch.frontends.mlir.linear_indices import basis_of, delinearize, linearize
from cucatch.frontends.mlir.views import memref_type

HANDLERS = Handlers()


class _Lane(NamedTuple):
    indices: Sequence[Index]
    when: str = ""  # the predicate under which it is accessed


def _view(out: Emitter, buffer: SSAValue, lanes: SSAValue) -> View:
    if not isinstance(buffer.type, MemRefType):
        raise Unsupported(f"type {buffer.type}")
    view = out.view(buffer)
    if view.lanes is not None or view.element != Scalar.of_each(lanes.type):
        raise Unsupported(f"transfer between {lanes.type} and {buffer.type}")
    return view


def _end_to_end(out: Emitter, view: View, rank: int) -> View:
    """Lets the last index run on from one row into the next, within the last `rank` dimensions."""
    if rank < 2:
        return view
    basis = view.sizes[1 - rank :]

    def in_source(indices: Sequence[Index]) -> list[tuple[View, Sequence[Index]]]:
        position = linearize(out, indices[-rank:], basis)
        return [(view, [*indices[:-rank], *delinearize(out, position, basis)])]

    return replace(view, array=None, in_source=in_source)


def _as_indexed(out: Emitter, view: View, indices: Sequence[SSAValue]) -> View:
    """A vector of a collapsed memref may span rows, and still does once the collapse is folded.

    That leaves its last indices as the results of one `affine.delinearize_index` by their sizes.
    """
    origin = indices[-1].owner if indices else None
    if not isinstance(origin, Operation) or origin.name != "affine.delinearize_index":
        return view
    rank = len(origin.results)
    is_folded = tuple(indices[-rank:]) == tuple(origin.results)
    if is_folded and basis_of(out, origin, rank) == view.sizes[1 - rank :]:
        return _end_to_end(out, view, rank)
    return view


def _load(
    out: Emitter, view: View, lanes: Iterable[_Lane], result: SSAValue, rest: Vector | str = ""
) -> Vector:
    """`rest` is for the lanes that are left out."""
    shape, found = shape_of(result.type), []
    for lane, other in zip(lanes, np.broadcast_to(np.array(rest, object), shape).flat, strict=True):
        value = addressing.load(out, view, lane.indices, lane.when)
        if lane.when:
            value = scalars.select(out, view.element.kind, lane.when, value, other)
        found.append(value)
    return np.array(found, object).reshape(shape)


def _store(out: Emitter, view: View, lanes: Iterable[_Lane], value: SSAValue) -> None:
    for lane, register in zip(lanes, out.vector(value).flat, strict=True):
        addressing.store(out, view, lane.indices, register, lane.when)


def _slice(
    out: Emitter, start: Sequence[Index], shape: Sequence[int], mask: Vector | None = None
) -> Iterator[_Lane]:
    """A vector's dimensions are the memref's last ones."""
    if not start and set(shape) <= {1}:
        shape = ()
    if len(shape) > len(start):
        raise Unsupported(f"vector of rank {len(shape)} in a memref of rank {len(start)}")
    for number, at in enumerate(np.ndindex(*shape)):
        steps = (0,) * (len(start) - len(shape)) + at
        indices = [out.multiply_add(a, 1, b) for a, b in zip(start, steps, strict=True)]
        yield _Lane(indices, "" if mask is None else mask.flat[number])


def load_slice(out: Emitter, buffer: SSAValue, start: Sequence[Index], result: SSAValue) -> Vector:
    return _load(out, _view(out, buffer, result), _slice(out, start, shape_of(result.type)), result)


def store_slice(out: Emitter, buffer: SSAValue, start: Sequence[Index], value: SSAValue) -> None:
    _store(out, _view(out, buffer, value), _slice(out, start, shape_of(value.type)), value)


@HANDLERS.add("vector.load")
def _plain_load(out: Emitter, op: vector.LoadOp) -> Value:
    if (view := out.view(op.base)).lanes is not None:
        return memrefs.load_element(out, view, indices_of(out, op.indices))
    lanes = _slice(out, indices_of(out, op.indices), shape_of(op.result.type))
    return _load(
        out, _as_indexed(out, _view(out, op.base, op.result), op.indices), lanes, op.result
    )


@HANDLERS.add("vector.store")
def _plain_store(out: Emitter, op: vector.StoreOp) -> None:
    if (view := out.view(op.base)).lanes is not None:
        memrefs.store_element(out, view, indices_of(out, op.indices), out.vector(op.vector))
    else:
        lanes = _slice(out, indices_of(out, op.indices), shape_of(op.vector.type))
        _store(out, _as_indexed(out, _view(out, op.base, op.vector), op.indices), lanes, op.vector)


def _masked_lanes(out: Emitter, op: Operation) -> Iterator[_Lane]:
    """The operands are a memref, indices, perhaps a vector of offsets, a mask and a vector."""
    *where, mask = op.operands[1:-1]
    enabled = out.vector(mask)
    if (outer := out.masks.get(op)) is not None:
        enabled = np.vectorize(out.both, [object])(enabled, outer)
    if op.name in ("vector.maskedload", "vector.maskedstore"):
        yield from _slice(out, indices_of(out, where), enabled.shape, enabled)
        return
    offsets = where.pop() if op.name in ("vector.gather", "vector.scatter") else None
    *row, column = indices_of(out, where)
    for number, when in enumerate(enabled.flat):
        if offsets is None:  # the lanes that are enabled lie side by side
            yield _Lane([*row, column], when)
            column = out.multiply_add(scalars.select(out, "b64", when, 1, 0), 1, column)
        else:
            given, scalar = out.vector(offsets).flat[number], Scalar.of_each(offsets.type)
            offset = scalars.resize(out, given, scalar, Scalar(64), signed=True)
            yield _Lane([*row, out.multiply_add(offset, 1, column)], when)


def _masked_view(out: Emitter, op: Operation) -> View:
    """Vectorisers gather from any row by an offset from the first."""
    buffer = op.operands[0]
    view = _view(out, buffer, op.operands[-1])
    if op.name not in ("vector.gather", "vector.scatter"):
        return _as_indexed(out, view, op.operands[1:-2])
    if len(view.sizes) < 2 or _is_contiguous(view, buffer):
        return _end_to_end(out, view, len(view.sizes))
    return view.without_shape()


def _is_contiguous(view: View, buffer: SSAValue) -> bool:
    type_ = memref_type(buffer)
    packed = MemRefType(type_.element_type, type_.get_shape()).get_strides() or ()
    return isinstance(type_.layout, NoneAttr) or view.strides == tuple(packed)


@HANDLERS.add("vector.maskedload", "vector.gather", "vector.expandload")
def _masked_load(out: Emitter, op: Operation) -> Vector:
    view, rest = _masked_view(out, op), out.vector(op.operands[-1])
    return _load(out, view, _masked_lanes(out, op), op.results[0], rest)


@HANDLERS.add("vector.maskedstore", "vector.scatter", "vector.compressstore")
def _masked_store(out: Emitter, op: Operation) -> None:
    _store(out, _masked_view(out, op), _masked_lanes(out, op), op.operands[-1])


def _transferred(
    out: Emitter, op: vector.TransferReadOp | vector.TransferWriteOp, view: View, lanes: SSAValue
) -> Iterator[_Lane]:
    """A lane is left out beyond the end of a dimension, unless the op says that none is."""
    results = enumerate(op.permutation_map.data.results)
    axes = dict(sorted((e.position, axis) for axis, e in results if isinstance(e, AffineDimExpr)))
    masks = [out.masks.get(op), None if op.mask is None else out.vector(op.mask)]
    for at in np.ndindex(*shape_of(lanes.type)):
        indices, when = indices_of(out, op.indices), ""
        for dimension, axis in axes.items():
            index = indices[dimension] = out.multiply_add(indices[dimension], 1, at[axis])
            if not op.in_bounds.data[axis].value.data:
                size = view.sizes[dimension]
                when = out.both(
                    when, out.compute("pred", "setp.lt.s64", out.in_register(index), size)
                )
        for mask in masks:  # its dimensions are in the memref's order
            if mask is not None:
                when = out.both(
                    when, mask[tuple(at[axis] for axis in axes.values())] if axes else mask.item()
                )
        yield _Lane(indices, when)


@HANDLERS.add("vector.transfer_read")
def _read(out: Emitter, op: vector.TransferReadOp) -> Vector:
    view = _view(out, op.source, op.result)
    return _load(
        out, view, _transferred(out, op, view, op.result), op.result, out.scalar(op.padding)
    )


@HANDLERS.add("vector.transfer_write")
def _write(out: Emitter, op: vector.TransferWriteOp) -> None:
    view = _view(out, op.source, op.vector)
    _store(out, view, _transferred(out, op, view, op.vector), op.vector)
