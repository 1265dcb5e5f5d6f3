"""What constants alone say of a value: its range, and which of its bits can be set."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import NamedTuple

from xdsl.ir import BlockArgument, OpResult, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.analysis.launch_shape import declared_sizes
from cucatch.analysis.ranges.atoms import integer_range
from cucatch.analysis.ranges.budget import Budget
from cucatch.dialects import ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    signed_value,
    without_copies,
)

_MOST_DEPTH = 48
_MOST_ROUNDS = 10
_MOST_THREADS = 1024
_LARGEST_BLOCK = {"x": _MOST_THREADS, "y": _MOST_THREADS, "z": 64}
_SPECIALS = {
    "%laneid": (0, 31),
    "%dynamic_smem_size": (0, 1 << 20),
    "%nctaid.x": (1, (1 << 31) - 1),
    "%nctaid.y": (1, 65535),
    "%nctaid.z": (1, 65535),
    "%ctaid.x": (0, (1 << 31) - 2),
    "%ctaid.y": (0, 65534),
    "%ctaid.z": (0, 65534),
}
# A loop-carried value that comes from one of these may stay in a small range.
_CYCLIC = ("select", "and", "rem", "xor", "min")


class Known(NamedTuple):
    low: int  # as a signed number
    high: int
    ones: int  # the bits that may be set

    @property
    def align(self) -> int:
        return self.ones & -self.ones or 1 << 62


def _known(low: int, high: int, ones: int, bits: int) -> Known:
    """Tighten each part by the other. A range that wraps says nothing."""
    least, most = integer_range(bits, signed=True)
    if low < least or high > most:
        low, high = least, most
    ones &= (1 << bits) - 1
    if ones <= most:
        low, high = max(low, 0), min(high, ones)
    if low >= 0:
        ones &= (1 << high.bit_length()) - 1
    return tuple.__new__(Known, (low, high if high > low else low, ones))  # the quickest way


@lru_cache(maxsize=1024)
def _anything(bits: int, align: int = 1) -> Known:
    return _known(-(1 << bits), 1 << bits, -align, bits)


def _either(first: Known, second: Known) -> Known:
    return Known(min(first.low, second.low), max(first.high, second.high), first.ones | second.ones)


def block_limits(signature: ptx.Signature) -> dict[str, tuple[int, int]]:
    """The range of each of `%ntid`'s parts. `.maxntid` limits only their product."""
    if required := declared_sizes(signature, ".reqntid"):
        return {axis: (size, size) for axis, size in zip("xyz", required, strict=True)}
    threads = prod(declared_sizes(signature, ".maxntid") or [_MOST_THREADS])
    return {axis: (1, min(threads, most)) for axis, most in _LARGEST_BLOCK.items()}


class Constants:
    def __init__(self, signature: ptx.Signature, cfg: Cfg, budget: Budget) -> None:
        self._cfg, self.budget = cfg, budget
        self.specials = dict(_SPECIALS)
        for axis, (least, most) in block_limits(signature).items():
            self.specials |= {f"%ntid.{axis}": (least, most), f"%tid.{axis}": (0, most - 1)}
        self._known: dict[SSAValue, Known] = {}
        self._depth = self._trials = 0

    def of(self, value: Input, bits: int) -> Known:
        """`bits` is a literal's width."""
        if isinstance(value, int):
            number = signed_value(value, bits)
            return Known(number, number, value & (1 << bits) - 1)
        known = self._known.get(value)
        if known is None:
            bits = bits_of(value)
            if self._depth > _MOST_DEPTH:
                return _anything(bits)
            self._depth += 1
            known = self._known[value] = self._evaluate(value, bits)
            self._depth -= 1
        return known

    def _evaluate(self, value: SSAValue, bits: int) -> Known:
        op = arithmetic_of(value)
        if op is not None:
            return self._computed(op, bits)
        if isinstance(value, BlockArgument):
            return self._argument(value, bits)
        assert isinstance(value, OpResult)
        if isinstance(value.op, ptx.InstructionOp) and ptx.template_of(value.op).guard is None:
            opcode = ptx.template_of(value.op).opcode
            name, kind = opcode.partition(".")[0], opcode.rpartition(".")[2]
            if (
                name == "ld"
                and kind in ("u8", "u16", "u32", "s8", "s16", "s32")
                and int(kind[1:]) < bits
            ):
                return _known(*integer_range(int(kind[1:]), signed=kind[0] == "s"), -1, bits)
            if name in ("popc", "clz"):
                return _known(0, 64, -1, bits)
        return _anything(bits)

    def _argument(self, value: BlockArgument, bits: int) -> Known:
        number = self._cfg.number[value.block]
        edges = [
            (self._cfg.number[e.source] < number, e.values[value.index])
            for e in self._cfg.incoming[value.block]
        ]
        carried = [item for forward, item in edges if not forward]
        self._known[value] = _anything(bits)  # for whatever comes back to it meanwhile
        first, *others = (self.of(item, bits) for forward, item in edges if forward)
        for other in others:
            first = _either(first, other)
        if not carried:
            return first
        if self._trials > 1 or not self.budget.spend():
            return _anything(bits)
        kinds = (arithmetic_of(without_copies(item)) for item in carried)
        cyclic = all(op is None or op.kind in _CYCLIC for op in kinds)
        guess = first if cyclic else _anything(bits, min(first.align, 1 << 24))
        for attempt in range(_MOST_ROUNDS):
            result = self._try(value, guess, carried)
            if result == guess:
                return guess
            guess = (
                result if cyclic and attempt < _MOST_ROUNDS - 3 else _anything(bits, result.align)
            )
        return _anything(bits)

    def _try(self, value: BlockArgument, guess: Known, carried: list[SSAValue]) -> Known:
        """Go round the loop once with a guess. What was learnt from the guess is forgotten."""
        self._known[value], count = guess, len(self._known)
        self._trials += 1
        for item in carried:
            guess = _either(guess, self.of(item, bits_of(value)))
        self._trials -= 1
        self.budget.spend((len(self._known) - count) // 4)
        while len(self._known) > count:
            self._known.popitem()
        return guess

    def _computed(self, op: Arithmetic, bits: int) -> Known:
        if op.kind == "special" and op.detail in self.specials:
            return _known(*self.specials[op.detail], -1, bits)
        if op.kind == "select":
            return _either(self._arm(op, 0, bits), self._arm(op, 1, bits))
        if op.kind not in _TRANSFERS or bits == 1:
            return _anything(bits)
        source = op.source_bits or bits
        inputs = [self.of(item, source) for item in op.inputs[:2]]
        if op.source_bits:
            inputs = [_extended(known, source, bits, signed=op.signed) for known in inputs]
        inputs += [self.of(item, bits) for item in op.inputs[2:]]
        return _transfer(op, inputs, bits)

    def _arm(self, select: Arithmetic, arm: int, bits: int) -> Known:
        """One input of a select, narrowed by the comparison that picks it."""
        known, test = self.of(select.inputs[arm], bits), arithmetic_of(select.inputs[2])
        if test is None or test.kind != "compare" or not isinstance(test.inputs[1], int):
            return known
        if without_copies(test.inputs[0]) is not without_copies(select.inputs[arm]):
            return known
        limit, (low, high, ones) = signed_value(test.inputs[1], bits), known
        relation = test.detail if arm == 0 else NEGATED[test.detail]
        if relation in ("lt", "le") and (test.signed or limit >= 0):
            low, high = low if test.signed else max(low, 0), min(high, limit - (relation == "lt"))
        elif relation in ("gt", "ge") and test.signed:
            low = max(low, limit + (relation == "gt"))
        elif relation == "ne" and high == limit:
            high -= 1
        return _known(min(low, high), high, ones, bits)


NEGATED = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}
_TRANSFERS = frozenset(
    ("copy", "convert", "add", "sub", "mul", "mad", "shl", "shr", "and", "or", "xor")
) | {"min", "max", "div", "rem", "extract", "neg", "mask"}


