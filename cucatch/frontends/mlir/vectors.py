"""Translates the `vector` ops that touch no memory. A vector is an array of registers."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import vector
from xdsl.ir import Operation

from cucatch.frontends.mlir import control, scalars
from cucatch.frontends.mlir.addressing import indices_of
from cucatch.frontends.mlir.emitter import (
    Emitter,
    Handlers,
    Index,
    Scalar,
    Unsupported,
    Value,
    Vector,
    lanes_of,
    shape_of,
)
from cucatch.frontends.mlir.views import merge, numbers_of, variable

HANDLERS = Handlers()


def any_operand(out: Emitter, op: Operation, position: int = 0) -> Vector:
    """An operand that is a vector or a scalar."""
    value = op.operands[position]
    return (
        np.array(out.scalar(value), object) if _is_scalar(out.values[value]) else out.vector(value)
    )


def _is_scalar(value: Value) -> bool:
    return isinstance(value, str)


def as_result(op: Operation, lanes: Vector | str) -> Value:
    result, found = op.results[0].type, np.asarray(lanes, object)
    return found.reshape(shape_of(result)) if result.name == "vector" else str(found.item())


def _chosen(out: Emitter, condition: str, if_true: Vector, if_false: Vector) -> Vector:
    def choose(at: tuple[int, ...]) -> str:
        return scalars.select(out, out.kind_of(if_true[at]), condition, if_true[at], if_false[at])

    return lanes_of(if_true.shape, choose)


@HANDLERS.add("vector.broadcast", "vector.splat")
def _broadcast(out: Emitter, op: Operation) -> Vector:
    return np.broadcast_to(any_operand(out, op), shape_of(op.results[0].type))


@HANDLERS.add("vector.shape_cast")
def _reshape(out: Emitter, op: Operation) -> Value:
    return as_result(op, out.vector(op.operands[0]))


@HANDLERS.add("vector.transpose")
def _transpose(out: Emitter, op: Operation) -> Vector:
    return out.vector(op.operands[0]).transpose(numbers_of(op, "permutation"))


@HANDLERS.add("vector.from_elements")
def _from_elements(out: Emitter, op: Operation) -> Value:
    return as_result(op, np.array(list(map(out.scalar, op.operands)), object))


@HANDLERS.add("vector.to_elements")
def _to_elements(out: Emitter, op: Operation) -> list[Value]:
    return list(out.vector(op.operands[0]).flat)


@HANDLERS.add("vector.step")
def _step(out: Emitter, op: Operation) -> Vector:
    return lanes_of(shape_of(op.results[0].type), lambda at: out.in_register(*at))


@HANDLERS.add("vector.shuffle")
def _shuffle(out: Emitter, op: vector.ShuffleOp) -> Vector:
    both = np.concatenate([np.atleast_1d(out.vector(value)) for value in op.operands])
    return both[list(op.mask.get_values())]  # -1 asks for poison, so any lane will do


@HANDLERS.add("vector.interleave")
def _interleave(out: Emitter, op: Operation) -> Value:
    return as_result(op, np.stack(list(map(out.vector, op.operands)), axis=-1))


@HANDLERS.add("vector.deinterleave")
def _deinterleave(out: Emitter, op: Operation) -> list[Value]:
    return [out.vector(op.operands[0])[..., first::2] for first in (0, 1)]


@HANDLERS.add("vector.create_mask", "vector.constant_mask")
def _make_mask(out: Emitter, op: Operation) -> Vector:
    is_constant = op.name == "vector.constant_mask"
    sizes = numbers_of(op, "mask_dim_sizes") if is_constant else indices_of(out, op.operands)

    def is_inside(at: Sequence[int]) -> str:
        holds = ""
        for index, size in zip(at or (0,), sizes, strict=True):
            if isinstance(size, str):
                holds = out.both(holds, out.compute("pred", "setp.gt.s64", size, index))
            elif index >= size:
                return scalars.truth(out, False)
        return holds or scalars.truth(out, True)

    return lanes_of(shape_of(op.results[0].type), is_inside)


def _position(out: Emitter, op: Operation, first: int) -> Sequence[Index]:
    """Where the operands from `first` on, and the op's numbers, say that a part lies."""
    dynamic: list[Index] = []
    for value in op.operands[first:]:
        index, scalar = out.index(value), Scalar.of(value.type)
        is_known = isinstance(index, int)
        dynamic.append(
            index if is_known else scalars.resize(out, str(index), scalar, Scalar(64), True)
        )
    is_mixed = "static_position" in op.properties
    return merge(numbers_of(op, "static_position"), dynamic) if is_mixed else dynamic


def _part(out: Emitter, lanes: Vector, position: Sequence[Index]) -> Vector:
    """A position that is outside gives poison."""
    if not position:
        return lanes
    index, *rest = position
    if isinstance(index, int):
        return _part(out, lanes[index % len(lanes), ...], rest)
    result = _part(out, lanes[0, ...], rest)
    for number in range(1, len(lanes)):
        is_meant = out.compute("pred", "setp.eq.s64", index, number)
        result = _chosen(out, is_meant, _part(out, lanes[number, ...], rest), result)
    return result


