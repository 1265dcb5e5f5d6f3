"""Translates the `arith` and `math` ops that need no library, on scalars and lane by lane."""

from __future__ import annotations

import math

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, VectorType
from xdsl.ir import Operation

from cucatch.frontends.mlir import scalars
from cucatch.frontends.mlir.emitter import (
    Emitter,
    Handlers,
    Scalar,
    Unsupported,
    Value,
    lanes_of,
    shape_of,
)
from cucatch.frontends.mlir.scalars import elementwise, extended, narrow, select

HANDLERS = Handlers()

_ROUNDINGS = {"math.floor": "rmi", "math.ceil": "rpi", "math.trunc": "rzi", "math.roundeven": "rni"}
_FLOAT_PREDICATES = (
    *("", "eq", "gt", "ge", "lt", "le", "ne", "num"),
    *("equ", "gtu", "geu", "ltu", "leu", "neu", "nan", ""),
)
_SMALLEST_NORMAL = {scalars.HALF: 2.0**-14, Scalar(64, floating=True): 2.0**-1022}


def _result(op: Operation) -> Scalar:
    return Scalar.of_each(op.results[0].type)


def _source(out: Emitter, op: Operation, position: int = 0) -> tuple[str, Scalar]:
    return out.scalar(op.operands[position]), Scalar.of_each(op.operands[position].type)


@HANDLERS.add("arith.constant")
def _constant(out: Emitter, op: arith.ConstantOp) -> Value:
    scalar, value = _result(op), op.value
    if isinstance(value, FloatAttr | IntegerAttr):
        return scalars.constant(out, scalar, value.value.data)
    if not isinstance(value, DenseIntOrFPElementsAttr):
        raise Unsupported(f"value {value}")
    shape = shape_of(op.result.type)
    numbers = np.resize(np.array(value.get_values(), object), shape)  # a splat may be stored once
    return lanes_of(shape, lambda at: scalars.constant(out, scalar, numbers[at]))


@HANDLERS.add("ub.poison")
def _poison(out: Emitter, op: Operation) -> Value:
    """Any value will do, and zero keeps runs alike."""
    zero, type_ = scalars.constant(out, _result(op), 0), op.results[0].type
    return np.full(shape_of(type_), zero, object) if isinstance(type_, VectorType) else zero


@HANDLERS.add(*scalars.OPERATIONS)
@elementwise
def _operation(out: Emitter, op: Operation) -> str:
    return scalars.apply(out, op.name, _result(op), *map(out.scalar, op.operands))


@HANDLERS.add("arith.addui_extended")
@elementwise
def _add_with_carry(out: Emitter, op: Operation) -> list[str]:
    scalar, (a, b) = _result(op), map(out.scalar, op.operands)
    total = scalars.apply(out, "arith.addi", scalar, a, b)
    return [total, scalars.compare_integers(out, scalars.UNSIGNED_LESS, scalar, total, a)]


@HANDLERS.add("arith.mulsi_extended", "arith.mului_extended")
@elementwise
def _multiply_wide(out: Emitter, op: Operation) -> list[str]:
    scalar, sign = _result(op), op.name[len("arith.mul")]
    a, b = (extended(out, out.scalar(value), scalar, sign == "s") for value in op.operands)
    low = out.compute(f"b{scalar.width}", f"mul.lo.s{scalar.width}", a, b)
    if scalar.bits < 32:
        high = out.compute("b32", "shr.u32", low, scalar.bits)
    else:
        high = out.compute(scalar.kind, f"mul.hi.{sign}{scalar.bits}", a, b)
    return [narrow(out, low, scalar), narrow(out, high, scalar)]


@HANDLERS.add("math.ctpop", "math.ctlz", "math.cttz")
@elementwise
def _count_bits(out: Emitter, op: Operation) -> str:
    register, scalar = _source(out, op)
    bits, kind = extended(out, register, scalar, False), f"b{scalar.width}"
    if op.name == "math.cttz":
        count = out.compute("b32", f"clz.{kind}", out.compute(kind, f"brev.{kind}", bits))
        count = out.compute("b32", "min.u32", count, scalar.bits)
    elif op.name == "math.ctlz":
        count = out.compute("b32", f"clz.{kind}", bits)
        count = out.compute("b32", "sub.s32", count, scalar.width - scalar.bits)
    else:
        count = out.compute("b32", f"popc.{kind}", bits)
    return scalars.resize(out, count, Scalar(32), scalar, signed=False)


@HANDLERS.add("math.ipowi", "math.fpowi")
@elementwise
def _power(out: Emitter, op: Operation) -> str:
    """By squaring. A negative power is the quotient of 1 and the positive one."""
    (base, scalar), (exponent, counted) = _source(out, op), _source(out, op, 1)
    exact = Scalar(scalar.width, scalar.floating)
    product, again = "arith.mulf" if scalar.floating else "arith.muli", out.label()
    base = base if scalar.floating else extended(out, base, scalar, True)
    power = scalars.resize(out, exponent, counted, Scalar(64), signed=True)
    left, one = out.compute("b64", "abs.s64", power), scalars.constant(out, exact, 1)
    result, square = (out.compute(exact.kind, f"mov.{exact.kind}", v) for v in (one, base))
    out.mark(again)
    is_odd = out.compute("pred", "setp.ne.b64", out.compute("b64", "and.b64", left, 1), 0)
    more = scalars.apply(out, product, exact, result, square)
    out.emit(f"selp.{exact.kind}", result, more, result, is_odd)
    out.emit(f"mov.{exact.kind}", square, scalars.apply(out, product, exact, square, square))
    out.emit("shr.u64", left, left, 1)
    out.emit(f"@{out.compute('pred', 'setp.ne.b64', left, 0)} bra", again)
    if scalar.floating:
        inverse = out.compute(exact.kind, f"rcp.rn.{exact.kind}", result)
    else:  # the power may have wrapped
        size = out.compute(exact.kind, f"abs.s{exact.bits}", base)
        is_unit = out.compute("pred", f"setp.eq.{exact.kind}", size, 1)
        inverse = select(out, exact.kind, is_unit, result, 0)
    is_negative = out.compute("pred", "setp.lt.s64", power, 0)
    return narrow(out, select(out, exact.kind, is_negative, inverse, result), scalar)


