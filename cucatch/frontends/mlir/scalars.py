"""Translates `arith` and `math`."""

from __future__ import annotations

import math
import struct

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from cucatch.frontends.mlir.emitter import Emitter, Handlers, Scalar, Unsupported

HANDLERS = Handlers()

# The PTX opcode up to its width, whose last letter says how narrow operands are extended.
_INTEGER = {
    "arith.addi": "add.s",
    "arith.subi": "sub.s",
    "arith.muli": "mul.lo.s",
    "arith.divsi": "div.s",
    "arith.divui": "div.u",
    "arith.remsi": "rem.s",
    "arith.remui": "rem.u",
    "arith.minsi": "min.s",
    "arith.minui": "min.u",
    "arith.maxsi": "max.s",
    "arith.maxui": "max.u",
    "math.absi": "abs.s",
}
_BITWISE = {"arith.andi": "and", "arith.ori": "or", "arith.xori": "xor"}
_SHIFTS = {"arith.shli": "shl.b", "arith.shrsi": "shr.s", "arith.shrui": "shr.u"}
# An explicit .rn keeps ptxas from fusing a multiply with an add.
_FLOAT = {
    "arith.addf": "add.rn",
    "arith.subf": "sub.rn",
    "arith.mulf": "mul.rn",
    "arith.divf": "div.rn",
    "arith.negf": "neg",
    "arith.maxnumf": "max",
    "arith.minnumf": "min",
    "math.absf": "abs",
    "math.sqrt": "sqrt.rn",
    "math.fma": "fma.rn",
}
_ROUNDINGS = {"math.floor": "rmi", "math.ceil": "rpi", "math.trunc": "rzi", "math.roundeven": "rni"}
# A factor for the operand, the instruction, and a factor for its result.
_APPROXIMATE = {
    "math.exp": (math.log2(math.e), "ex2", 1.0),
    "math.exp2": (1.0, "ex2", 1.0),
    "math.log": (1.0, "lg2", math.log(2)),
    "math.log2": (1.0, "lg2", 1.0),
    "math.log10": (1.0, "lg2", math.log10(2)),
    "math.sin": (1.0, "sin", 1.0),
    "math.cos": (1.0, "cos", 1.0),
    "math.tanh": (1.0, "tanh", 1.0),
}
_INTEGER_PREDICATES = (
    "eq.s",
    "ne.s",
    "lt.s",
    "le.s",
    "gt.s",
    "ge.s",
    "lt.u",
    "le.u",
    "gt.u",
    "ge.u",
)
_FLOAT_PREDICATES = (
    *("", "eq", "gt", "ge", "lt", "le", "ne", "num"),
    *("equ", "gtu", "geu", "ltu", "leu", "neu", "nan", ""),
)


def load(out: Emitter, space: str, scalar: Scalar, address: str) -> str:
    opcode = ".".join(filter(None, ("ld", space, memory_type(scalar))))
    if scalar == Scalar(16, floating=True):
        return out.compute("f32", "cvt.f32.f16", out.compute("b16", opcode, address))
    if scalar.bits == 1:
        return _narrow(out, out.compute("b32", opcode, address), scalar)
    return out.compute(scalar.kind, opcode, address)


def store(out: Emitter, space: str, scalar: Scalar, address: str, register: str) -> None:
    if scalar == Scalar(16, floating=True):
        register = out.compute("b16", "cvt.rn.f16.f32", register)
    elif scalar.bits == 1:
        register = out.compute("b32", "selp.b32", 1, 0, register)
    out.emit(".".join(filter(None, ("st", space, memory_type(scalar)))), address, register)


def memory_type(scalar: Scalar) -> str:
    if scalar.floating:
        return "b16" if scalar.bits == 16 else scalar.kind
    return f"{'s' if scalar.bits in (8, 16) else 'u'}{scalar.size * 8}"


