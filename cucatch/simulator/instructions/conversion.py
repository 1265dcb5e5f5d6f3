"""`cvt`."""

from __future__ import annotations

import numpy as np

from cucatch.simulator.ieee import FORMATS, ROUNDINGS, odd_sum, quantise, two_sum, widen
from cucatch.simulator.instructions.floating import from_doubles, halves, to_doubles
from cucatch.simulator.operands import Operation, Site, compiles
from cucatch.simulator.threads import Step
from cucatch.simulator.values import DTYPES, LOW_WORD, Array, is_float, packed, unsigned

_TO_INTEGER = {f"{mode}i": rounding for mode, rounding in ROUNDINGS.items()}


@compiles("cvt")
def _convert(site: Site) -> Step:
    site.allow(*ROUNDINGS, *_TO_INTEGER, "ftz", "sat", "relu", "satfinite")
    target, source = site.types
    if is_float(source):
        build = _between_floats if is_float(target) else _float_to_integer
    else:
        build = _integer_to_float if is_float(target) else _between_integers
    return site.apply(build(site, target, source), target, *[source] * (len(site.operands) - 1))


def _between_integers(site: Site, target: str, source: str) -> Operation:
    dtype = DTYPES[target]
    if not site.has("sat"):
        return lambda values: values.astype(dtype)
    wanted, given = np.iinfo(dtype), np.iinfo(DTYPES[source])
    low, high = max(wanted.min, given.min), min(wanted.max, given.max)
    return lambda values: np.clip(values, low, high).astype(dtype)


def _float_to_integer(site: Site, target: str, source: str) -> Operation:
    dtype = DTYPES[target]
    limits = np.iinfo(dtype)
    as_doubles, rounding = to_doubles(site, source), _TO_INTEGER[site.choice(_TO_INTEGER)]
    for_nan = 1 << limits.bits - 1 if source == "f64" or limits.bits == 64 else 0

    def convert(bits: Array) -> Array:
        values = rounding(as_doubles(bits))
        result = np.maximum(values, float(limits.min)).astype(dtype)
        result[values >= float(limits.max)] = limits.max
        unsigned(result)[np.isnan(values)] = for_nan
        return result

    return convert


def _integer_to_float(site: Site, target: str, source: str) -> Operation:
    as_bits = from_doubles(site, target, flushes=False)
    if DTYPES[source].itemsize < 8:
        return lambda values: as_bits(values.astype(np.float64))
    mode = site.choice(ROUNDINGS, "rn")

    def convert(values: Array) -> Array:
        high = (values >> 32).astype(np.float64) * 2.0**32
        low = (values & LOW_WORD).astype(np.float64)
        if target != "f64":
            return as_bits(odd_sum(high, low))
        nearest, lost = two_sum(high, low)
        rises = (lost > 0) & ((mode == "rp") | ((mode == "rz") & (nearest < 0)))
        falls = (lost < 0) & ((mode == "rm") | ((mode == "rz") & (nearest > 0)))
        towards = np.where(rises, np.inf, np.where(falls, -np.inf, nearest))
        return as_bits(np.nextafter(nearest, towards))

    return convert


def _between_floats(site: Site, target: str, source: str) -> Operation:
    to, of = target.removesuffix("x2"), source.removesuffix("x2")
    as_doubles: Operation = to_doubles(site, of) if of == "f32" else lambda bits: widen(bits, of)
    as_bits = from_doubles(site, to, flushes=site.has("ftz") and to == "f32")
    rounding = _TO_INTEGER.get(site.choice(_TO_INTEGER, ""), lambda values: values)
    mode = site.choice(ROUNDINGS, "rn")

    def convert(bits: Array) -> Array:
        return as_bits(rounding(as_doubles(bits)))

    def keeping_payload(bits: Array) -> Array:
        values = as_doubles(bits)
        rounded = values if mode == "rn" else quantise(values, FORMATS[to], mode)
        return np.where(np.isnan(values), unsigned(rounded.astype(np.float32)), as_bits(values))

    if (to, of) == ("f32", "f64") and not site.has("sat"):
        return keeping_payload
    if (to, of) == ("f32", "bf16") and not site.has("ftz", "sat"):
        return lambda bits: bits.astype(np.uint32) << 16
    if source != of:
        low, high = halves(source)
        return lambda bits: packed(convert(low(bits)), convert(high(bits)))
    if target != to:
        return lambda upper, lower: packed(convert(lower), convert(upper))
    return convert
