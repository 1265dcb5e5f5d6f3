"""Floating-point arithmetic and comparison. `.approx` forms give the correctly rounded result."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import reduce

import numpy as np

from cucatch.simulator.ieee import (
    FORMATS,
    ROUNDINGS,
    flush,
    fused_multiply_add,
    fused_singles,
    narrow,
    odd_sum,
    redirect,
    widen,
)
from cucatch.simulator.instructions.integer import comparison
from cucatch.simulator.operands import Operation, Site, compiles
from cucatch.simulator.threads import Reader, Step
from cucatch.simulator.values import DTYPES, UNSIGNED, Array, UnsupportedError, packed

_MODIFIERS = (*ROUNDINGS, "ftz", "sat", "relu", "approx", "full")
_BASIC: dict[str, Operation] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
}
_ARITIES = {"sqrt": 1, "rcp": 1, "fma": 3}
_APPROXIMATE: dict[str, Operation] = {
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}
_EXCESS: dict[str, Callable[..., Fraction]] = {
    "add": lambda result, a, b: a + b - result,
    "sub": lambda result, a, b: a - b - result,
    "mul": lambda result, a, b: a * b - result,
    "div": lambda result, a, b: a / b - result,
    "sqrt": lambda result, a: a - result * result,
    "rcp": lambda result, a: 1 / a - result,
    "fma": lambda result, a, b, c: a * b + c - result,
}
_ODD: dict[str, Operation] = {
    "add": odd_sum,
    "sub": lambda a, b: odd_sum(a, -b),
    "fma": lambda a, b, c: odd_sum(a * b, c),
}
_EXTREMA: dict[str, tuple[Operation, Operation, Operation]] = {
    "min": (np.minimum, np.fmin, np.bitwise_or),
    "max": (np.maximum, np.fmax, np.bitwise_and),
}
_COMPARISONS: dict[str, Operation] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


def halves(type_name: str) -> list[Operation]:
    """What extracts each element of a type that may be packed, lowest first."""
    if not type_name.endswith("x2"):
        return [lambda bits: bits]
    size = DTYPES[type_name].itemsize // 2
    return [
        lambda bits: bits.astype(UNSIGNED[size]),
        lambda bits: (bits >> 8 * size).astype(UNSIGNED[size]),
    ]


def to_doubles(site: Site, name: str) -> Operation:
    """From an operand's bits to doubles."""
    if site.has("ftz"):
        return lambda bits: widen(flush(bits, name), name)
    return lambda bits: widen(bits, name)


def from_doubles(site: Site, name: str, *, flushes: bool) -> Operation:
    """From doubles to a result's bits."""
    mode = site.choice(ROUNDINGS, "rn")
    saturates, rectifies, stays_finite = site.has("sat"), site.has("relu"), site.has("satfinite")
    largest = FORMATS[name].largest

    def as_bits(values: Array) -> Array:
        if saturates:
            values = np.where(values > 0, np.minimum(values, 1), 0)
        if rectifies:
            values = np.where(values <= 0, 0, values)
        if stays_finite:
            values = np.clip(values, -largest, largest)
        bits = narrow(values, name, mode)
        return flush(bits, name) if flushes else bits

    return as_bits


def _elementwise(site: Site, operation: Operation, arity: int = 1) -> Step:
    """Run an operation on doubles for any format, packed or not."""
    if len(site.types) != 1:
        raise UnsupportedError("it mixes precisions")
    name = site.type.removesuffix("x2")
    as_doubles, as_bits = to_doubles(site, name), from_doubles(site, name, flushes=site.has("ftz"))
    parts = halves(site.type)

    def run(*operands: Array) -> Array:
        results = [as_bits(operation(*[as_doubles(part(x)) for x in operands])) for part in parts]
        return results[0] if len(results) == 1 else packed(*results)

    return site.apply(run, *[site.type] * (arity + 1))


def _native_single(operation: Operation) -> Operation:
    def run(*operands: Array) -> Array:
        result = operation(*[operand.view(np.float32) for operand in operands])
        bits = result.view(np.uint32)
        bits[np.isnan(result)] = FORMATS["f32"].nan
        return bits

    return run