def select(out: Emitter, kind: str, condition: str, if_true: str | int, if_false: str | int) -> str:
    if kind != "pred":
        return out.compute(kind, f"selp.{kind}", if_true, if_false, condition)
    differs = out.compute(kind, "xor.pred", if_true, if_false)
    return out.compute(
        kind, "xor.pred", if_false, out.compute(kind, "and.pred", differs, condition)
    )


def equals(out: Emitter, value: SSAValue, number: int) -> str:
    scalar = Scalar.of(value.type)
    register = _extended(out, value, signed=False)
    return out.compute("pred", f"setp.eq.u{scalar.width}", register, number % (1 << scalar.bits))


def _result(op: Operation) -> Scalar:
    return Scalar.of(op.results[0].type)


def _extended(out: Emitter, value: SSAValue, signed: bool) -> str:
    """An integer in a register of 32 or 64 bits."""
    register, bits = out.scalar(value), Scalar.of(value.type).bits
    if bits == 1:
        return out.compute("b32", "selp.b32", -1 if signed else 1, 0, register)
    if bits < 32 and not signed:
        return out.compute("b32", "and.b32", register, (1 << bits) - 1)
    return register


def _narrow(out: Emitter, register: str, scalar: Scalar) -> str:
    """Round or wrap a result that was computed at `scalar.width`."""
    if scalar.bits == 1:
        return out.compute("pred", "setp.ne.b32", out.compute("b32", "and.b32", register, 1), 0)
    if scalar.bits >= 32:
        return register
    if scalar.floating:
        return out.compute("f32", "cvt.f32.f16", out.compute("b16", "cvt.rn.f16.f32", register))
    return out.compute("b32", "bfe.s32", register, 0, scalar.bits)


def _float_literal(value: float, width: int = 32) -> str:
    prefix, code = ("0f", ">f") if width == 32 else ("0d", ">d")
    return prefix + struct.pack(code, value).hex().upper()


def _truth(out: Emitter, value: bool) -> str:
    return out.compute("pred", "setp.ne.b32", out.compute("b32", "mov.b32", int(value)), 0)


@HANDLERS.add("arith.constant")
def _constant(out: Emitter, op: arith.ConstantOp) -> str:
    scalar = _result(op)
    if isinstance(op.value, FloatAttr):
        literal = _float_literal(op.value.value.data, scalar.width)
        return _narrow(out, out.compute(scalar.kind, f"mov.{scalar.kind}", literal), scalar)
    assert isinstance(op.value, IntegerAttr)
    if scalar.bits == 1:
        return _truth(out, bool(op.value.value.data))
    half = 1 << scalar.bits - 1
    number = (op.value.value.data + half) % (2 * half) - half
    register = out.compute(scalar.kind, f"mov.{scalar.kind}", number)
    out.constants[register] = number
    return register


@HANDLERS.add(*_INTEGER)
def _integer(out: Emitter, op: Operation) -> str:
    scalar, opcode = _result(op), _INTEGER[op.name]
    operands = [_extended(out, value, opcode.endswith("s")) for value in op.operands]
    return _narrow(
        out, out.compute(f"b{scalar.width}", f"{opcode}{scalar.width}", *operands), scalar
    )


@HANDLERS.add(*_BITWISE)
def _bitwise(out: Emitter, op: Operation) -> str:
    kind = _result(op).kind
    return out.compute(kind, f"{_BITWISE[op.name]}.{kind}", *map(out.scalar, op.operands))


@HANDLERS.add(*_SHIFTS)
def _shift(out: Emitter, op: Operation) -> str:
    scalar, opcode = _result(op), _SHIFTS[op.name]
    value = _extended(out, op.operands[0], opcode.endswith("s"))
    amount: int | str = _extended(out, op.operands[1], signed=False)
    if isinstance(known := out.index(op.operands[1]), int):
        amount = known & 0xFF
    elif scalar.width == 64:
        amount = out.compute("b32", "cvt.u32.u64", amount)
    shifted = out.compute(f"b{scalar.width}", f"{opcode}{scalar.width}", value, amount)
    return _narrow(out, shifted, scalar)


