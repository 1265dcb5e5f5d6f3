"""Logic, shifts and bit fields. NumPy, like PTX, clamps a shift that is too large."""

from __future__ import annotations

import numpy as np

from cucatch.frontends.ptx.syntax import Immediate
from cucatch.simulator.instructions.integer import COMBINATIONS
from cucatch.simulator.operands import Site, compiles
from cucatch.simulator.threads import Step, Threads
from cucatch.simulator.values import DTYPES, Array, UnsupportedError, unsigned

_ONE = np.ones(1, np.uint64)
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
# For each mode of `prmt`, the selector that each value of the control's low two bits stands for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _ones(count: Array) -> Array:
    mask: Array = (_ONE << count.astype(np.uint64)) - _ONE
    return mask


def bit_length(values: Array) -> Array:
    wide = values.astype(np.uint64)
    high = wide >> 32
    return np.where(high, np.frexp(high)[1] + 32, np.frexp(wide)[1])


@compiles("and", "or", "xor")
def _logic(site: Site) -> Step:
    return site.apply(COMBINATIONS[site.name], *[site.type] * 3)


@compiles("not")
def _not(site: Site) -> Step:
    return site.apply(np.invert, site.type, site.type)


@compiles("cnot")
def _logical_not(site: Site) -> Step:
    return site.apply(np.logical_not, site.type, site.type)


@compiles("shl", "shr")
def _shift(site: Site) -> Step:
    shift = np.left_shift if site.name == "shl" else np.right_shift
    dtype = DTYPES[site.type]
    amount = site.operands[2]
    if isinstance(amount, Immediate) and amount.value in range(64):
        return site.apply(shift, *[site.type] * 3)
    return site.apply(
        lambda a, count: shift(a, np.minimum(count, 64).astype(dtype)), site.type, site.type, "u32"
    )


@compiles("shf")
def _funnel_shift(site: Site) -> Step:
    clamps, leftwards = site.has("clamp"), site.has("l")

    def run(low: Array, high: Array, count: Array) -> Array:
        count = np.minimum(count, 32) if clamps else count & 31
        both = high.astype(np.uint64) << 32 | low
        shifted: Array = both << count >> 32 if leftwards else both >> count
        return shifted

    return site.apply(run, *["u32"] * 4)


@compiles("lop3")
def _lookup_logic(site: Site) -> Step:
    table = site.operands[4]
    if not isinstance(table, Immediate) or table.value is None:
        raise UnsupportedError
    rows = [row for row in range(8) if table.value >> row & 1]
    a, b, c = (site.source(operand, "b32") for operand in site.operands[1:4])
    write, write_predicate = map(site.target, site.results(), ("b32", "pred"))
    other = site.source(site.operands[5], "pred") if len(site.operands) > 5 else None
    combine = COMBINATIONS[site.choice(COMBINATIONS, "or")]

    def run(threads: Threads) -> None:
        x, y, z = a(threads), b(threads), c(threads)
        result = np.zeros(1, np.uint32)
        for row in rows:
            result = result | (x if row & 4 else ~x) & (y if row & 2 else ~y) & (
                z if row & 1 else ~z
            )
        write(threads, result)
        if other:
            write_predicate(threads, combine(result != 0, other(threads)))

    return run


@compiles("prmt")
def _permute(site: Site) -> Step:
    site.allow(*_PERMUTATIONS)
    mode = site.choice(_PERMUTATIONS, "")

    def run(a: Array, b: Array, control: Array) -> Array:
        if mode:
            control = np.array(_PERMUTATIONS[mode], np.uint32)[control & 3]
        both = b.astype(np.uint64) << 32 | a
        result: Array = np.zeros(1, np.uint64)
        for index in range(4):
            selector = control >> 4 * index
            byte = both >> (selector & 7) * 8 & 0xFF
            result = result | np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * index
        return result

    return site.apply(run, *["b32"] * 4)


@compiles("popc")
def _population(site: Site) -> Step:
    return site.apply(np.bitwise_count, "u32", site.type)


@compiles("clz")
def _leading_zeros(site: Site) -> Step:
    return site.apply(lambda a: 8 * a.itemsize - bit_length(a), "u32", site.type)


@compiles("bfind")
def _highest_bit(site: Site) -> Step:
    as_shift = site.has("shiftamt")

    def run(a: Array) -> Array:
        length = bit_length(np.where(a < 0, ~a, a))
        return np.where(length, 8 * a.itemsize - length, -1) if as_shift else length - 1

    return site.apply(run, "u32", site.type)


@compiles("brev")
def _reverse(site: Site) -> Step:
    return site.apply(
        lambda a: _REVERSED_BYTES[a.byteswap().view(np.uint8)].view(a.dtype), site.type, site.type
    )


@compiles("bfe")
def _extract(site: Site) -> Step:
    def run(a: Array, start: Array, length: Array) -> Array:
        start, length = start & 0xFF, length & 0xFF
        if a.dtype.kind == "u":
            extracted: Array = a.astype(np.uint64) >> start & _ones(length)
            return extracted
        spare = 64 - np.minimum(length, 64).astype(np.int64)
        return np.where(length, a.astype(np.int64) >> start << spare >> spare, 0)

    return site.apply(run, site.type, site.type, "u32", "u32")


@compiles("bfi")
def _insert(site: Site) -> Step:
    def run(field: Array, base: Array, start: Array, length: Array) -> Array:
        start = start & 0xFF
        mask = _ones(length & 0xFF) << start
        inserted: Array = base & ~mask | field.astype(np.uint64) << start & mask
        return inserted

    return site.apply(run, *[site.type] * 3, "u32", "u32")


@compiles("bmsk")
def _mask(site: Site) -> Step:
    if site.has("wrap"):
        return site.apply(lambda start, length: _ones(length & 31) << (start & 31), *["u32"] * 3)
    return site.apply(lambda start, length: _ones(length) << start, *["u32"] * 3)


@compiles("szext")
def _extend(site: Site) -> Step:
    wraps = site.has("wrap")

    def run(a: Array, length: Array) -> Array:
        spare = (32 - (length & 31 if wraps else np.minimum(length, 32))).astype(a.dtype)
        extended: Array = a << spare >> spare
        return extended

    return site.apply(run, site.type, site.type, "u32")


@compiles("fns")
def _nth_set_bit(site: Site) -> Step:
    def run(mask: Array, base: Array, offset: Array) -> Array:
        mask, base, offset = (x[:, None] for x in np.broadcast_arrays(mask, base, offset))
        places = base.astype(np.int64) + np.sign(offset) * np.arange(32)
        is_set = (mask >> unsigned(places) & 1).astype(bool)
        found = is_set & (is_set.cumsum(1) == np.maximum(np.abs(offset), 1))
        return np.where(found.any(1), (places * found).sum(1), -1)

    return site.apply(run, "u32", "u32", "u32", "s32")