def _with_part(out: Emitter, lanes: Vector, position: Sequence[Index], part: Vector) -> Vector:
    if not position:
        return part.reshape(lanes.shape)
    (index, *rest), result = position, lanes.copy()
    for number in range(len(lanes)) if isinstance(index, str) else [index % len(lanes)]:
        changed = _with_part(out, lanes[number, ...], rest, part)
        if isinstance(index, str):
            is_meant = out.compute("pred", "setp.eq.s64", index, number)
            changed = _chosen(out, is_meant, changed, lanes[number, ...])
        result[number, ...] = changed
    return result


@HANDLERS.add("vector.extract", "vector.extractelement")
def _extract(out: Emitter, op: Operation) -> Value:
    return as_result(op, _part(out, out.vector(op.operands[0]), _position(out, op, 1)))


@HANDLERS.add("vector.insert", "vector.insertelement")
def _insert(out: Emitter, op: Operation) -> Vector:
    return _with_part(out, out.vector(op.operands[1]), _position(out, op, 2), any_operand(out, op))


def _window(op: Operation, offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    if set(numbers_of(op, "strides")) - {1}:
        raise Unsupported("stride")
    return tuple(slice(start, start + size) for start, size in zip(offsets, sizes, strict=True))


@HANDLERS.add("vector.extract_strided_slice")
def _extract_slice(out: Emitter, op: Operation) -> Vector:
    return out.vector(op.operands[0])[
        _window(op, numbers_of(op, "offsets"), numbers_of(op, "sizes"))
    ]


@HANDLERS.add("vector.insert_strided_slice")
def _insert_slice(out: Emitter, op: Operation) -> Vector:
    part, result = out.vector(op.operands[0]), out.vector(op.operands[1]).copy()
    sizes = (1,) * (result.ndim - part.ndim) + part.shape
    result[_window(op, numbers_of(op, "offsets"), sizes)] = part
    return result


@HANDLERS.add("vector.bitcast")
def _bitcast(out: Emitter, op: vector.BitcastOp) -> Value:
    source, target = Scalar.of_each(op.source.type), Scalar.of_each(op.result.type)
    wide, old, new = Scalar(64), Scalar(source.bits), Scalar(target.bits)
    words = [
        scalars.resize(out, scalars.bitcast(out, lane, source, old), old, wide, signed=False)
        for lane in out.vector(op.source).flat
    ]
    lanes = []
    for start in range(0, len(words) * source.bits, target.bits):
        first, skipped = divmod(start, source.bits)
        word = out.compute("b64", "shr.u64", words[first], skipped)
        for more in range(1, target.bits // source.bits):
            moved = out.compute("b64", "shl.b64", words[first + more], more * source.bits)
            word = out.compute("b64", "or.b64", word, moved)
        lanes.append(scalars.bitcast(out, scalars.resize(out, word, wide, new, False), new, target))
    return as_result(op, np.array(lanes, object))


@HANDLERS.add("vector.reduction", "vector.multi_reduction")
def _reduce(out: Emitter, op: Operation) -> Value:
    kind, lanes = op.properties["kind"], out.vector(op.operands[0])
    assert isinstance(kind, vector.CombiningKindAttr)
    scalar, mask = Scalar.of_each(op.operands[0].type), out.masks.get(op)
    axes = (
        numbers_of(op, "reduction_dims") if "reduction_dims" in op.properties else range(lanes.ndim)
    )
    if mask is not None:
        neutral = scalars.neutral(out, kind.data, scalar)
        chosen = functools.partial(scalars.select, out, scalar.kind)
        lanes = lanes_of(
            lanes.shape, lambda at: chosen(mask[at], out.vector(op.operands[0])[at], neutral)
        )
    kept = [axis for axis in range(lanes.ndim) if axis not in axes]
    rows = lanes.transpose(*kept, *axes)
    start = (
        any_operand(out, op, 1).reshape(rows.shape[: len(kept)]) if len(op.operands) > 1 else None
    )

    def fold(at: tuple[int, ...]) -> str:
        values = [*([] if start is None else [start[at]]), *np.array(rows[at], object).flat]
        return str(
            functools.reduce(functools.partial(scalars.combine, out, kind.data, scalar), values)
        )

    return as_result(op, lanes_of(rows.shape[: len(kept)], fold))


@HANDLERS.add("vector.mask")
def _masked(out: Emitter, op: Operation) -> list[Value]:
    """The ops whose effect a mask changes look theirs up."""
    mask = out.vector(op.operands[0])
    out.masks.update(dict.fromkeys(op.regions[0].block.ops, mask))
    results = [variable(out, result.type) for result in op.results]
    control.run_region(out, op.regions[0], (), results)
    if len(op.operands) == 1:
        return results
    [active], rest = results, out.vector(op.operands[1])
    assert isinstance(active, np.ndarray)
    kind = Scalar.of_each(op.operands[1].type).kind
    return [
        lanes_of(rest.shape, lambda at: scalars.select(out, kind, mask[at], active[at], rest[at]))
    ]
