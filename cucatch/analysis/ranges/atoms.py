"""The atoms of polynomials, and the operations that make new ones: division, minimum, wrapping."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import gcd
from typing import NamedTuple

from cucatch.analysis.ranges.polynomial import ONE, UNRANKED, ZERO, Monomial, Poly

# Conditions that a result rests on: each polynomial must be at least 0.
Needs = frozenset[Poly]
NO_NEEDS: Needs = frozenset()
Rank = tuple[int, int, int]
# A need with a constant this large only says that an index does not wrap.
HEADROOM = 1 << 30
_ALL_ALIGNED = 1 << 62
_NONE_VARIES = -2


@dataclass(slots=True)  # never changed; twice as quick to make as a NamedTuple
class Term:
    """A polynomial that is right provided that its needs hold. As a fact, it is at least 0."""

    poly: Poly
    needs: Needs = NO_NEEDS
    is_loose: bool = False  # a fact that searches leave alone, as another says more

    def __hash__(self) -> int:
        return self.poly._hash or hash(self.poly)


def joined(poly: Poly, *sources: Term) -> Term:
    """A result that needs all that its sources do."""
    needs: Needs = NO_NEEDS
    for source in sources:
        if source.needs:
            needs = needs | source.needs if needs else source.needs
    return Term(poly, needs)


class Choice(NamedTuple):
    """One of the values that a phi or select may have, with what is known when it does."""

    term: Term
    facts: tuple[Term, ...] = ()


@dataclass(eq=False, slots=True)
class Atom:
    # "leaf" (fixed within the scope), "variable", or an operation on `operands`:
    # "div", "mod", "max", "wrap", "zero", "pick", "promise".
    kind: str
    low: int
    high: int
    varies: bool
    rank: Rank = (0, 0, 0)  # atoms are eliminated from the highest rank down
    operands: tuple[Poly, ...] = ()
    key: Hashable = None  # what a leaf stands for
    align: int = 1
    facts: list[Term] = field(default_factory=list)  # its bounds in atoms of lower rank
    choices: Callable[[], Sequence[Choice] | None] | None = None
    is_open: bool = False  # facts may show it to be something simpler
    is_data: bool = False  # it depends on a value that could not be followed
    dividend: Poly | None = None  # a remainder's, with the whole multiples that it had
    nesting: int = 0  # how many operations deep its operands go
    loaded: bool = False  # its range is only that of its type

    @property
    def width(self) -> tuple[int, bool]:
        """A wrap's bits, and whether it is signed."""
        return (self.high - self.low).bit_length(), self.low < 0