def _extended(known: Known, source: int, bits: int, *, signed: bool) -> Known:
    """The low `source` bits of a value, as a value of `bits`."""
    if source >= bits:
        return _known(*known, bits)
    known = _known(*known, source)
    if known.low >= 0:
        return known
    if signed:
        return _known(known.low, known.high, known.ones | -(1 << source), bits)
    return _known(0, known.ones, known.ones, bits)


def _sum(a: Known, b: Known, bits: int) -> Known:
    ones = a.ones | b.ones if not a.ones & b.ones else -min(a.align, b.align)
    return _known(a.low + b.low, a.high + b.high, ones, bits)


def _product(a: Known, b: Known, bits: int) -> Known:
    corners = [x * y for x in a[:2] for y in b[:2]]
    is_shift = b.low == b.high == b.align
    return _known(
        min(corners), max(corners), a.ones * b.low if is_shift else -(a.align * b.align), bits
    )


def _transfer(op: Arithmetic, inputs: list[Known], bits: int) -> Known:
    a, b = inputs[0], inputs[min(1, len(inputs) - 1)]
    amount = b.low if b.low == b.high and 0 <= b.low < bits else None
    plain = op.signed or min(a.low, b.low) >= 0  # the signed range is the one that counts
    match op.kind:
        case "copy" | "convert":
            return a
        case "add":
            return _sum(a, b, bits)
        case "sub":
            return _known(a.low - b.high, a.high - b.low, -min(a.align, b.align), bits)
        case "neg":
            return _known(-a.high, -a.low, -a.align, bits)
        case "mul":
            return _product(a, b, bits)
        case "mad":
            return _sum(_product(a, b, bits), inputs[2], bits)
        case "shl" if amount is not None:
            return _known(a.low << amount, a.high << amount, a.ones << amount, bits)
        case "shr" if amount is not None and (op.signed or a.low >= 0):
            return _known(
                a.low >> amount, a.high >> amount, signed_value(a.ones, bits) >> amount, bits
            )
        case "shr" if amount:
            return _known(0, a.ones >> amount, a.ones >> amount, bits)
        case "shr" | "div" if a.low >= 0 and b.low >= (op.kind == "div"):
            return _known(0, a.high // (b.low if op.kind == "div" else 1), -1, bits)
        case "and":
            most = min((known.high for known in (a, b) if known.low >= 0), default=None)
            whole = _anything(bits)
            return _known(whole.low, whole.high if most is None else most, a.ones & b.ones, bits)
        case "or" | "xor":
            return _known(*_anything(bits)[:2], a.ones | b.ones, bits)
        case "min" | "max" if plain:
            pick = min if op.kind == "min" else max
            return _known(pick(a.low, b.low), pick(a.high, b.high), a.ones | b.ones, bits)
        case "min" if max(a.low, b.low) >= 0:
            return _known(0, min(known.high for known in (a, b) if known.low >= 0), -1, bits)
        case "rem" if b.low > 0 and (a.low >= 0 or not op.signed):
            return _known(0, b.high - 1, -1, bits)
        case "mask" if 0 <= a.low == a.high < bits and 0 <= b.low <= b.high < bits:
            return _known(*_anything(bits)[:2], (1 << b.high) - 1 << a.low, bits)
        case "extract" if not op.signed and 0 <= inputs[2].low <= inputs[2].high < bits:
            field = (1 << inputs[2].high) - 1
            return _known(0, field, field if amount is None else a.ones >> amount & field, bits)
    return _anything(bits)
