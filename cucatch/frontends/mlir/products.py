"""Translates the `vector` ops that multiply and accumulate, one term at a time."""

from __future__ import annotations

import math

import numpy as np
from xdsl.dialects.builtin import ArrayAttr
from xdsl.dialects.vector import CombiningKindAttr
from xdsl.ir import Operation

from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.emitter import (
    Emitter,
    Handlers,
    Scalar,
    Unsupported,
    Value,
    Vector,
    lanes_of,
)
from cucatch.frontends.mlir.vectors import any_operand, as_result
from cucatch.frontends.mlir.views import dimensions_of

HANDLERS = Handlers()

_MOST_TERMS = 1 << 15


def _factor(out: Emitter, op: Operation, position: int) -> Vector:
    """An operand, widened to the result's type."""
    source, target = (Scalar.of_each(v.type) for v in (op.operands[position], op.results[0]))
    lanes = any_operand(out, op, position)
    if source.floating != target.floating or source.bits > target.bits:
        raise Unsupported(f"product of {op.operands[position].type} into {op.results[0].type}")
    if not source.floating:
        return lanes_of(
            lanes.shape, lambda at: scalars.resize(out, lanes[at], source, target, True)
        )
    if source.width < target.width:
        return lanes_of(lanes.shape, lambda at: out.compute("f64", "cvt.f64.f32", lanes[at]))
    return lanes


def _multiply(out: Emitter, scalar: Scalar, a: str, b: str) -> str:
    return scalars.combine(out, "mul", scalar, a, b)


def _accumulate(out: Emitter, op: Operation, at: tuple[int, ...], a: str, b: str, old: str) -> str:
    """`at` is the term's place in the op's mask, if it has one."""
    given, scalar = op.properties.get("kind"), Scalar.of_each(op.results[0].type)
    kind = given.data if isinstance(given, CombiningKindAttr) else "add"
    if kind == "add" and scalar.floating:
        new = scalars.apply(out, "vector.fma", scalar, a, b, old)
    else:
        new = scalars.combine(out, kind, scalar, _multiply(out, scalar, a, b), old)
    mask = out.masks.get(op)
    return new if mask is None else scalars.select(out, scalar.kind, mask[at], new, old)


@HANDLERS.add("vector.outerproduct")
def _outer_product(out: Emitter, op: Operation) -> Vector:
    left, right = _factor(out, op, 0), _factor(out, op, 1)

    def term(at: tuple[int, ...]) -> str:
        a, b = left[at[0]], right[at[1:]]
        if len(op.operands) == 2:
            return _multiply(out, Scalar.of_each(op.results[0].type), a, b)
        return _accumulate(out, op, at, a, b, out.vector(op.operands[2])[at])

    return lanes_of(left.shape + right.shape, term)


@HANDLERS.add("vector.contract")
def _contract(out: Emitter, op: Operation) -> Value:
    maps = op.properties["indexing_maps"]
    assert isinstance(maps, ArrayAttr)
    left, right, result = _factor(out, op, 0), _factor(out, op, 1), any_operand(out, op, 2).copy()
    used = list(map(dimensions_of, maps.data))
    sizes = dict(zip(used[0] + used[1], left.shape + right.shape, strict=True))
    if math.prod(sizes.values()) > _MOST_TERMS:
        raise Unsupported(f"product of more than {_MOST_TERMS} terms")
    for at in np.ndindex(*(sizes[dimension] for dimension in range(len(sizes)))):
        a, b, c = (tuple(at[dimension] for dimension in dimensions) for dimensions in used)
        result[c] = _accumulate(out, op, at, left[a], right[b], result[c])
    return as_result(op, result)
