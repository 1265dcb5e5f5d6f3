"""Translates the `memref` ops that view a buffer in another way.

A view keeps where its elements lie in its source, so that an access is held to both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import memref
from xdsl.ir import Operation

from cucatch.frontends.mlir.addressing import indices_of, linear
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Index, Unsupported, Value, View
from cucatch.frontends.mlir.linear_indices import delinearize, linearize
from cucatch.frontends.mlir.views import (
    dimensions_of,
    in_space,
    make_view,
    memref_type,
    merge,
    row_major,
    space_of,
)

HANDLERS = Handlers()

_Places = list[tuple[View, Sequence[Index]]]


def _window(
    out: Emitter, op: memref.SubviewOp | memref.ReinterpretCastOp
) -> list[tuple[Index, ...]]:
    """The op's offsets, sizes and strides."""
    static = (op.static_offsets, op.static_sizes, op.static_strides)
    dynamic = (op.offsets, op.sizes, op.strides)
    return [merge(s.get_values(), indices_of(out, d)) for s, d in zip(static, dynamic, strict=True)]


@HANDLERS.add("memref.subview")
def _subview(out: Emitter, op: memref.SubviewOp) -> View:
    source = out.view(op.source)
    offsets, sizes, steps = _window(out, op)
    if not len(offsets) == len(sizes) == len(steps) == len(source.sizes):
        raise Unsupported("window whose rank is not the source's")
    strides = [out.multiply_add(a, b) for a, b in zip(source.strides, steps, strict=True)]
    kept = _kept_dimensions(op.static_sizes.get_values(), memref_type(op.result).get_shape())

    def in_source(indices: Sequence[Index]) -> _Places:
        given = dict(zip(kept, indices, strict=True))
        pairs = enumerate(zip(steps, offsets, strict=True))
        return [(source, [out.multiply_add(given.get(d, 0), *pair) for d, pair in pairs])]

    return replace(
        source,
        offset=linear(out, source, offsets),
        sizes=tuple(sizes[i] for i in kept),
        strides=tuple(strides[i] for i in kept),
        in_source=in_source,
    )


