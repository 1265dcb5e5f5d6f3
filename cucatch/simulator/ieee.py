"""Exact IEEE arithmetic in every rounding mode.

Narrow formats are computed as doubles, rounded to odd where that is not exact, so that
rounding them once more gives the correctly rounded result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from cucatch.simulator.values import Array, unsigned


class Format(NamedTuple):
    bits: int
    precision: int
    smallest_normal: float
    largest: float
    nan: int  # the only NaN that arithmetic produces; doubles keep their payloads instead


FORMATS = {
    "f64": Format(64, 53, 2.0**-1022, float(np.finfo(np.float64).max), 0xFFF8 << 48),
    "f32": Format(32, 24, 2.0**-126, (2 - 2.0**-23) * 2.0**127, 0x7FFFFFFF),
    "tf32": Format(32, 11, 2.0**-126, (2 - 2.0**-10) * 2.0**127, 0x7FFFE000),
    "bf16": Format(16, 8, 2.0**-126, (2 - 2.0**-7) * 2.0**127, 0x7FFF),
    "f16": Format(16, 11, 2.0**-14, 65504.0, 0x7FFF),
    "e5m2": Format(8, 3, 2.0**-14, 57344.0, 0x7F),
    "e4m3": Format(8, 4, 2.0**-6, 448.0, 0x7F),
}
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda values: np.trunc(values + np.copysign(0.5, values)),
}

_E4M3_TO_F16 = 2.0**-8  # scaled by this, an e4m3 has the exponent and fraction bits of a half
_MIDPOINT = 1 << 28  # the highest bit of a double that a normal single lacks
_SPLITTER = 2.0**27 + 1
_TAME = 2.0**400  # between this and its inverse, products and their errors are normal doubles


def widen(bits: Array, name: str) -> Array:
    """The doubles that some bits stand for."""
    if name == "bf16":
        bits = bits.astype(np.uint32) << 16
    elif name == "e5m2":
        bits = bits.astype(np.uint16) << 8
    elif name == "e4m3":
        wide = bits.astype(np.uint16)
        values = widen((wide & 0x80) << 8 | (wide & 0x7F) << 7, "f16") / _E4M3_TO_F16
        return np.where(bits & 0x7F == 0x7F, np.nan, values)
    return bits.view(f"f{bits.itemsize}").astype(np.float64, copy=False)


def narrow(values: Array, name: str, mode: str = "rn") -> Array:
    """The bits of doubles rounded to a format."""
    if name == "f64":
        return values.view(np.uint64)
    if mode != "rn" or name not in ("f32", "f16"):
        values = quantise(values, FORMATS[name], mode)
    if name in ("f32", "tf32", "bf16"):
        bits = unsigned(values.astype(np.float32))
        bits = (bits >> 16).astype(np.uint16) if name == "bf16" else bits
    elif name == "e4m3":
        bits = unsigned((values * _E4M3_TO_F16).astype(np.float16))
        bits = (bits >> 8 & 0x80 | bits >> 7 & 0x7F).astype(np.uint8)
    else:
        bits = unsigned(values.astype(np.float16))
        bits = (bits >> 8).astype(np.uint8) if name == "e5m2" else bits
    bits[np.isnan(values)] = FORMATS[name].nan
    return bits


def quantise(values: Array, form: Format, mode: str) -> Array:
    exponents = np.frexp(np.maximum(np.abs(values), form.smallest_normal))[1] - form.precision
    rounded = np.ldexp(ROUNDINGS[mode](np.ldexp(values, -exponents)), exponents)
    above = form.largest if mode in ("rz", "rm") else np.inf
    below = -form.largest if mode in ("rz", "rp") else -np.inf
    rounded = np.where(rounded > form.largest, above, rounded)
    rounded = np.where(rounded < -form.largest, below, rounded)
    return np.where(np.isfinite(values), rounded, values)


def flush(bits: Array, name: str) -> Array:
    """Replace subnormal numbers with zeros of the same sign."""
    form = FORMATS[name]
    sign = 1 << form.bits - 1
    return np.where(bits & sign - 1 < 1 << form.precision - 1, bits & sign, bits)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and what rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def odd_sum(a: Array, b: Array) -> Array:
    """The sum, truncated, with its last bit set if anything was lost."""
    total, error = two_sum(a, b)
    inexact = np.abs(error) > 0
    if not np.count_nonzero(inexact):
        return total
    too_large = inexact & (np.signbit(error) != np.signbit(total))
    bits: Array = (total.view(np.int64) - too_large) | inexact
    return bits.view(np.float64)


def fused_singles(a: Array, b: Array, c: Array) -> Array:
    """Rounding twice can go wrong only at a midpoint between singles, which is rare."""
    product = a.astype(np.float64) * b
    total: Array = product + c
    result = total.astype(np.float32)
    doubtful = total.view(np.uint64) & 2 * _MIDPOINT - 1 == _MIDPOINT
    doubtful |= np.abs(result) <= FORMATS["f32"].smallest_normal
    if np.count_nonzero(doubtful):
        product, c = np.broadcast_arrays(product, c)
        result[doubtful] = odd_sum(product[doubtful], c[doubtful].astype(np.float64))
    return result


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """For doubles, to nearest: Boldo and Melquiond's algorithm, and fractions at the extremes."""
    a, b, c = np.broadcast_arrays(a, b, c)
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total, lost = two_sum(c, product)
    finite = np.isfinite(a) & np.isfinite(b)
    ordinary = finite & np.isfinite(c) & (a != 0) & (b != 0)
    special = np.where(finite & ~np.isfinite(c), c + c, product + c)
    result = np.where(ordinary, total + odd_sum(lost, error), special)
    for i in np.flatnonzero(ordinary & (_is_extreme(a) | _is_extreme(b) | _is_extreme(c))):
        result[i] = _nearest(Fraction(a[i]) * Fraction(b[i]) + Fraction(c[i]))
    return result


def redirect(nearest: Array, mode: str, excess: Callable[..., Fraction], *operands: Array) -> Array:
    """Turn doubles rounded to nearest into ones rounded in a direction.

    `excess(result, *operands)` has the sign of the exact result minus the rounded one.
    """
    result, *operands_ = (np.array(values) for values in np.broadcast_arrays(nearest, *operands))
    for i in np.flatnonzero(np.isfinite(operands_).all(0) & ~np.isnan(result)):
        value = float(result[i])
        exact = [Fraction(operand[i]) for operand in operands_]
        try:
            # An overflow is beyond the exact result; a division by zero is exact.
            error = excess(Fraction(value if math.isfinite(value) else 0), *exact)
        except ZeroDivisionError:
            continue
        error = error if math.isfinite(value) else -error
        upwards = mode == "rp" or (mode == "rz" and value < 0)
        downwards = mode == "rm" or (mode == "rz" and value > 0)
        if (upwards and error > 0) or (downwards and error < 0):
            result[i] = math.nextafter(value, math.inf if upwards else -math.inf)
    return result


def _split(values: Array) -> tuple[Array, Array]:
    scaled = values * _SPLITTER
    high = scaled - (scaled - values)
    return high, values - high


def _is_extreme(values: Array) -> Array:
    size = np.abs(values)
    extreme: Array = (size > _TAME) | ((size < 1 / _TAME) & (size != 0))
    return extreme


def _nearest(exact: Fraction) -> float:
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