@HANDLERS.add("arith.floordivsi", "arith.ceildivsi", "arith.ceildivui")
def _rounding_division(out: Emitter, op: Operation) -> str:
    scalar, signed, up = _result(op), op.name.endswith("si"), "ceil" in op.name
    kind, suffix = f"b{scalar.width}", f"{'s' if signed else 'u'}{scalar.width}"
    a, b = (_extended(out, value, signed) for value in op.operands)
    quotient = out.compute(kind, f"div.{suffix}", a, b)
    adjust = out.compute("pred", f"setp.ne.{suffix}", out.compute(kind, f"rem.{suffix}", a, b), 0)
    if signed:  # division rounded towards zero, which is wrong for one sign of the quotient
        sign = out.compute(kind, f"xor.{kind}", a, b)
        wrong = out.compute("pred", f"setp.{'ge' if up else 'lt'}.{suffix}", sign, 0)
        adjust = out.compute("pred", "and.pred", adjust, wrong)
    step = select(out, kind, adjust, 1 if up else -1, 0)
    return _narrow(out, out.compute(kind, f"add.{suffix}", quotient, step), scalar)


@HANDLERS.add("math.ctpop", "math.ctlz")
def _count_bits(out: Emitter, op: Operation) -> str:
    scalar, opcode = _result(op), "popc" if op.name == "math.ctpop" else "clz"
    count = out.compute("b32", f"{opcode}.b{scalar.width}", _extended(out, op.operands[0], False))
    if opcode == "clz" and scalar.bits < 32:
        count = out.compute("b32", "sub.s32", count, 32 - scalar.bits)
    return (
        out.compute("b64", "cvt.u64.u32", count)
        if scalar.bits == 64
        else _narrow(out, count, scalar)
    )


@HANDLERS.add(*_FLOAT)
def _float(out: Emitter, op: Operation) -> str:
    scalar = _result(op)
    opcode = f"{_FLOAT[op.name]}.{scalar.kind}"
    return _narrow(out, out.compute(scalar.kind, opcode, *map(out.scalar, op.operands)), scalar)


@HANDLERS.add("arith.maximumf", "arith.minimumf")
def _extreme_or_nan(out: Emitter, op: Operation) -> str:
    scalar, operands = _result(op), [out.scalar(value) for value in op.operands]
    opcode = "max" if op.name == "arith.maximumf" else "min"
    extreme = out.compute(scalar.kind, f"{opcode}.{scalar.kind}", *operands)
    unordered = out.compute("pred", f"setp.nan.{scalar.kind}", *operands)
    return select(out, scalar.kind, unordered, _float_literal(math.nan, scalar.width), extreme)


@HANDLERS.add("math.copysign")
def _copy_sign(out: Emitter, op: Operation) -> str:
    kind = _result(op).kind
    return out.compute(kind, f"copysign.{kind}", *map(out.scalar, reversed(op.operands)))


@HANDLERS.add("math.rsqrt")
def _reciprocal_root(out: Emitter, op: Operation) -> str:
    scalar = _result(op)
    root = out.compute(scalar.kind, f"sqrt.rn.{scalar.kind}", out.scalar(op.operands[0]))
    return _narrow(out, out.compute(scalar.kind, f"rcp.rn.{scalar.kind}", root), scalar)


@HANDLERS.add(*_ROUNDINGS)
def _round(out: Emitter, op: Operation) -> str:
    kind = _result(op).kind
    return out.compute(kind, f"cvt.{_ROUNDINGS[op.name]}.{kind}.{kind}", out.scalar(op.operands[0]))


@HANDLERS.add(*_APPROXIMATE)
def _approximate(out: Emitter, op: Operation) -> str:
    def scaled(register: str, factor: float) -> str:
        if factor == 1:
            return register
        return out.compute("f32", "mul.rn.f32", register, _float_literal(factor))

    scalar = _result(op)
    if scalar.bits == 64:
        raise Unsupported("type f64")  # the hardware has these only in single precision
    before, opcode, after = _APPROXIMATE[op.name]
    result = out.compute("f32", f"{opcode}.approx.f32", scaled(out.scalar(op.operands[0]), before))
    return _narrow(out, scaled(result, after), scalar)


