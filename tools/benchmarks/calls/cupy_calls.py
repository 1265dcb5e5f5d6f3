"""CuPy's array functions."""

import cupy

from benchmarks.calls import Call, Make, adding_to
from benchmarks.calls.inputs import image, integers, length, side, uniform

CALLS: dict[str, Make] = {}
INEXACT = {"add_at", "bincount"}
call = adding_to(CALLS)


@call
def add_transposed(step: int) -> Call:
    a, b = (uniform(side(step, 5000), side(step, 5000), seed=seed) for seed in (0, 1))
    return lambda: a + b.T


@call
def broadcast(step: int) -> Call:
    a = image(step, 5000)
    mean, scale = uniform(a.shape[1]), uniform(a.shape[0], 1)
    return lambda: (a - mean) * scale


@call
def sum_axis(step: int) -> Call:
    a = image(step, 6000)
    return lambda: a.sum(axis=0)


@call
def argmax_axis(step: int) -> Call:
    a = image(step, 6000)
    return lambda: a.argmax(axis=1)


@call
def var_axis(step: int) -> Call:
    a = image(step, 6000)
    return lambda: a.var(axis=1)


@call
def cumsum_axis(step: int) -> Call:
    a = image(step, 3000)
    return lambda: cupy.cumsum(a, axis=1)


@call
def take_rows(step: int) -> Call:
    table, rows = uniform(100_000, 128), integers(100_000, 200_000 + 100 * step, "i8")
    return lambda: table[rows]


@call
def where(step: int) -> Call:
    a, b = uniform(length(step)), uniform(length(step), seed=1)
    return lambda: cupy.where(a > 0.5, a, b)


@call
def bincount(step: int) -> Call:
    labels, weights = integers(10_000, length(step)), uniform(length(step))
    return lambda: cupy.bincount(labels, weights)


@call
def pad_reflect(step: int) -> Call:
    a = image(step, 6000)
    return lambda: cupy.pad(a, 32, "reflect")


@call
def concatenate(step: int) -> Call:
    parts = [uniform(side(step, 8000), 1000 + seed, seed=seed) for seed in range(4)]
    return lambda: cupy.concatenate(parts, axis=1)


@call
def searchsorted(step: int) -> Call:
    edges, values = cupy.arange(100_000, dtype="f4") / 100_000, uniform(length(step, 8))
    return lambda: cupy.searchsorted(edges, values)


@call
def add_at(step: int) -> Call:
    places, values = integers(1_000_000, length(step, 16)), uniform(length(step, 16))

    def scatter() -> cupy.ndarray:
        totals = cupy.zeros(1_000_000, "f4")
        cupy.add.at(totals, places, values)
        return totals

    return scatter