@HANDLERS.add("math.copysign")
@elementwise
def _copy_sign(out: Emitter, op: Operation) -> str:
    kind = _result(op).kind
    return out.compute(kind, f"copysign.{kind}", *map(out.scalar, reversed(op.operands)))


@HANDLERS.add("math.rsqrt")
@elementwise
def _reciprocal_root(out: Emitter, op: Operation) -> str:
    register, scalar = _source(out, op)
    root = out.compute(scalar.kind, f"sqrt.rn.{scalar.kind}", register)
    return narrow(out, out.compute(scalar.kind, f"rcp.rn.{scalar.kind}", root), scalar)


@HANDLERS.add(*_ROUNDINGS)
@elementwise
def _round(out: Emitter, op: Operation) -> str:
    kind = _result(op).kind
    return out.compute(kind, f"cvt.{_ROUNDINGS[op.name]}.{kind}.{kind}", out.scalar(op.operands[0]))


@HANDLERS.add("math.isnan", "math.isinf", "math.isfinite", "math.isnormal")
@elementwise
def _classify(out: Emitter, op: Operation) -> str:
    register, scalar = _source(out, op)
    if not scalar.floating:
        raise Unsupported(f"type {op.operands[0].type}")
    size = out.compute(scalar.kind, f"abs.{scalar.kind}", register)

    def test(relation: str, limit: float) -> str:
        literal = scalars.float_literal(limit, scalar.width)
        return out.compute("pred", f"setp.{relation}.{scalar.kind}", size, literal)

    found = test({"math.isnan": "nan", "math.isinf": "eq"}.get(op.name, "lt"), math.inf)
    if op.name != "math.isnormal":
        return found
    return out.both(found, test("ge", _SMALLEST_NORMAL.get(scalar, 2.0**-126)))


@HANDLERS.add("arith.cmpi")
@elementwise
def _compare_integers(out: Emitter, op: arith.CmpiOp) -> str:
    scalar, operands = Scalar.of_each(op.lhs.type), map(out.scalar, op.operands)
    return scalars.compare_integers(out, op.predicate.value.data, scalar, *operands)


@HANDLERS.add("arith.cmpf")
@elementwise
def _compare_floats(out: Emitter, op: arith.CmpfOp) -> str:
    number = op.predicate.value.data
    if not (test := scalars.predicate(_FLOAT_PREDICATES, number)):
        return scalars.truth(out, number != 0)
    kind = Scalar.of_each(op.lhs.type).kind
    return out.compute("pred", f"setp.{test}.{kind}", *map(out.scalar, op.operands))


@HANDLERS.add("arith.extsi", "arith.extui", "arith.trunci")
@HANDLERS.add("arith.index_cast", "arith.index_castui")
@elementwise
def _resize_integer(out: Emitter, op: Operation) -> str:
    return scalars.resize(out, *_source(out, op), _result(op), not op.name.endswith("ui"))


@HANDLERS.add("arith.sitofp", "arith.uitofp")
@elementwise
def _to_float(out: Emitter, op: Operation) -> str:
    (register, source), scalar = _source(out, op), _result(op)
    letter = "s" if op.name == "arith.sitofp" else "u"
    register = extended(out, register, source, letter == "s")
    opcode = f"cvt.rn.{scalar.kind}.{letter}{source.width}"
    return narrow(out, out.compute(scalar.kind, opcode, register), scalar)


@HANDLERS.add("arith.fptosi", "arith.fptoui")
@elementwise
def _to_integer(out: Emitter, op: Operation) -> str:
    (register, source), scalar = _source(out, op), _result(op)
    opcode = f"cvt.rzi.{'s' if op.name == 'arith.fptosi' else 'u'}{scalar.width}.{source.kind}"
    return narrow(out, out.compute(f"b{scalar.width}", opcode, register), scalar)


@HANDLERS.add("arith.extf", "arith.truncf")
@elementwise
def _resize_float(out: Emitter, op: Operation) -> str:
    (register, source), scalar = _source(out, op), _result(op)
    if isinstance(mode := op.attributes.get("roundingmode"), IntegerAttr) and mode.value.data:
        raise Unsupported("rounding mode")
    if scalar == scalars.HALF:
        half = out.compute("b16", f"cvt.rn.f16.{source.kind}", register)
        return scalars.from_bits(out, scalar, half)
    if source.width != scalar.width:
        opcode = "cvt.f64.f32" if scalar.bits == 64 else "cvt.rn.f32.f64"
        register = out.compute(scalar.kind, opcode, register)
    return narrow(out, register, scalar)


@HANDLERS.add("arith.bitcast")
@elementwise
def _bitcast(out: Emitter, op: Operation) -> str:
    return scalars.bitcast(out, *_source(out, op), _result(op))
