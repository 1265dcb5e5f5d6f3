"""Integer arithmetic, comparison and selection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cucatch.frontends.ptx.syntax import Register
from cucatch.simulator.operands import Operation, Site, compiles
from cucatch.simulator.threads import Reader, Step, Threads
from cucatch.simulator.values import DTYPES, LOW_WORD, Array, is_float, packed, select, unsigned

_CARRY = ("<carry>", 1, DTYPES["pred"])
_PLAIN: dict[str, Operation] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
}
_COMPARISONS: dict[str, Operation] = {
    "eq": np.equal,
    "ne": np.not_equal,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
}
COMBINATIONS: dict[str, Operation] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _doubled(type_name: str) -> str:
    return f"{type_name[0]}{2 * int(type_name[1:])}"


def _saturated(values: Array) -> Array:
    return np.clip(values, -(1 << 31), (1 << 31) - 1)


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide: Array = a.astype(f"{a.dtype.kind}8") * b >> 8 * a.itemsize
        return wide.astype(a.dtype)
    x, y = unsigned(a), unsigned(b)
    x_low, x_high, y_low, y_high = x & LOW_WORD, x >> 32, y & LOW_WORD, y >> 32
    middle = x_high * y_low + (x_low * y_low >> 32)
    high: Array = x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & LOW_WORD) >> 32)
    if a.dtype.kind == "i":
        high = high - y * (a < 0) - x * (b < 0)
    return high.view(a.dtype)


def _product(site: Site) -> Operation:
    half = site.choice(("lo", "hi", "wide"))
    if site.name.endswith("24"):
        shift = 16 if half == "hi" else 0
        return lambda a, b: ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(
            a.dtype
        )
    if half == "wide":
        wide = DTYPES[_doubled(site.type)]
        return lambda a, b: a.astype(wide) * b
    return _high_product if half == "hi" else np.multiply


@compiles("add", "sub", "min", "max")
def _plain(site: Site) -> Step:
    if site.has("cc"):
        return _with_carry(site)
    site.allow("sat", "relu")
    plain = operation = _PLAIN[site.name]
    if site.has("sat"):
        operation = lambda a, b: _saturated(plain(a.astype(np.int64), b))  # noqa: E731
    elif site.has("relu"):
        operation = lambda a, b: np.maximum(plain(a, b), 0)  # noqa: E731
    if site.type.endswith("x2"):
        operation = _on_halves(operation, site.type.removesuffix("x2"))
    return site.apply(operation, site.type, site.type, site.type)


def _on_halves(operation: Operation, half: str) -> Operation:
    def run(a: Array, b: Array) -> Array:
        low, high = (
            operation((a >> shift).astype(DTYPES[half]), (b >> shift).astype(DTYPES[half]))
            for shift in (0, 16)
        )
        return packed(unsigned(low), unsigned(high))

    return run


@compiles("mul", "mul24")
def _multiply(site: Site) -> Step:
    site.allow("lo", "hi", "wide")
    result = _doubled(site.type) if site.has("wide") else site.type
    return site.apply(_product(site), result, site.type, site.type)


@compiles("mad", "mad24")
def _multiply_add(site: Site) -> Step:
    if site.has("cc"):
        return _with_carry(site)
    site.allow("lo", "hi", "wide", "sat")
    product = _product(site)
    types = (site.type, site.type, _doubled(site.type) if site.has("wide") else site.type)
    if site.has("sat"):
        return site.apply(
            lambda a, b, c: _saturated(product(a, b).astype(np.int64) + c), types[2], *types
        )
    return site.apply(lambda a, b, c: product(a, b) + c, types[2], *types)


@compiles("addc", "subc", "madc")
def _with_carry(site: Site) -> Step:
    site.allow("cc", "lo", "hi")
    write = site.target(site.operands[0], f"u{site.type[1:]}")
    *factors, last = (site.source(operand, site.type) for operand in site.operands[1:])
    product: Operation = _product(site) if site.name.startswith("mad") else lambda a: a
    carry_in = site.reader(*_CARRY) if site.name.endswith("c") else None
    carry_out = site.writer(*_CARRY) if site.has("cc") else None
    subtracts = site.name.startswith("sub")

    def run(threads: Threads) -> None:
        a = unsigned(product(*[factor(threads) for factor in factors]))
        b = unsigned(last(threads))
        partial = a - b if subtracts else a + b
        carry = a < b if subtracts else partial < a
        total = partial
        if carry_in:
            total = partial - carry_in(threads) if subtracts else partial + carry_in(threads)
            carry = carry | (total > partial if subtracts else total < partial)
        write(threads, total)
        if carry_out:
            carry_out(threads, carry)

    return run


@compiles("div", "rem")
def _divide(site: Site) -> Step:
    site.allow()
    wants_quotient = site.name == "div"

    def run(a: Array, b: Array) -> Array:
        remainder = np.fmod(a, b)
        result = (a - remainder) // b if wants_quotient else remainder
        return np.where(b == 0, ~b, result)  # unspecified; hardware gives all ones

    return site.apply(run, site.type, site.type, site.type)


@compiles("abs", "neg")
def _sign(site: Site) -> Step:
    site.allow()
    return site.apply(np.abs if site.name == "abs" else np.negative, site.type, site.type)


@compiles("sad")
def _sum_of_differences(site: Site) -> Step:
    return site.apply(lambda a, b, c: c + np.where(a < b, b - a, a - b), *[site.type] * 4)


@compiles("dp4a", "dp2a")
def _dot_product(site: Site) -> Step:
    a_type, b_type = site.types
    count = int(site.name[2])
    first_byte = 2 if site.has("hi") else 0

    def field(values: Array, index: int, bits: int) -> Array:
        return (values << 32 - bits * (index + 1) >> 32 - bits).astype(np.int64)

    def run(a: Array, b: Array, c: Array) -> Array:
        for index in range(count):
            c = c + field(a, index, 32 // count) * field(b, first_byte + index, 8)
        return c

    return site.apply(run, "s32", a_type, b_type, "s32")


@compiles("selp")
def _select(site: Site) -> Step:
    return site.apply(select, *[site.type] * 3, "pred")


@compiles("slct")
def _select_by_sign(site: Site) -> Step:
    kind, condition = site.types
    lowest = -np.finfo(np.float32).smallest_normal

    def run(a: Array, b: Array, c: Array) -> Array:
        if condition == "f32":
            c = c.view(np.float32)
        return np.where(c > lowest if site.has("ftz") else c >= 0, a, b)

    return site.apply(run, kind, kind, kind, condition)


@compiles("setp", "set")
def _compare(site: Site) -> Step:
    name = site.choice(_COMPARISONS)
    compare = _COMPARISONS[name]
    kind = f"u{site.type[1:]}" if name in ("lo", "ls", "hi", "hs") else site.type
    if site.name == "setp" and len(site.operands) == 3 and isinstance(site.operands[0], Register):
        return site.apply(compare, "pred", kind, kind)
    a, b = (site.source(operand, kind) for operand in site.operands[1:3])
    return comparison(site, [lambda threads: compare(a(threads), b(threads))])


def comparison(site: Site, tests: list[Reader]) -> Step:
    """Finish a `set` or `setp`, given the test of each packed half."""
    combine: Callable[[Threads, Array], Array] = lambda threads, outcome: outcome  # noqa: E731
    if len(site.operands) == 4:
        operation = COMBINATIONS[site.choice(COMBINATIONS)]
        other = site.source(site.operands[3], "pred")
        combine = lambda threads, outcome: operation(outcome, other(threads))  # noqa: E731
    if site.name == "set":
        return _set(site, tests, combine)
    first, second = (site.target(result, "pred") for result in site.results())

    def run(threads: Threads) -> None:
        outcome = tests[0](threads)
        complement = tests[1](threads) if len(tests) > 1 else ~outcome
        outcome, complement = combine(threads, outcome), combine(threads, complement)
        first(threads, outcome)
        second(threads, complement)

    return run


def _set(site: Site, tests: list[Reader], combine: Callable[[Threads, Array], Array]) -> Step:
    result = site.types[0]
    write = site.target(site.operands[0], result)
    bits = 8 * DTYPES[result].itemsize // len(tests)
    ones = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}
    true = ones[result.removesuffix("x2")] if is_float(result) else (1 << bits) - 1

    def run(threads: Threads) -> None:
        halves = [
            combine(threads, test(threads)) * (true << bits * i) for i, test in enumerate(tests)
        ]
        write(threads, halves[0] | halves[-1])

    return run
