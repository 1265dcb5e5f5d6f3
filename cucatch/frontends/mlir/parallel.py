"""Translates the parallel loops that no pass has mapped to threads. One thread takes every turn."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from xdsl.dialects import scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue

from cucatch.frontends.mlir import affine, control, scalars
from cucatch.frontends.mlir.addressing import indices_of
from cucatch.frontends.mlir.atomic_kinds import kind_of_reduction, operation_of
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Index, Scalar, Unsupported, Value
from cucatch.frontends.mlir.views import assign, merge, numbers_of, variable

HANDLERS = Handlers()

_Ranges = Sequence[Sequence[Index]]  # the starts, the limits and the steps


def _nest(
    out: Emitter, op: Operation, ranges: _Ranges, gather: Callable[[list[Value]], None]
) -> None:
    """`gather` is given what each turn yields."""
    body = op.regions[0]
    assert body.block.last_op is not None
    counters, yielded = [], [variable(out, value.type) for value in body.block.last_op.operands]
    with ExitStack() as loops:
        for start, limit, step in zip(*ranges, strict=True):
            counters.append(out.compute("b64", "mov.b64", start))
            loops.enter_context(out.counting(counters[-1], limit, step))
        with control.allocation_scope(out, op, body):
            control.run_region(out, body, counters, yielded)
        gather(yielded)


@HANDLERS.add("scf.parallel")
def _parallel(out: Emitter, op: scf.ParallelOp) -> list[Value]:
    totals, last = [variable(out, result.type) for result in op.results], op.body.block.last_op
    assign(out, totals, [out.values[value] for value in op.initVals])

    def gather(values: list[Value]) -> None:
        assert last is not None
        for region, total, value in zip(last.regions, totals, values, strict=True):
            control.run_region(out, region, [total, value], [total])

    _nest(out, op, [indices_of(out, v) for v in (op.lowerBound, op.upperBound, op.step)], gather)
    return totals


@HANDLERS.add("scf.forall")
def _forall(out: Emitter, op: Operation) -> None:
    values, names = iter(indices_of(out, op.operands)), ("LowerBound", "UpperBound", "Step")
    ranges = [merge(numbers_of(op, f"static{name}"), values) for name in names]
    _nest(out, op, ranges, lambda _: None)


def _bounds(
    out: Emitter, op: Operation, side: str, extreme: str, operands: Iterator[SSAValue]
) -> list[Index]:
    found, groups = (op.properties[f"{side}Bounds{name}"] for name in ("Map", "Groups"))
    assert isinstance(found, AffineMapAttr) and isinstance(groups, DenseIntOrFPElementsAttr)
    own = list(itertools.islice(operands, found.data.num_dims + found.data.num_symbols))
    results = iter(affine.results_of(out, found, own))
    return [
        affine.extreme_of(out, extreme, list(itertools.islice(results, int(count))))
        for count in groups.get_values()
    ]


def _reduction(given: Attribute, type_: Attribute) -> str:
    """The name of an `arith` op, without its dialect."""
    if isinstance(given, IntegerAttr):
        kind = kind_of_reduction(given.value.data, type_)
    else:
        kind = given.data if isinstance(given, StringAttr) else None
    if not kind or (name := operation_of(kind)) not in scalars.OPERATIONS:
        raise Unsupported(f"reduction {given}")
    return name.removeprefix("arith.")


@HANDLERS.add("affine.parallel")
def _affine_parallel(out: Emitter, op: Operation) -> list[Value]:
    listed, types, operands = op.properties["reductions"], op.result_types, iter(op.operands)
    assert isinstance(listed, ArrayAttr)
    kinds = [_reduction(*pair) for pair in zip(listed.data, types, strict=True)]
    totals = [variable(out, type_) for type_ in types]
    parts = list(zip(kinds, map(Scalar.of, types), map(str, totals), strict=True))
    assign(out, totals, [scalars.neutral(out, kind, scalar) for kind, scalar, _ in parts])

    def gather(values: list[Value]) -> None:
        pairs = zip(parts, map(str, values), strict=True)
        assign(out, totals, [scalars.combine(out, *part, value) for part, value in pairs])

    starts = _bounds(out, op, "lower", "max", operands)
    limits = _bounds(out, op, "upper", "min", operands)
    _nest(out, op, [starts, limits, numbers_of(op, "steps")], gather)
    return totals
