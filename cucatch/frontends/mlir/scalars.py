"""Arithmetic on registers, for each of MLIR's scalar types."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue

from cucatch.frontends.mlir.emitter import (
    Emitter,
    Handler,
    Index,
    Scalar,
    Unsupported,
    Value,
    shape_of,
)

HALF = Scalar(16, floating=True)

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
_DIVISIONS = ("arith.floordivsi", "arith.ceildivsi", "arith.ceildivui")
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
    "vector.fma": "fma.rn",
}
_OR_NAN = {"arith.maximumf": "max", "arith.minimumf": "min"}
OPERATIONS = (*_INTEGER, *_BITWISE, *_SHIFTS, *_DIVISIONS, *_FLOAT, *_OR_NAN)

_INTEGER_PREDICATES = (
    *("eq.s", "ne.s", "lt.s", "le.s", "gt.s", "ge.s"),
    *("lt.u", "le.u", "gt.u", "ge.u"),
)
UNSIGNED_LESS = _INTEGER_PREDICATES.index("lt.u")


def elementwise(handler: Callable[[Emitter, Any], Value | Sequence[Value]]) -> Handler:
    """Lets a handler of scalars take vectors too, by giving it one lane of each at a time."""

    @functools.wraps(handler)
    def each_lane(out: Emitter, op: Operation) -> Value | Sequence[Value]:
        if not isinstance(type_ := op.results[0].type, VectorType):
            return handler(out, op)
        shape = shape_of(type_)
        given = {v: out.vector(v) for v in op.operands if isinstance(v.type, VectorType)}
        results = [np.empty(shape, object) for _ in op.results]
        for at in np.ndindex(*shape):
            out.values.update((value, lanes[at]) for value, lanes in given.items())
            found = handler(out, op)
            for result, lane in zip(
                results, found if isinstance(found, list) else [found], strict=True
            ):
                result[at] = lane
        out.values.update(given)
        return results

    return each_lane


def opcode(*parts: str) -> str:
    return ".".join(filter(None, parts))


def load(out: Emitter, space: str, scalar: Scalar, address: str, when: str = "") -> str:
    """Gives zero unless the predicate `when` holds."""
    is_packed = scalar.floating and scalar.bits == 16
    kind = "b16" if is_packed else "b32" if scalar.bits == 1 else scalar.kind
    zero = float_literal(0, scalar.width) if kind.startswith("f") else 0
    register = out.compute(kind, f"mov.{kind}", zero) if when else out.register(kind)
    out.emit(opcode("ld", space, memory_type(scalar)), register, address, when=when)
    if scalar.bits == 1:
        return narrow(out, register, scalar)
    return from_bits(out, scalar, register) if is_packed else register


def store(
    out: Emitter, space: str, scalar: Scalar, address: str, register: str, when: str = ""
) -> None:
    if scalar.floating and scalar.bits == 16:
        register = to_bits(out, scalar, register)
    elif scalar.bits == 1:
        register = out.compute("b32", "selp.b32", 1, 0, register)
    out.emit(opcode("st", space, memory_type(scalar)), address, register, when=when)


def memory_type(scalar: Scalar) -> str:
    if scalar.floating:
        return "b16" if scalar.bits == 16 else scalar.kind
    return f"{'s' if scalar.bits in (8, 16) else 'u'}{scalar.size * 8}"


def to_bits(out: Emitter, scalar: Scalar, register: str) -> str:
    """A value of 16 bits or more, in a register of just its own width."""
    if scalar.bits > 16:
        return out.compute(f"b{scalar.bits}", f"mov.b{scalar.bits}", register)
    if scalar == HALF:
        return out.compute("b16", "cvt.rn.f16.f32", register)
    if scalar.floating:
        register = out.compute("b32", "shr.u32", out.compute("b32", "mov.b32", register), 16)
    return out.compute("b16", "cvt.u16.u32", register)


def from_bits(out: Emitter, scalar: Scalar, bits: str) -> str:
    if scalar.bits > 16:
        return out.compute(scalar.kind, f"mov.b{scalar.bits}", bits)
    if scalar == HALF:
        return out.compute("f32", "cvt.f32.f16", bits)
    word = out.compute("b32", "cvt.s32.s16", bits)
    if not scalar.floating:
        return word
    return out.compute("f32", "mov.b32", out.compute("b32", "shl.b32", word, 16))


def bitcast(out: Emitter, register: str, source: Scalar, target: Scalar) -> str:
    return register if source == target else from_bits(out, target, to_bits(out, source, register))


def select(out: Emitter, kind: str, condition: str, if_true: Index, if_false: Index) -> str:
    if kind != "pred":
        return out.compute(kind, f"selp.{kind}", if_true, if_false, condition)
    differs = out.compute(kind, "xor.pred", if_true, if_false)
    return out.compute(
        kind, "xor.pred", if_false, out.compute(kind, "and.pred", differs, condition)
    )


def equals(out: Emitter, value: SSAValue, number: int) -> str:
    scalar = Scalar.of(value.type)
    register = extended(out, out.scalar(value), scalar, signed=False)
    return out.compute("pred", f"setp.eq.u{scalar.width}", register, number % (1 << scalar.bits))


def extended(out: Emitter, register: str, scalar: Scalar, signed: bool) -> str:
    """An integer in a register of 32 or 64 bits."""
    if scalar.bits == 1:
        return out.compute("b32", "selp.b32", -1 if signed else 1, 0, register)
    if scalar.bits < 32 and not signed:
        return out.compute("b32", "and.b32", register, (1 << scalar.bits) - 1)
    return register


def narrow(out: Emitter, register: str, scalar: Scalar) -> str:
    """Round or wrap a result that was computed at `scalar.width`."""
    if scalar.bits == 1:
        return out.compute("pred", "setp.ne.b32", out.compute("b32", "and.b32", register, 1), 0)
    if scalar.bits >= 32:
        return register
    if scalar == HALF:
        return from_bits(out, scalar, to_bits(out, scalar, register))
    if scalar.floating:
        return _round_to_bf16(out, register)
    return out.compute("b32", "bfe.s32", register, 0, scalar.bits)


def _round_to_bf16(out: Emitter, register: str) -> str:
    """To the nearest, and on a tie to the even one. Only sm_80 has an instruction for it."""
    bits = out.compute("b32", "mov.b32", register)
    half = out.compute("b32", "add.s32", out.compute("b32", "bfe.u32", bits, 16, 1), 0x7FFF)
    rounded = out.compute("b32", "and.b32", out.compute("b32", "add.s32", bits, half), 0xFFFF0000)
    is_nan = out.compute("pred", "setp.nan.f32", register, register)
    return out.compute("f32", "mov.b32", select(out, "b32", is_nan, 0x7FC00000, rounded))


def resize(out: Emitter, register: str, source: Scalar, target: Scalar, signed: bool) -> str:
    letter, register = "s" if signed else "u", extended(out, register, source, signed)
    if source.width != target.width:
        conversion = f"cvt.{letter}{target.width}.{letter}{source.width}"
        register = out.compute(f"b{target.width}", conversion, register)
    return narrow(out, register, target)


def float_literal(value: float, width: int = 32) -> str:
    prefix, code = ("0f", ">f") if width == 32 else ("0d", ">d")
    return prefix + struct.pack(code, value).hex().upper()


def truth(out: Emitter, value: bool) -> str:
    return out.compute("pred", "setp.ne.b32", out.compute("b32", "mov.b32", int(value)), 0)


def constant(out: Emitter, scalar: Scalar, value: float) -> str:
    if scalar.floating:
        literal = float_literal(value, scalar.width)
        return narrow(out, out.compute(scalar.kind, f"mov.{scalar.kind}", literal), scalar)
    if scalar.bits == 1:
        return truth(out, bool(value))
    half = 1 << scalar.bits - 1
    number = (int(value) + half) % (2 * half) - half
    register = out.compute(scalar.kind, f"mov.{scalar.kind}", number)
    out.constants[register] = number
    return register


def apply(out: Emitter, name: str, scalar: Scalar, *operands: str) -> str:
    """One of `OPERATIONS`."""
    kind, width = scalar.kind, scalar.width
    if scalar.floating != (name in _FLOAT or name in _OR_NAN):
        raise Unsupported(f"use of '{name}' on this type")
    if name in _BITWISE:
        return out.compute(kind, f"{_BITWISE[name]}.{kind}", *operands)
    if name in _OR_NAN:
        extreme = out.compute(kind, f"{_OR_NAN[name]}.{kind}", *operands)
        unordered = out.compute("pred", f"setp.nan.{kind}", *operands)
        nan = out.compute(kind, f"mov.{kind}", float_literal(math.nan, width))
        return select(out, kind, unordered, nan, extreme)
    if name in _FLOAT:
        result = out.compute(kind, f"{_FLOAT[name]}.{kind}", *operands)
    elif name in _SHIFTS:
        result = _shift(out, _SHIFTS[name], scalar, *operands)
    elif name in _DIVISIONS:
        result = _rounding_division(out, name, scalar, *operands)
    else:
        wide = [extended(out, value, scalar, _INTEGER[name].endswith("s")) for value in operands]
        result = out.compute(f"b{width}", f"{_INTEGER[name]}{width}", *wide)
    return narrow(out, result, scalar)


def _shift(out: Emitter, instruction: str, scalar: Scalar, value: str, by: str) -> str:
    amount: Index = extended(out, by, scalar, signed=False)
    if by in out.constants:
        amount = out.constants[by] & 0xFF
    elif scalar.width == 64:
        amount = out.compute("b32", "cvt.u32.u64", amount)
    value = extended(out, value, scalar, instruction.endswith("s"))
    return out.compute(f"b{scalar.width}", f"{instruction}{scalar.width}", value, amount)


def _rounding_division(out: Emitter, name: str, scalar: Scalar, *operands: str) -> str:
    signed, up = name.endswith("si"), "ceil" in name
    kind, suffix = f"b{scalar.width}", f"{'s' if signed else 'u'}{scalar.width}"
    a, b = (extended(out, value, scalar, signed) for value in operands)
    quotient = out.compute(kind, f"div.{suffix}", a, b)
    adjust = out.compute("pred", f"setp.ne.{suffix}", out.compute(kind, f"rem.{suffix}", a, b), 0)
    if signed:  # division rounded towards zero, which is wrong for one sign of the quotient
        sign = out.compute(kind, f"xor.{kind}", a, b)
        adjust = out.both(
            adjust, out.compute("pred", f"setp.{'ge' if up else 'lt'}.{suffix}", sign, 0)
        )
    step = select(out, kind, adjust, 1 if up else -1, 0)
    return out.compute(kind, f"add.{suffix}", quotient, step)


def combine(out: Emitter, kind: str, scalar: Scalar, a: str, b: str) -> str:
    """`kind` is that of a reduction, such as "add" or "maxsi"."""
    if kind in ("min", "max"):  # as xDSL calls them
        kind += "imumf" if scalar.floating else "si"
    names = (f"arith.{kind}", f"arith.{kind}{'f' if scalar.floating else 'i'}")
    if (name := next((name for name in names if name in OPERATIONS), None)) is None:
        raise Unsupported(f"reduction '{kind}' of this type")
    return apply(out, name, scalar, a, b)


def neutral(out: Emitter, kind: str, scalar: Scalar) -> str:
    """The value that leaves a reduction as it is."""
    half = 1 << scalar.bits - 1
    values = {"add": -0.0, "mul": 1, "and": -1, "minui": -1, "minsi": half - 1, "maxsi": -half}
    values |= {"addf": values["add"], "mulf": 1, "muli": 1, "andi": -1}  # as `arith` calls them
    values |= {
        "minimumf": math.inf,
        "maximumf": -math.inf,
        "minnumf": math.nan,
        "maxnumf": math.nan,
    }
    return constant(out, scalar, values.get(kind, 0))


def compare_integers(out: Emitter, number: int, scalar: Scalar, *operands: str) -> str:
    test = predicate(_INTEGER_PREDICATES, number)
    wide = [extended(out, value, scalar, test.endswith("s")) for value in operands]
    return out.compute("pred", f"setp.{test}{scalar.width}", *wide)


def predicate(tests: Sequence[str], number: int) -> str:
    if not 0 <= number < len(tests):
        raise Unsupported(f"predicate {number}")
    return tests[number]