@cache
def integer_range(bits: int, *, signed: bool) -> tuple[int, int]:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def divisor_of(multiplier: int, scale: int, most: int) -> int | None:
    """The d for which `x * multiplier // scale` is `x // d`, for all x from 0 to `most`."""
    divisor = -(-scale // multiplier)
    return divisor if (multiplier * divisor - scale) * most < scale else None


class Atoms(list[Atom]):
    def __init__(self) -> None:
        self.deepest = 0  # of their nestings
        self.any_open = False
        self.sizes: set[int] = set()  # those that are more than strides: compared, say, or divisors
        self._known: dict[Hashable, Poly] = {}
        self._products: dict[Monomial, tuple[int, int]] = {}

    def add(self, atom: Atom) -> Poly:
        if atom.low == atom.high:
            return Poly.of(atom.low)
        self.append(atom)
        return Poly.atom(len(self) - 1)

    def shared(self, key: Hashable, create: Callable[[], Atom]) -> Poly:
        poly = self._known.get(key)
        if poly is None:
            poly = self._known[key] = self.add(create())
        return poly

    def leaf(self, key: Hashable, low: int, high: int, align: int = 1) -> Poly:
        return self.shared(key, lambda: Atom("leaf", low, high, False, key=key, align=align))

    def counts_trips(self, poly: Poly) -> bool:
        """Whether its last atom is a loop's counter, which ranks first in its block."""
        top = self.top(poly)
        return top is not None and self[top].rank[0] > 0 and self[top].rank[1:] == (0, 0)

    def is_data(self, poly: Poly) -> bool:
        return any(self[index].is_data for index in poly.atoms())

    def within(self, poly: Poly) -> list[Atom]:
        """Its atoms, and those of their operands."""
        found = sorted(poly.atoms())
        for index in found:  # grows as the loop runs
            for operand in self[index].operands:
                found += sorted(operand.atoms().difference(found))
        return [self[index] for index in found]

    def varies(self, poly: Poly) -> bool:
        return self.top(poly) is not None if poly.top == UNRANKED else poly.top >= 0

    def top(self, poly: Poly) -> int | None:
        """The varying atom to eliminate first."""
        if poly.top == UNRANKED:
            best: tuple[Rank, int] = ((-1, 0, 0), _NONE_VARIES)
            for monomial in poly.terms:
                for index in monomial:
                    atom = self[index]
                    if atom.varies and (atom.rank, index) > best:
                        best = (atom.rank, index)
            poly.top = best[1]
        return None if poly.top == _NONE_VARIES else poly.top

    def interval(self, poly: Poly) -> tuple[int, int]:
        """What the atoms' constant ranges alone say of a polynomial."""
        if poly.ends is None and (shape := poly._shape) is not None:
            (low, high), shift = shape.ends or self.interval(shape), poly.terms[()]
            poly.ends = (low + shift, high + shift)
        elif poly.ends is None:
            low = high = 0
            products = self._products
            for monomial, coefficient in poly.terms.items():
                least, most = products.get(monomial) or self._product(monomial)
                if coefficient < 0:
                    least, most = most, least
                low += least * coefficient
                high += most * coefficient
            poly.ends = (low, high)
        return poly.ends

    def _product(self, monomial: Monomial) -> tuple[int, int]:
        least = most = 1
        for index in monomial:
            atom = self[index]
            corners = (least * atom.low, least * atom.high, most * atom.low, most * atom.high)
            least, most = min(corners), max(corners)
        self._products[monomial] = (least, most)
        return least, most

    def alignment(self, poly: Poly) -> int:
        """A power of two that always divides the polynomial."""
        common = _ALL_ALIGNED
        for monomial, coefficient in poly.terms.items():
            for index in monomial:
                coefficient *= self[index].align
            common = gcd(common, coefficient)
        return common

    def nesting(self, polys: Iterable[Poly]) -> int:
        most = 0
        for poly in polys:
            for monomial in poly.terms:
                for index in monomial:
                    if self[index].nesting > most:
                        most = self[index].nesting
        return most

    def needing(self, *polys: Poly) -> Needs:
        """The needs for these to be at least 0, less those that always hold."""
        return frozenset([poly for poly in polys if self.interval(poly)[0] < 0])

    def _derived(
        self,
        kind: str,
        operands: tuple[Poly, ...],
        low: int,
        high: int,
        key: Hashable = None,
        align: int = 1,
    ) -> Poly:
        def create() -> Atom:
            ranks = [self[top].rank for top in map(self.top, operands) if top is not None]
            block, serial, depth = max(ranks, default=(0, 0, 0))
            # A remainder goes before its quotient, which it can then cancel.
            rank = (block, serial, depth + 1 + (kind == "mod"))
            nesting = self.nesting(operands) + 1
            self.deepest = max(self.deepest, nesting)
            atom = Atom(kind, low, high, bool(ranks), rank, operands, key, align, nesting=nesting)
            if kind in ("div", "mod"):
                self.sizes |= operands[1].atoms()
            inner = [self[a] for operand in operands for m in operand.terms for a in m]
            atom.is_data = any(a.is_data for a in inner)
            is_open = kind in ("max", "wrap", "pick") or any(a.is_open for a in inner)
            atom.is_open = is_open and not atom.is_data
            self.any_open |= atom.is_open
            return atom

        return self.shared((kind, operands, key), create)

    def div(self, numerator: Poly, divisor: Poly) -> Poly:
        """Rounds down. The caller needs the divisor to be positive."""
        if divisor == ONE:
            return numerator
        whole, rest = numerator.divide(divisor)
        scale = divisor.number
        if scale is not None:
            return whole + self._div_by_number(rest, scale)
        if rest.number in (0, -1):
            return whole + rest
        if (clamped := self._div_of_clamp(rest, divisor)) is not None:
            return whole + clamped
        content = gcd(*divisor.terms.values())
        if content > 1:  # x / (4 * s) is x / s / 4, in the form that unrolled loops have
            inner = self.div(rest, divisor.divide(Poly.of(content))[0])
            return whole + self.div(inner, Poly.of(content))
        low, high = self.interval(rest)
        return whole + self._derived("div", (rest, divisor), min(low, 0), max(high, 0))

    def _div_of_clamp(self, numerator: Poly, divisor: Poly) -> Poly | None:
        """A strided loop's trips are counted as `(max(i + s, n) - i - 1) / s`."""
        index = self.top(numerator)
        if index is None or self[index].kind != "max" or numerator.split(index)[0] != ONE:
            return None
        parts = [numerator.substitute(index, operand) for operand in self[index].operands]
        if divisor - 1 not in parts:
            return None
        return self.maximum(self.div(part, divisor) for part in parts)

    def _div_by_number(self, rest: Poly, scale: int) -> Poly:
        carried, small = divmod(rest.constant, scale)
        rest = rest.without_constant()
        if not rest.terms:
            return Poly.of(carried)
        if (common := gcd(scale, *rest.terms.values())) > 1:
            reduced = rest.divide(Poly.of(common))[0] + small // common
            return self.div(reduced, Poly.of(scale // common)) + carried
        rest += small
        if (cancelled := self._without_remainder(rest, scale)) is not None:
            return self.div(cancelled, Poly.of(scale)) + carried
        for index in sorted(rest.atoms()):
            # A loop with a stride, unrolled with its leftover trips first, starts at such a sum.
            stride = -rest.terms.get((index,), 0)
            if self[index].kind == "mod" and 1 < stride < scale and scale % stride == 0:
                trips = self.div(rest, Poly.of(stride))
                if (cancelled := self._without_remainder(trips, scale // stride)) is not None:
                    return self.div(cancelled, Poly.of(scale // stride)) + carried
        low, high = self.interval(rest)
        if (simpler := self._division_by_reciprocal(rest, scale)) is not None:
            return simpler + carried
        return self._derived("div", (rest, Poly.of(scale)), low // scale, high // scale) + carried

    def _without_remainder(self, poly: Poly, scale: int) -> Poly | None:
        """`x - x % n`, plus a constant, written as the multiple of n that it is."""
        for index in poly.atoms():
            atom = self[index]
            if atom.kind == "mod" and poly.terms.get((index,)) == -1:
                numerator, divisor = atom.operands
                left = poly + Poly.atom(index) - numerator
                is_whole = not left.without_constant().divide(Poly.of(scale))[1].terms
                if is_whole and (divisor.number or 1) % scale == 0:
                    return left + self.div(numerator, divisor) * divisor
        return None

    def _division_by_reciprocal(self, poly: Poly, scale: int) -> Poly | None:
        if (inner := poly.single_atom) is not None and self[inner].kind == "div":
            numerator, divisor = self[inner].operands
            return None if divisor.number is None else self.div(numerator, divisor * scale)
        multiplier = gcd(*poly.terms.values())
        if not 1 << 12 < multiplier < scale:
            return None
        number = poly.divide(Poly.of(multiplier))[0]
        low, high = self.interval(number)
        exact = divisor_of(multiplier, scale, high)
        return self.div(number, Poly.of(exact)) if low >= 0 and exact else None

    def mod(self, numerator: Poly, divisor: Poly) -> Poly:
        """In [0, divisor). The caller needs the divisor to be positive."""
        rest, scale = numerator.divide(divisor)[1], divisor.number
        if scale is None:
            (low, high), most = self.interval(rest), self.interval(divisor)[1] - 1
            most = max(min(most, high) if low >= 0 else most, 1)
            return self._derived("mod", (rest, divisor), 0, most) if rest.terms else ZERO
        rest = rest.without_constant() + rest.constant % scale
        low, high = self.interval(rest)
        if low // scale == high // scale:
            return rest - low // scale * scale
        if (common := gcd(scale, *rest.terms.values())) > 1:
            return self.mod(rest.divide(Poly.of(common))[0], Poly.of(scale // common)) * common
        align = gcd(self.alignment(rest), scale)
        if (cancelled := self._without_remainder(rest, scale)) is not None:
            return self.mod(cancelled, divisor)
        remainder = self._derived("mod", (rest, divisor), 0, scale - align, align=align)
        if (index := remainder.single_atom) is not None and numerator.atoms() - rest.atoms():
            self[index].dividend = numerator
        return remainder

    def fixed_part(self, poly: Poly) -> Poly:
        return Poly({m: c for m, c in poly.terms.items() if not any(self[a].varies for a in m)})

    def as_remainder(self, poly: Poly) -> Poly:
        """Compilers write `x % n` as `x - x / n * n` when they have the quotient."""
        for index in poly.atoms() if len(poly.terms) > 1 else ():
            atom = self[index]
            if atom.kind == "div":
                for numerator, divisor in self.fractions(index, poly):
                    times = -(poly.split(index)[0].divide(divisor)[0].number or 0)
                    left = poly.plus_multiple(numerator - Poly.atom(index) * divisor, -times)
                    counts = [len(p.without_constant().terms) for p in (left, numerator, poly)]
                    if counts[0] + counts[1] < counts[2]:
                        return left + self.mod(numerator, divisor) * times
        return poly

    def fractions(self, index: int, beside: Poly) -> Iterator[tuple[Poly, Poly]]:
        """A quotient's numerator and divisor, and other pairs that give it."""
        numerator, divisor = self[index].operands
        yield numerator, divisor
        inner = numerator.without_constant().single_atom
        if inner is not None and self[inner].kind == "div":  # `(x / s + c) / 4` as one division
            above, below = self[inner].operands
            yield above + below * numerator.constant, below * divisor
        for other in sorted(beside.atoms() - {index}):  # `x / 64` as `x / 16 / 4`
            if self[other].kind == "div" and self[other].operands[0] == numerator:
                times, left = divisor.divide(self[other].operands[1])
                if (times.number or 0) > 1 and not left.terms:
                    yield Poly.atom(other), times

    def minimum(self, polys: Iterable[Poly]) -> Poly:
        return -self.maximum(-poly for poly in polys)

    def maximum(self, polys: Iterable[Poly]) -> Poly:
        best, *others = polys
        for other in others:
            low, high = self.interval(best - other)
            if high <= 0:
                best = other
            elif low < 0:
                best = self._larger(best, other)
        return best

    def _larger(self, first: Poly, second: Poly) -> Poly:
        """What both have in common stays outside, so that similar bounds share one atom."""
        common = Poly({m: c for m, c in first.terms.items() if m and second.terms.get(m) == c})
        first, second = sorted(
            (first - common, second - common), key=lambda p: p.without_constant().ordered()
        )
        shift = first.constant
        first, second = first - shift, second - shift
        scale = gcd(*first.terms.values(), *second.terms.values())
        pair = (first.divide(Poly.of(scale))[0], second.divide(Poly.of(scale))[0])
        (low_a, high_a), (low_b, high_b) = map(self.interval, pair)
        align = min(map(self.alignment, pair))
        low = max(low_a, low_b, -(-self.interval(pair[0] + pair[1])[0] // 2))  # or their mean
        atom = self._derived("max", pair, low, max(high_a, high_b), align=align)
        return atom * scale + common + shift

    def pick(self, test: Poly, first: Poly, second: Poly) -> Poly:
        """The first if the test is at least 0, and else the second. None of them may vary."""
        if test.number is not None:
            return first if test.number >= 0 else second
        (low_a, high_a), (low_b, high_b) = map(self.interval, (first, second))
        align = min(map(self.alignment, (first, second)))
        ends = min(low_a, low_b), max(high_a, high_b)
        return self._derived("pick", (test, first, second), *ends, align=align)

    def remade(self, atom: Atom, operands: Sequence[Poly]) -> Poly:
        """The same operation on other operands."""
        match atom.kind:
            case "div" | "mod":
                return (self.div if atom.kind == "div" else self.mod)(*operands)
            case "max":
                return self.maximum(operands)
            case "pick":
                return self.pick(*operands)
            case "wrap":
                return self.wrap(operands[0], atom.width[0], signed=atom.width[1])
        assert isinstance(atom.key, int)
        return self.is_zero(operands[0], atom.key)

    def promise(self) -> Poly:
        """A need that stands for others, which are not known yet. Until they are, it fails."""
        return self.add(Atom("promise", -1, 0, False, operands=(Poly.of(-1),)))

    def settle_promise(self, promise: Poly, needs: Needs | None) -> None:
        """It is 0 if none of them is negative. They may rest on it in turn, as induction does."""
        atom, others = self[min(promise.atoms())], sorted((needs or NO_NEEDS) - {promise}, key=repr)
        if needs is not None and not any(atom in self.within(need) for need in others):
            atom.operands = tuple(others)

    def is_broken(self, need: Poly) -> bool:
        index = need.single_atom
        return index is not None and self[index].kind == "promise" and -ONE in self[index].operands

    def is_zero(self, poly: Poly, bits: int) -> Poly:
        """1 if the low bits of a polynomial that does not vary are all clear, and else 0."""
        if poly.number is not None:
            return Poly.of(poly.number % (1 << bits) == 0)
        return self._derived("zero", (poly,), 0, 1, bits)

    def wrap(self, poly: Poly, bits: int, *, signed: bool) -> Poly:
        low, high = integer_range(bits, signed=signed)
        if poly.number is not None:
            return Poly.of((poly.number - low) % (1 << bits) + low)
        align = min(self.alignment(poly), 1 << bits - 1)
        return self._derived("wrap", (poly,), low, high, (bits, signed), align)
