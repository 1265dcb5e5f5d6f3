"""Translates `affine`.

xDSL's own lowering knows no symbols, no bounds that depend on values and no `min`, and gives `mod`
the sign of its dividend.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr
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
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Index, Unsupported, Value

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
            return _divide(out, a, b)[0]
        case AffineBinaryOpKind.CeilDiv:
            return _divide(out, out.multiply_add(out.multiply_add(a, 1, b), 1, -1), b)[0]
    return _divide(out, a, b)[1]


def _divide(out: Emitter, a: Index, b: Index) -> tuple[Index, Index]:
    """The quotient, rounded down, and the remainder. MLIR asks that the divisor is positive."""
    if isinstance(b, int) and b <= 0:
        raise Unsupported(f"division by {b}")
    if isinstance(a, int) and isinstance(b, int):
        return divmod(a, b)
    if isinstance(b, int) and b.bit_count() == 1:
        quotient = out.compute("b64", "shr.s64", a, b.bit_length() - 1)
        return quotient, out.compute("b64", "and.b64", a, b - 1)
    quotient, rest = (out.compute("b64", f"{name}.s64", a, b) for name in ("div", "rem"))
    is_negative = out.compute("pred", "setp.lt.s64", a, 0)
    is_short = out.compute(
        "pred", "and.pred", is_negative, out.compute("pred", "setp.ne.s64", rest, 0)
    )
    return (
        scalars.select(out, "b64", is_short, out.multiply_add(quotient, 1, -1), quotient),
        scalars.select(out, "b64", is_short, out.multiply_add(rest, 1, b), rest),
    )


def _results(out: Emitter, found: object, operands: Sequence[SSAValue]) -> list[Index]:
    assert isinstance(found, AffineMapAttr)
    if len(operands) != found.data.num_dims + found.data.num_symbols:
        raise Unsupported(f"use of {len(operands)} operands with {found}")
    return [_evaluate(out, item, found.data.num_dims, operands) for item in found.data.results]


def _extreme(out: Emitter, which: str, values: Sequence[Index]) -> Index:
    result, *others = values
    for other in others:
        result = out.compute("b64", f"{which}.s64", result, other)
    return result


@HANDLERS.add("affine.apply", "affine.min", "affine.max")
def _apply(out: Emitter, op: Operation) -> str:
    results = _results(out, op.properties["map"], op.operands)
    return out.in_register(_extreme(out, op.name.removeprefix("affine."), results))


@HANDLERS.add("affine.for")
def _for(out: Emitter, op: affine.ForOp) -> list[Value]:
    start = _extreme(out, "max", _results(out, op.lowerBoundMap, op.lowerBoundOperands))
    limit = _extreme(out, "min", _results(out, op.upperBoundMap, op.upperBoundOperands))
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
    return memrefs.load_element(out, out.view(op.memref), _results(out, op.map, op.indices))


@HANDLERS.add("affine.store")
def _store(out: Emitter, op: affine.StoreOp) -> None:
    indices = _results(out, op.map, op.indices)
    memrefs.store_element(out, out.view(op.memref), indices, out.values[op.value])


@HANDLERS.add("affine.vector_load")
def _load_vector(out: Emitter, op: affine.VectorLoadOp) -> Value:
    return transfers.load_slice(out, op.memref, _results(out, op.map, op.indices), op.result)


@HANDLERS.add("affine.vector_store")
def _store_vector(out: Emitter, op: affine.VectorStoreOp) -> None:
    transfers.store_slice(out, op.memref, _results(out, op.map, op.indices), op.value)