def _kept_dimensions(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """A subview may drop dimensions of size 1. Which of several makes no difference."""
    kept: list[int] = []
    for position, size in enumerate(sizes):
        spare = len(sizes) - position > len(shape) - len(kept)
        if not (size == 1 and spare and shape[len(kept) : len(kept) + 1] != (1,)):
            kept.append(position)
    if len(kept) != len(shape):
        raise Unsupported("result shape that does not match the sizes")
    return kept


@HANDLERS.add("memref.reinterpret_cast")
def _reinterpret(out: Emitter, op: memref.ReinterpretCastOp) -> View:
    """It starts again from the buffer, or from the part that a `memref.view` carved out of one."""
    offsets, sizes, strides = _window(out, op)
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise Unsupported("list of offsets or strides")
    whole = out.view(op.source).without_shape()
    view = replace(whole, offset=offsets[0], sizes=sizes, strides=strides)
    if (carved := view.carved) is None:
        return view
    return replace(view, in_source=lambda indices: [(carved, [linear(out, view, indices)])])


@HANDLERS.add("memref.extract_strided_metadata")
def _take_apart(out: Emitter, op: memref.ExtractStridedMetaDataOp) -> list[Value]:
    view = out.view(op.source)
    buffer = replace(view.without_shape(), offset=0, sizes=(), strides=())
    return [buffer, *map(out.in_register, (view.offset, *view.sizes, *view.strides))]


@HANDLERS.add("memref.view")
def _view_bytes(out: Emitter, op: memref.ViewOp) -> View:
    source, shift = out.view(op.source), out.index(op.byte_shift)
    base = out.compute("b64", "add.s64", source.base, out.multiply_add(source.offset, 1, shift))
    view = make_view(out, memref_type(op.result), source.space, base, indices_of(out, op.sizes))

    def in_bytes(position: Index) -> _Places:
        first = out.multiply_add(position, view.bytes, shift)
        ends = dict.fromkeys((first, out.multiply_add(first, 1, view.bytes - 1)))
        return [(source, [end]) for end in ends]

    count = _product(out, view.sizes)
    flat = replace(view, sizes=(count,), strides=(1,), in_source=lambda at: in_bytes(*at))
    return replace(
        view,
        in_source=lambda indices: in_bytes(linear(out, view, indices)),
        carved=out.named(flat, op.result),
    )


@HANDLERS.add("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(out: Emitter, op: Operation) -> View:
    view, space = out.view(op.operands[0]), space_of(memref_type(op.results[0]))
    return in_space(out, view, space or view.space)


@HANDLERS.add("memref.transpose")
def _transpose(out: Emitter, op: Operation) -> View:
    source, order = out.view(op.operands[0]), dimensions_of(op.properties["permutation"])
    return replace(
        source,
        sizes=tuple(source.sizes[d] for d in order),
        strides=tuple(source.strides[d] for d in order),
        in_source=lambda at: [(source, [at[order.index(d)] for d in range(len(source.sizes))])],
    )


@HANDLERS.add("vector.type_cast")
def _unpack_vectors(out: Emitter, op: Operation) -> View:
    """Its outer dimensions move between a memref's shape and its elements'."""
    source, type_ = out.view(op.operands[0]), memref_type(op.results[0])
    view, given = make_view(out, type_, source.space, source.base, ()), memref_type(op.operands[0])
    sizes = (given.element_count() * source.bytes, type_.element_count() * view.bytes)
    if source.offset != 0 or sizes[0] != sizes[1]:  # they differ if only one's rows are padded
        raise Unsupported(f"cast from {given} to {type_}")
    return view


@HANDLERS.add("memref.collapse_shape")
def _collapse(out: Emitter, op: memref.CollapseShapeOp) -> View:
    source = out.view(op.src)
    groups = _groups(op, len(source.sizes))
    sizes: list[Index] = []
    strides: list[Index] = []
    for group in groups:
        innermost = next((d for d in reversed(group) if source.sizes[d] != 1), group[-1])
        sizes.append(_product(out, [source.sizes[d] for d in group]))
        strides.append(source.strides[innermost])

    def in_source(indices: Sequence[Index]) -> _Places:
        at: list[Index] = []
        for index, group in zip(indices, groups, strict=True):
            at += delinearize(out, index, [source.sizes[d] for d in group[1:]])
        return [(source, at or [0] * len(source.sizes))]

    # It has just its source's elements, so only what that is a view of can add a limit.
    limits = in_source if source.in_source else None
    return replace(source, sizes=tuple(sizes), strides=tuple(strides), in_source=limits)


@HANDLERS.add("memref.expand_shape")
def _expand(out: Emitter, op: memref.ExpandShapeOp) -> View:
    source = out.view(op.src)
    sizes = merge(op.static_output_shape.get_values(), indices_of(out, op.output_shape))
    groups = _groups(op, len(sizes))
    strides = [
        out.multiply_add(inner, outer)
        for group, outer in zip(groups, source.strides, strict=False)
        for inner in row_major(out, [sizes[d] for d in group])
    ]

    def in_source(indices: Sequence[Index]) -> _Places:
        at = [linearize(out, [indices[d] for d in g], [sizes[d] for d in g[1:]]) for g in groups]
        return [(source, at)]

    strides += [1] * (len(sizes) - len(strides))
    return replace(source, sizes=sizes, strides=tuple(strides), in_source=in_source)


def _product(out: Emitter, sizes: Sequence[Index]) -> Index:
    count: Index = 1
    for size in sizes:
        count = out.multiply_add(count, size)
    return count


def _groups(op: memref.AlterShapeOperation, rank: int) -> list[list[int]]:
    groups = [[item.value.data for item in group] for group in op.reassociation]
    if groups and (not all(groups) or sum(map(len, groups)) != rank):
        raise Unsupported(f"reassociation {groups} at rank {rank}")
    return groups