def _downwards(upwards: Operation, name: str) -> Operation:
    """Negating everything gives an exact zero sum the sign that rounding down asks for."""
    if name == "fma":
        return lambda a, b, c: -upwards(-a, b, -c)
    return lambda a, b: -upwards(-a, -b)


def _directed_double(name: str, mode: str, nearest: Operation) -> Operation:
    return lambda *operands: redirect(nearest(*operands), mode, _EXCESS[name], *operands)


@compiles(*(f"{name}.float" for name in (*_BASIC, "fma", "mad")))
def _arithmetic(site: Site) -> Step:
    site.allow(*_MODIFIERS)
    name = "fma" if site.name == "mad" else site.name
    mode = site.choice(ROUNDINGS, "rn")
    arity = _ARITIES.get(name, 2)
    if site.types == ["f32"] and mode == "rn" and not site.has("ftz", "sat"):
        return site.apply(_native_single(_BASIC.get(name, fused_singles)), *["f32"] * (arity + 1))
    if site.type == "f64":
        operation = _BASIC.get(name, fused_multiply_add)
    else:
        operation = _ODD.get(name) or _BASIC[name]
    if mode == "rm" and name in _ODD:
        operation = _downwards(operation, name)
    if site.type == "f64" and mode != "rn":
        operation = _directed_double(name, mode, operation)
    return _elementwise(site, operation, arity)


@compiles(*_APPROXIMATE)
def _approximate(site: Site) -> Step:
    site.allow(*_MODIFIERS)
    return _elementwise(site, _APPROXIMATE[site.name])


@compiles("abs.float", "neg.float")
def _sign(site: Site) -> Step:
    site.allow("ftz")
    return _elementwise(site, np.abs if site.name == "abs" else np.negative)


@compiles("copysign")
def _copy_sign(site: Site) -> Step:
    sign = 1 << FORMATS[site.type].bits - 1
    return site.apply(lambda a, b: a & sign | b & sign - 1, *[site.type] * 3)


def extremum(name: str, *, keeps_nan: bool = False) -> Operation:
    """`min` or `max` of doubles, where -0 is less than +0."""
    with_nan, without_nan, of_zeros = _EXTREMA[name]
    choose = with_nan if keeps_nan else without_nan

    def run(a: Array, b: Array) -> Array:
        tie = of_zeros(a.view(np.uint64), b.view(np.uint64)).view(np.float64)
        return np.where(a == b, tie, choose(a, b))

    return run


@compiles("min.float", "max.float")
def _extremum(site: Site) -> Step:
    site.allow("ftz", "NaN", "xorsign", "abs")
    choose = extremum(site.name, keeps_nan=site.has("NaN"))
    by_size, mixes_signs = site.has("abs"), site.has("xorsign")

    def run(*operands: Array) -> Array:
        result: Array = reduce(choose, map(np.abs, operands) if by_size else operands)
        if mixes_signs:
            return np.where(np.signbit(operands[0]) != np.signbit(operands[1]), -result, result)
        return result

    return _elementwise(site, run, len(site.operands) - 1)


@compiles("testp")
def _classify(site: Site) -> Step:
    smallest = FORMATS[site.type].smallest_normal
    tests: dict[str, Operation] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda a: ~np.isnan(a),
        "notanumber": np.isnan,
        "normal": lambda a: np.isfinite(a) & ((np.abs(a) >= smallest) | (a == 0)),
        "subnormal": lambda a: (np.abs(a) < smallest) & (a != 0),
    }
    test = tests[site.choice(tests)]
    return site.apply(lambda bits: test(widen(bits, site.type)), "pred", site.type)


@compiles("setp.float", "set.float")
def _compare(site: Site) -> Step:
    compare = _COMPARISONS[site.choice(_COMPARISONS)]
    as_doubles = to_doubles(site, site.type.removesuffix("x2"))
    a, b = (site.source(operand, site.type) for operand in site.operands[1:3])

    def test(part: Operation) -> Reader:
        return lambda threads: compare(as_doubles(part(a(threads))), as_doubles(part(b(threads))))

    return comparison(site, [test(part) for part in halves(site.type)])
