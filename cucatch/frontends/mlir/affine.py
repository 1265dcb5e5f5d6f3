"""Translates `affine`.

xDSL's own lowering knows no symbols, no bounds that depend on values and no `min`, and gives `mod`
the sign of its dividend.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import affine
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from cucatch.frontends.mlir import control, memrefs, scalars, transfers
from cucatch.frontends.mlir.addressing import indices_of
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Index, Unsupported, Value
from cucatch.frontends.mlir.linear_indices import basis_of, delinearize, divide, linearize
from cucatch.frontends.mlir.views import numbers_of

HANDLERS = Handlers()

_RELATIONS = {
    AffineConstraintKind.ge: "ge",
    AffineConstraintKind.le: "le",
    AffineConstraintKind.eq: "eq",
}


def _evaluate(
    out: Emitter, expression: AffineExpr, dimensions: int, operands: Sequence[SSAValue]
) -> Index:
    """The operands are the dimensions, then the symbols."""
    if isinstance(expression, AffineConstantExpr):
        return expression.value
    if isinstance(expression, AffineDimExpr | AffineSymExpr):
        return out.index(
            operands[expression.position + dimensions * isinstance(expression, AffineSymExpr)]
        )
    assert isinstance(expression, AffineBinaryOpExpr)
    a, b = (_evaluate(out, side, dimensions, operands) for side in (expression.lhs, expression.rhs))
    match expression.kind:
        case AffineBinaryOpKind.Add:
            return out.multiply_add(a, 1, b)
        case AffineBinaryOpKind.Mul:
            return out.multiply_add(a, b)
        case AffineBinaryOpKind.FloorDiv:
            return divide(out, a, b)[0]
        case AffineBinaryOpKind.CeilDiv:
            return divide(out, out.multiply_add(out.multiply_add(a, 1, b), 1, -1), b)[0]
    return divide(out, a, b)[1]


def results_of(out: Emitter, found: object, operands: Sequence[SSAValue]) -> list[Index]:
    assert isinstance(found, AffineMapAttr)
    if len(operands) != found.data.num_dims + found.data.num_symbols:
        raise Unsupported(f"use of {len(operands)} operands with {found}")
    return [_evaluate(out, item, found.data.num_dims, operands) for item in found.data.results]


def extreme_of(out: Emitter, which: str, values: Sequence[Index]) -> Index:
    result, *others = values
    for other in others:
        result = out.compute("b64", f"{which}.s64", result, other)
    return result


@HANDLERS.add("affine.apply", "affine.min", "affine.max")
def _apply(out: Emitter, op: Operation) -> str:
    results = results_of(out, op.properties["map"], op.operands)
    return out.in_register(extreme_of(out, op.name.removeprefix("affine."), results))


@HANDLERS.add("affine.delinearize_index")
def _delinearize(out: Emitter, op: Operation) -> list[Value]:
    indices = delinearize(out, out.index(op.operands[0]), basis_of(out, op, len(op.results)))
    return list(map(out.in_register, indices))


@HANDLERS.add("affine.linearize_index")
def _linearize(out: Emitter, op: Operation) -> str:
    count = len(op.operands) - numbers_of(op, "static_basis").count(DYNAMIC_INDEX)
    indices = indices_of(out, op.operands[:count])
    return out.in_register(linearize(out, indices, basis_of(out, op, count)))


@HANDLERS.add("affine.for")
def _for(out: Emitter, op: affine.ForOp) -> list[Value]:
    start = extreme_of(out, "max", results_of(out, op.lowerBoundMap, op.lowerBoundOperands))
    limit = extreme_of(out, "min", results_of(out, op.upperBoundMap, op.upperBoundOperands))
    if op.step.value.data <= 0:
        raise Unsupported(f"step {op.step.value.data}")
    return control.loop(out, op, op.inits, out.in_register(start), limit, op.step.value.data)


@HANDLERS.add("affine.if")
def _if(out: Emitter, op: affine.IfOp) -> list[Value]:
    found, holds = op.condition.data, ""
    for constraint in found.constraints:
        a, b = (
            _evaluate(out, e, found.num_dims, op.args) for e in (constraint.lhs, constraint.rhs)
        )
        test = out.compute("pred", f"setp.{_RELATIONS[constraint.kind]}.s64", out.in_register(a), b)
        holds = out.both(holds, test)
    cases = [(holds or scalars.truth(out, True), op.then_region)]
    return control.first_that_holds(out, op, cases, op.else_region)


@HANDLERS.add("affine.load")
def _load(out: Emitter, op: affine.LoadOp) -> Value:
    return memrefs.load_element(out, out.view(op.memref), results_of(out, op.map, op.indices))


@HANDLERS.add("affine.store")
def _store(out: Emitter, op: affine.StoreOp) -> None:
    indices = results_of(out, op.map, op.indices)
    memrefs.store_element(out, out.view(op.memref), indices, out.values[op.value])


@HANDLERS.add("affine.vector_load")
def _load_vector(out: Emitter, op: affine.VectorLoadOp) -> Value:
    return transfers.load_slice(out, op.memref, results_of(out, op.map, op.indices), op.result)


@HANDLERS.add("affine.vector_store")
def _store_vector(out: Emitter, op: affine.VectorStoreOp) -> None:
    transfers.store_slice(out, op.memref, results_of(out, op.map, op.indices), op.value)
