"""Translates `index`, whose ops are those of `arith` on 64 bits."""

from __future__ import annotations

from xdsl.dialects.arith import CMPI_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Operation

from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Scalar, Unsupported
from cucatch.frontends.mlir.missing_ops import INDEX_ARITHMETIC

HANDLERS = Handlers()

_INDEX = Scalar(64)


@HANDLERS.add(*INDEX_ARITHMETIC)
def _arithmetic(out: Emitter, op: Operation) -> str:
    return scalars.apply(out, INDEX_ARITHMETIC[op.name], _INDEX, *map(out.scalar, op.operands))


@HANDLERS.add("index.casts", "index.castu")
def _cast(out: Emitter, op: Operation) -> str:
    source, target = Scalar.of(op.operands[0].type), Scalar.of(op.results[0].type)
    return scalars.resize(out, out.scalar(op.operands[0]), source, target, op.name.endswith("s"))


@HANDLERS.add("index.cmp")
def _compare(out: Emitter, op: Operation) -> str:
    predicate = op.properties["pred"]
    if not isinstance(predicate, StringAttr) or predicate.data not in CMPI_COMPARISON_OPERATIONS:
        raise Unsupported(f"predicate {predicate}")
    operands = map(out.scalar, op.operands)
    return scalars.compare_integers(
        out, CMPI_COMPARISON_OPERATIONS.index(predicate.data), _INDEX, *operands
    )


@HANDLERS.add("index.constant", "index.bool.constant")
def _constant(out: Emitter, op: Operation) -> str:
    value = op.properties["value"]
    assert isinstance(value, IntegerAttr)
    return scalars.constant(out, Scalar.of(op.results[0].type), value.value.data)


@HANDLERS.add("index.sizeof")
def _size(out: Emitter, op: Operation) -> str:
    return out.in_register(_INDEX.bits)
