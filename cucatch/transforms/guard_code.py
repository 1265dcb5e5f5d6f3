"""Computes a guard's conditions on the device, without ever overflowing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cucatch.analysis.ranges.atoms import Atom
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.ranges.values import Address, Argument, Values
from cucatch.dialects import cucatch, editing, ptx
from cucatch.dialects.traits import Input, bits_of

_INT32 = 1 << 31
_INT64 = 1 << 63
_HALF = 1 << 61
# About how many machine instructions these take, where it is not one or two.
# A minimum or maximum is priced by its comparison alone.
_COSTS = {
    "div.s32": 20,
    "div.s64": 80,
    "mul.lo.s64": 3,
    "and.pred": 0,
    "selp.b32": 0,
    "selp.b64": 0,
}
_KEEPS_FIRST = {"max": "ge", "min": "le"}


class Anchor(NamedTuple):
    """A pointer whose place in its object the guard reads."""

    pointer: Poly
    metadata: SSAValue
    span: cucatch.Span


class ExtentLeaf(NamedTuple):
    """The key of a leaf that is an anchor's offset (part 0) or its object's size (part 1)."""

    anchor: Anchor
    part: int


@dataclass(slots=True)
class _Number:
    """A signed value of 32 or 64 bits, or a literal, with its range."""

    value: Input
    low: int
    high: int

    def within(self, limit: int) -> bool:
        return -limit <= self.low and self.high < limit


class GuardWriter:
    """Collects ops without placing them, so that a guard can be priced before it is used."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self.ops: list[Operation] = []
        self.cost = 0
        self._tests: dict[SSAValue, None] = {}
        self._made: dict[tuple[object, ...], SSAValue] = {}
        self._polys: dict[Poly, _Number] = {}
        self._atoms: dict[Atom, _Number] = {}
        self._extents: dict[Anchor, Operation] = {}

    def require(self, needs: Iterable[Poly]) -> SSAValue:
        """An `i1` that is true only if none of the needs is negative."""
        for need in needs:
            remainder = (-need).single_atom
            if remainder is not None and self._values.atoms[remainder].kind == "mod":
                self._compare("eq", self._poly(-need), _literal(0))
                continue
            # As a comparison of two sums, which saves a subtraction.
            positive = Poly({m: c for m, c in need.terms.items() if c > 0 and m})
            constant = need.constant
            negative = positive + constant - need
            if positive.terms:
                self._compare("ge", self._poly(positive), self._poly(negative - constant))
            else:
                self._compare("le", self._poly(negative), _literal(constant))
        verdict, *others = self._tests or [self._emit(1, "mov.pred", 1)]
        for other in others:
            verdict = self._emit(1, "and.pred", verdict, other)
        return verdict

    def discard(self) -> None:
        for op in self.ops:
            editing.set_operands(op, ())

    def _emit(self, bits: int, opcode: str, *items: Input | str) -> SSAValue:
        key = (opcode, *items)
        made = self._made.get(key)
        if made is None:
            kind = ptx.ParamOp if opcode.startswith("ld.") else ptx.ArithOp
            self.ops.append(editing.single(kind, bits, opcode, items))
            self.cost += _COSTS.get(opcode, 1 + opcode.endswith("64"))
            [made] = self.ops[-1].results
            self._made[key] = made
        return made

    def _sized(self, number: _Number, bits: int) -> Input:
        value = number.value
        if isinstance(value, int) or bits_of(value) == bits:
            return value
        extend = "s" if number.low < 0 else "u"
        return self._emit(bits, f"cvt.{extend}{bits}.{extend}{bits_of(value)}", value)

    def _compare(self, relation: str, left: _Number, right: _Number) -> None:
        always = {"ge": left.low >= right.high, "le": left.high <= right.low}.get(relation, False)
        if always:
            return
        if not (left.within(_INT64) and right.within(_INT64)):  # a literal beyond 64 bits
            self._tests[self._emit(1, "mov.pred", 0)] = None
            return
        bits = 32 if left.within(_INT32) and right.within(_INT32) else 64
        operands = (self._sized(left, bits), self._sized(right, bits))
        self._tests[self._emit(1, f"setp.{relation}.s{bits}", *operands)] = None

    def _narrowed(self, number: _Number, limit: int) -> _Number:
        """The same number, with the guard failing unless it is within a limit."""
        if number.low < -limit:
            self._compare("ge", number, _literal(-limit))
        if number.high >= limit:
            self._compare("le", number, _literal(limit - 1))
        low, high = (min(max(end, -limit), limit - 1) for end in (number.low, number.high))
        return _Number(low if isinstance(number.value, int) else number.value, low, high)

    def _binary(self, name: str, a: _Number, b: _Number, low: int, high: int) -> _Number:
        if low == high:
            return _literal(low)
        narrow_inputs = a.within(_INT32) and b.within(_INT32)
        bits = 32 if narrow_inputs and low >= -_INT32 and high < _INT32 else 64
        if name == "mul.lo" and narrow_inputs and bits == 64:
            value = self._emit(64, "mul.wide.s32", self._sized(a, 32), self._sized(b, 32))
        elif name in _KEEPS_FIRST:
            # ptxas merges a chain of min or max into VIMNMX3, and can then lose a negation.
            # It takes a signed `selp` for one of them too, but not an untyped one.
            pair = self._sized(a, bits), self._sized(b, bits)
            first = self._emit(1, f"setp.{_KEEPS_FIRST[name]}.s{bits}", *pair)
            value = self._emit(bits, f"selp.b{bits}", *pair, first)
        else:
            value = self._emit(bits, f"{name}.s{bits}", self._sized(a, bits), self._sized(b, bits))
        return _Number(value, low, high)

    def _add(self, a: _Number, b: _Number, sign: int = 1) -> _Number:
        def ends() -> tuple[int, int]:
            return (
                (a.low + b.low, a.high + b.high) if sign > 0 else (a.low - b.high, a.high - b.low)
            )

        if not _Number(0, *ends()).within(_INT64):
            a, b = self._narrowed(a, _HALF), self._narrowed(b, _HALF)
        return self._binary("add" if sign > 0 else "sub", a, b, *ends())

    def _multiply(self, a: _Number, b: _Number) -> _Number:
        def ends() -> tuple[int, int]:
            corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
            return min(corners), max(corners)

        if not _Number(0, *ends()).within(_INT64):
            a, b = sorted((a, b), key=lambda number: max(-number.low, number.high))
            a = self._narrowed(a, _INT32)
            b = self._narrowed(b, (1 << 62) >> max(-a.low, a.high).bit_length() - 1)
            if not _Number(0, *ends()).within(_INT64):
                b = self._narrowed(b, 1 << 30)
        return self._binary("mul.lo", a, b, *ends())

    def _poly(self, poly: Poly) -> _Number:
        if (number := self._polys.get(poly)) is None:
            number = self._polys[poly] = self._sum(poly)
        return number

    def _sum(self, poly: Poly) -> _Number:
        if poly.number is not None:
            return _literal(poly.number)
        if poly.constant:
            return self._add(self._poly(poly.without_constant()), _literal(poly.constant))
        # Factor out the atom that most terms share, as Horner's rule would.
        counts: dict[int, int] = {}
        for monomial in poly.terms:
            for atom in set(monomial):
                counts[atom] = counts.get(atom, 0) + 1
        shared = max(sorted(counts), key=counts.__getitem__)
        factor, rest = poly.split(shared)
        sign = -1 if rest.terms and all(c < 0 for c in factor.terms.values()) else 1
        product = self._atom(self._values.atoms[shared])
        if factor.number != sign:
            product = self._multiply(product, self._poly(factor * sign))
        return self._add(self._poly(rest), product, sign) if rest.terms else product

    def _atom(self, atom: Atom) -> _Number:
        if (number := self._atoms.get(atom)) is None:
            number = self._atoms[atom] = self._computed(atom)
        return number

    def _computed(self, atom: Atom) -> _Number:
        if atom.kind == "leaf":
            value, key = self._leaf(atom.key), atom.key
            if isinstance(key, ExtentLeaf) and atom.low < -_INT32 and not key.anchor.span.tagged:
                # A pointer that keeps its top byte can be so far off that sums would overflow.
                moved = self._emit(64, "add.s64", value, -atom.low)
                self._tests[self._emit(1, "setp.lt.u64", moved, -2 * atom.low)] = None
            return _Number(value, atom.low, atom.high)
        if atom.kind == "wrap":
            return self._wrapped(atom)
        if atom.kind == "zero":
            return self._is_zero(atom)
        if atom.kind == "pick":
            return self._picked(*map(self._poly, atom.operands))
        scale = atom.operands[1].number
        if (
            atom.kind == "mod"
            and scale is not None
            and scale & (scale - 1) == 0
            and scale <= _INT32
        ):
            low_bits = self._modular(atom.operands[0], 32)
            return _Number(self._emit(32, "and.b32", low_bits, scale - 1), 0, scale - 1)
        a, b = map(self._poly, atom.operands)
        if atom.kind == "max":
            return self._binary("max", a, b, max(a.low, b.low), max(a.high, b.high))
        if b.low < 1:  # the kernel then never divides, but the result must keep to its range
            b = self._binary("max", b, _literal(1), 1, max(b.high, 1))
        quotient = self._divide(a, b)
        if atom.kind == "div":
            return quotient
        remainder = self._add(a, self._multiply(quotient, b), -1)
        return _Number(remainder.value, max(remainder.low, 0), min(remainder.high, max(b.high, 0)))

    def _divide(self, a: _Number, b: _Number) -> _Number:
        """Rounds down. The divisor is positive."""
        if isinstance(b.value, int) and b.value & (b.value - 1) == 0:
            bits, shift = 32 if a.within(_INT32) else 64, b.value.bit_length() - 1
            value = self._emit(bits, f"shr.s{bits}", self._sized(a, bits), shift)
            return _Number(value, a.low >> shift, a.high >> shift)
        if a.low < 0:  # the hardware rounds toward zero, so move a negative numerator down first
            negative = self._binary("min", a, _literal(0), a.low, min(a.high, 0))
            is_negative = self._binary("max", negative, _literal(-1), -1, 0)
            a = self._add(a, self._multiply(is_negative, self._add(b, _literal(-1))))
        if not isinstance(b.value, int):  # a 64-bit division is a long subroutine
            a, b = self._narrowed(a, _INT32), self._narrowed(b, _INT32)
        return self._binary("div", a, b, min(a.low, 0), max(a.high, 0))

    def _picked(self, test: _Number, first: _Number, second: _Number) -> _Number:
        test, first, second = (self._narrowed(n, _INT64) for n in (test, first, second))
        bits = 32 if test.within(_INT32) else 64
        holds = self._emit(1, f"setp.ge.s{bits}", self._sized(test, bits), 0)
        bits = 32 if first.within(_INT32) and second.within(_INT32) else 64
        pair = self._sized(first, bits), self._sized(second, bits)
        value = self._emit(bits, f"selp.b{bits}", *pair, holds)
        return _Number(value, min(first.low, second.low), max(first.high, second.high))

    def _is_zero(self, atom: Atom) -> _Number:
        assert isinstance(atom.key, int)
        bits = max(atom.key, 32)
        value = self._modular(atom.operands[0], bits)
        if atom.key < bits:
            value = self._emit(32, "and.b32", value, (1 << atom.key) - 1)
        return _Number(
            self._emit(32, "selp.b32", 1, 0, self._emit(1, f"setp.eq.s{bits}", value, 0)), 0, 1
        )

    def _wrapped(self, atom: Atom) -> _Number:
        bits, signed = atom.width
        value = self._modular(atom.operands[0], max(bits, 32))
        if bits == 64 and not signed:
            number = _Number(value, -_INT64, _INT64 - 1)
            self._compare("ge", number, _literal(0))
            return _Number(value, 0, number.high)
        if bits < 32 or not signed:
            kind, size = "s" if signed else "u", 64 if bits == 32 else 32
            value = self._emit(size, f"cvt.{kind}{size}.{kind}{bits}", value)
        return _Number(value, atom.low, atom.high)

    def _modular(self, poly: Poly, bits: int) -> SSAValue:
        """The low bits of a polynomial, for which overflow does not matter."""
        total: Input = 0
        for monomial, coefficient in poly.ordered():
            product: Input = (coefficient + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
            for index in monomial:
                factor = self._sized(self._atom(self._values.atoms[index]), bits)
                product = (
                    factor if product == 1 else self._emit(bits, f"mul.lo.s{bits}", factor, product)
                )
            total = product if total == 0 else self._emit(bits, f"add.s{bits}", product, total)
        return total if isinstance(total, SSAValue) else self._emit(bits, f"mov.u{bits}", total)

    def _leaf(self, key: object) -> SSAValue:
        if isinstance(key, SSAValue):
            return key
        if isinstance(key, str):
            return self._emit(32, "mov.u32", key)
        if isinstance(key, Argument):
            place = f"[{self._values.signature.params[key.parameter].name}+{key.offset}]"
            return self._emit(max(key.bits, 32), f"ld.param.s{key.bits}", place)
        if isinstance(key, Address):
            address = self._emit(64, "mov.u64", key.name or 0)
            return address if key.name else self._emit(64, f"cvta.{key.space}.u64", address)
        assert isinstance(key, ExtentLeaf)
        if key.anchor not in self._extents:
            pointer, metadata, span = key.anchor
            operands = [
                self._modular(pointer, 64 if span.space in ("global", "generic") else 32),
                metadata,
            ]
            op = editing.make(
                cucatch.ExtentOp, operands, [ptx.INTEGERS[64]] * 2, {"info": cucatch.SpanAttr(span)}
            )
            self._extents[key.anchor] = op
            self.ops.append(op)
            self.cost += 3
        return self._extents[key.anchor].results[key.part]


def _literal(number: int) -> _Number:
    return _Number(number, number, number)