@HANDLERS.add("arith.cmpi")
def _compare_integers(out: Emitter, op: arith.CmpiOp) -> str:
    test = _predicate(_INTEGER_PREDICATES, op.predicate.value.data)
    operands = [_extended(out, value, test.endswith("s")) for value in op.operands]
    return out.compute("pred", f"setp.{test}{Scalar.of(op.lhs.type).width}", *operands)


@HANDLERS.add("arith.cmpf")
def _compare_floats(out: Emitter, op: arith.CmpfOp) -> str:
    number = op.predicate.value.data
    if not (test := _predicate(_FLOAT_PREDICATES, number)):
        return _truth(out, number != 0)
    kind = Scalar.of(op.lhs.type).kind
    return out.compute("pred", f"setp.{test}.{kind}", *map(out.scalar, op.operands))


def _predicate(tests: tuple[str, ...], number: int) -> str:
    if not 0 <= number < len(tests):
        raise Unsupported(f"predicate {number}")
    return tests[number]


@HANDLERS.add("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast")
def _resize_integer(out: Emitter, op: Operation) -> str:
    source, scalar = Scalar.of(op.operands[0].type), _result(op)
    letter = "u" if op.name == "arith.extui" else "s"
    register = _extended(out, op.operands[0], letter == "s")
    if source.width != scalar.width:
        opcode = f"cvt.{letter}{scalar.width}.{letter}{source.width}"
        register = out.compute(f"b{scalar.width}", opcode, register)
    return _narrow(out, register, scalar)


@HANDLERS.add("arith.sitofp", "arith.uitofp")
def _to_float(out: Emitter, op: Operation) -> str:
    source, scalar = Scalar.of(op.operands[0].type), _result(op)
    letter = "s" if op.name == "arith.sitofp" else "u"
    register = _extended(out, op.operands[0], letter == "s")
    opcode = f"cvt.rn.{scalar.kind}.{letter}{source.width}"
    return _narrow(out, out.compute(scalar.kind, opcode, register), scalar)


@HANDLERS.add("arith.fptosi", "arith.fptoui")
def _to_integer(out: Emitter, op: Operation) -> str:
    source, scalar = Scalar.of(op.operands[0].type), _result(op)
    opcode = f"cvt.rzi.{'s' if op.name == 'arith.fptosi' else 'u'}{scalar.width}.{source.kind}"
    return _narrow(out, out.compute(f"b{scalar.width}", opcode, out.scalar(op.operands[0])), scalar)


@HANDLERS.add("arith.extf", "arith.truncf")
def _resize_float(out: Emitter, op: Operation) -> str:
    source, scalar, register = (
        Scalar.of(op.operands[0].type),
        _result(op),
        out.scalar(op.operands[0]),
    )
    if scalar.bits == 16:
        half = out.compute("b16", f"cvt.rn.f16.{source.kind}", register)
        return out.compute("f32", "cvt.f32.f16", half)
    if source.width == scalar.width:
        return register
    opcode = "cvt.f64.f32" if scalar.bits == 64 else "cvt.rn.f32.f64"
    return out.compute(scalar.kind, opcode, register)


@HANDLERS.add("arith.bitcast")
def _bitcast(out: Emitter, op: Operation) -> str:
    source, scalar, register = (
        Scalar.of(op.operands[0].type),
        _result(op),
        out.scalar(op.operands[0]),
    )
    if source == scalar:
        return register
    if scalar.bits != 16:
        return out.compute(scalar.kind, f"mov.b{scalar.bits}", register)
    if scalar.floating:
        return out.compute("f32", "cvt.f32.f16", out.compute("b16", "cvt.u16.u32", register))
    return out.compute("b32", "cvt.s32.s16", out.compute("b16", "cvt.rn.f16.f32", register))
