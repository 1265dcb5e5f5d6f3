"""Lower bounds of polynomials, in atoms that do not vary. An upper bound is one of `-p`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import gcd
from operator import attrgetter, itemgetter

from cucatch.analysis.ranges.atoms import (
    NO_NEEDS,
    Atom,
    Atoms,
    Choice,
    Needs,
    Term,
    integer_range,
    joined,
)
from cucatch.analysis.ranges.budget import Budget
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.polynomial import ONE, ZERO, Poly

# A bound this large comes from a type, and says nothing of an index.
_HUGE = 1 << 30
# For one search. Once some have run out, as along a chain of conditional sums, more of them will,
# so each halves what the next may take.
_MOST_STEPS, _FEWEST_STEPS = 300, 30
_MOST_DEPTH = 40
_MOST_TERMS = 24
_WIDEST_VECTOR = 16
_UNKNOWN = Term(Poly.of(0))
_needs_of = attrgetter("needs")


class Bounds:
    def __init__(self, atoms: Atoms, budget: Budget, *, at_launch: bool = False) -> None:
        self.atoms, self.budget = atoms, budget
        self.at_launch = at_launch  # the host can afford longer conditions than a guard
        self.nothing = Facts(atoms)
        # Whether a loaded byte may be taken to reach 255. Such a bound is true, but a program
        # that knows its data better would fail a guard built on it every time.
        self._trust_types = False
        self._known: dict[tuple[Poly, Facts, bool], Term | None] = {}
        self._steps = self._depth = 0
        self._most_steps = _MOST_STEPS
        self._ran_out = False

    def forget_failures(self) -> None:
        """A search that ran out of steps may succeed with a new budget."""
        self._most_steps = _MOST_STEPS
        if self._ran_out:
            self._known = {key: bound for key, bound in self._known.items() if bound is not None}

    def prove(
        self,
        poly: Poly,
        facts: Facts,
        *,
        trust_types: bool = False,
        apart: Poly = ZERO,
        any_strides: bool = False,
    ) -> Needs | None:
        """Conditions under which `poly + apart` is at least 0; None if they cannot be met.

        Nothing else may mention the atoms of `apart`. So arrays share the search for an index.
        """
        interval = self.atoms.interval
        if (poly.ends or interval(poly))[0] + (apart.ends or interval(apart))[0] >= 0:
            return NO_NEEDS
        before, self._trust_types = self._trust_types, trust_types
        bound = self._by_stride(poly, facts) if any_strides and self.at_launch else None
        bound = bound or self.lower(poly, facts)
        self._trust_types = before
        if bound is None:
            return None
        least = bound.poly.plus_multiple(apart, 1) if apart.terms else bound.poly
        low, high = interval(least)
        if high < 0:
            return None
        if low >= 0:
            return bound.needs
        for fact in facts.by_atom.get(None, ()):
            if self._follows(least, fact.poly):
                return bound.needs | fact.needs
        low, _, needs = facts.narrowed(least, (low, high, bound.needs))
        if low >= 0:
            return needs
        return bound.needs | {least}

    def _by_stride(self, poly: Poly, facts: Facts) -> Term | None:
        """A reversed view has a negative stride, so take whichever end of its index is lower."""
        atoms, total = self.atoms, Term(ZERO)
        for index in sorted(poly.atoms() - atoms.sizes):
            if atoms[index].kind != "leaf" or atoms[index].low >= 0:
                continue
            steps, rest = poly.split(index)
            if atoms.varies(steps) and not steps.has(index):
                scale = gcd(*steps.terms.values()) * (1 if steps.ordered()[-1][1] > 0 else -1)
                steps, stride = steps.divide(Poly.of(scale))[0], Poly.atom(index) * scale
                low, negated_high = self.lower(steps, facts), self.lower(-steps, facts)
                if low is None or negated_high is None:
                    return None
                least = atoms.minimum((stride * low.poly, -stride * negated_high.poly))
                poly, total = rest, joined(total.poly + least, total, low, negated_high)
        bound = self.lower(poly, facts) if total.poly.terms else None
        return bound and joined(bound.poly + total.poly, bound, total)

    def pinned(self, facts: Facts) -> dict[int, int]:
        """The remainders that the facts leave only one value."""
        ends: dict[int, tuple[int, int]] = {}
        for poly in (fact.poly for fact in facts.terms):
            if len(poly.terms) > 2:
                continue
            rising, falling = (shape.single_atom for shape in poly.both_shapes())
            index = falling if rising is None else rising
            if index is not None and self.atoms[index].kind == "mod":
                low, high = ends.get(index, (self.atoms[index].low, self.atoms[index].high))
                is_lower = rising is not None
                ends[index] = (
                    (max(low, -poly.constant), high)
                    if is_lower
                    else (low, min(high, poly.constant))
                )
        return {index: low for index, (low, high) in ends.items() if low == high}

    def _follows(self, poly: Poly, fact: Poly) -> bool:
        """Whether a polynomial is at least some positive multiple of a fact."""
        for monomial, coefficient in fact.terms.items():
            if monomial:
                multiple = poly.terms.get(monomial, 0) // coefficient
                return (
                    multiple > 0
                    and self.atoms.interval(poly.plus_multiple(fact, -multiple))[0] >= 0
                )
        return False

    def fits(self, poly: Poly, bits: int, facts: Facts, *, signed: bool) -> Needs | None:
        """Conditions under which a polynomial is the number that its low bits spell."""
        low, high = integer_range(bits, signed=signed)
        prove = partial(self.prove, facts=facts, trust_types=True, any_strides=signed)
        above = prove(poly - low)
        below = None if above is None else prove(-poly + high)
        return None if above is None or below is None else above | below

    def lower(self, poly: Poly, facts: Facts) -> Term | None:
        shape = poly.without_constant()
        top = self.atoms.top(shape)
        if top is None:
            return Term(poly)
        key = (shape, facts, self._trust_types)
        bound = self._known.get(key, _UNKNOWN)
        if bound is _UNKNOWN:
            self._steps = self._steps + 1 if self._depth else 0
            if (
                self._steps > self._most_steps
                or self._depth > _MOST_DEPTH
                or len(shape.terms) > _MOST_TERMS
                or not self.budget.spend(len(shape.terms))
            ):
                self._ran_out = True
                return None
            self._known[key] = None  # in case it is asked for while it is being worked out
            self._depth += 1
            bound = self._known[key] = self._eliminate(shape, top, facts)
            self._depth -= 1
            if not self._depth and bound is None and self._steps > self._most_steps:
                self._most_steps = max(self._most_steps // 2, _FEWEST_STEPS)
        if bound is None or shape is poly:
            return bound
        return Term(bound.poly + poly.terms[()], bound.needs)

    def _eliminate(self, poly: Poly, index: int, facts: Facts) -> Term | None:
        factor, _ = poly.split(index)
        if factor.has(index) or (self.atoms[index].is_data and self._is_hopeless(poly, facts)):
            return None
        low, high = self.atoms.interval(factor)
        if low >= 0 or high <= 0:
            return self._toward(poly, index, 1 if low >= 0 else -1, facts)
        signs = {c > 0 for c in factor.terms.values()}
        if len(signs) == 1:
            # Sizes and strides are nearly always positive, so ask for that.
            sign = 1 if True in signs else -1
            needs = self.prove(factor * sign, facts)
            return None if needs is None else _with(self._toward(poly, index, sign, facts), needs)
        # One of the two is right, so the smaller is a bound.
        return self._least([self._toward(poly, index, sign, facts) for sign in (1, -1)])

    def _is_hopeless(self, poly: Poly, facts: Facts) -> bool:
        """Whether it has a term of which nothing is known, and no quotient that may cancel that."""
        atoms = [(index, self.atoms[index]) for index in poly.atoms()]
        return not any(atom.is_data and atom.operands for _, atom in atoms) and any(
            atom.is_data
            and atom.low <= -_HUGE
            and not (atom.facts or atom.choices or index in facts.mentioned)
            for index, atom in atoms
        )

    def _toward(self, poly: Poly, index: int, sign: int, facts: Facts) -> Term | None:
        """A bound from the atom's lower end if `sign` is 1, and from its upper end if -1."""
        found: list[Term] = []
        for candidate, decisive in self._replacements(poly, index, sign, facts, found):
            bound = candidate and _with(self.lower(candidate.poly, facts), candidate.needs)
            if bound is not None:
                found.append(bound)
                if decisive:
                    return self._greatest(found)
        atom = self.atoms[index]
        if (
            atom.choices is not None
            and self._may_have_end(poly, index, sign, facts)
            and (choices := atom.choices())
        ):
            found += filter(None, [self._each(poly, index, choices, facts)])
        return self._greatest(found)

    def _may_have_end(self, poly: Poly, index: int, sign: int, facts: Facts) -> bool:
        """A choice among data that has no bound alone will hardly have one in a sum."""
        atom, alone = self.atoms[index], Poly.atom(index) * sign
        if (
            not atom.is_data
            or atom.high - atom.low < _HUGE
            or (facts is self.nothing and poly == alone)
        ):
            return True
        return self.lower(alone, self.nothing) is not None

    def _replacements(
        self, poly: Poly, index: int, sign: int, facts: Facts, found: Sequence[Term]
    ) -> Iterator[tuple[Term | None, bool]]:
        """Polynomials without the atom that are no larger, and whether each is decisive.

        After a decisive one the rest are not tried: they seldom do better, and each makes the
        guard longer. That is so of a test of the very index that is accessed, and of a clamp.
        """
        atom = self.atoms[index]
        if index in facts.by_atom:
            uses = [self._using(poly, index, sign, fact) for fact in facts.by_atom[index]]
            tested = sorted(
                [(use, _lost(poly, use.poly)) for use in uses if use], key=itemgetter(1)
            )
            for place, (use, cancelled) in enumerate(tested, start=1):
                # One test may stand for several lanes, whose own range then matters too. So it
                # may for a whole tile, if the size is a constant.
                is_lane = atom.operands or (self.at_launch and use.poly.number is not None)
                yield use, cancelled > 1 and place == len(tested) and not is_lane
        before = len(found)
        if atom.kind == "mod":
            yield from self._remainder(poly, index, sign, facts)
            before = len(found)
        elif atom.kind == "div":
            yield from self._quotient(poly, index, sign, facts)
        elif atom.kind == "max" and sign > 0 and not self._has_opposite(poly, index):
            if not self.atoms.varies(total := atom.operands[0] + atom.operands[1]):
                # An index and its mirror image, of which the larger is at least their mean.
                yield _replaced(poly, index, self.atoms.div(total + 1, Poly.of(2))), True
            is_clamp = not self._shares_an_index(poly.split(index)[1], total)
            for operand in sorted(atom.operands, key=self.atoms.varies):
                yield _replaced(poly, index, operand), is_clamp and not self.atoms.varies(operand)
        elif atom.kind == "max":
            pairs = (atom.operands, atom.operands[::-1])
            choices = [Choice(Term(a), (Term(a - b),)) for a, b in pairs]
            yield self._each(poly, index, choices, facts), True
        elif atom.kind == "wrap":
            bits, signed = atom.width
            needs = self.fits(atom.operands[0], bits, facts, signed=signed)
            yield None if needs is None else _replaced(poly, index, atom.operands[0], needs), True
        for fact in atom.facts:
            yield self._using(poly, index, sign, fact), False
        # The constant range of an atom with bounds of its own follows from those.
        end = atom.low if sign > 0 else atom.high
        is_useful = -_HUGE < end < _HUGE and self._has_useful_end(atom, sign)
        if is_useful and all(map(_needs_of, found[before:])):
            yield _replaced(poly, index, Poly.of(end)), False

    def _has_useful_end(self, atom: Atom, sign: int) -> bool:
        is_of_type = atom.loaded or (atom.is_data and atom.high - atom.low > _HUGE)
        return (sign > 0 and atom.low >= 0) or self._trust_types or not (is_of_type or atom.facts)

    def _using(self, poly: Poly, index: int, sign: int, fact: Term) -> Term | None:
        """Cancel the atom with a fact `d * atom + g >= 0`."""
        slope, offset = fact.poly.split(index)
        if slope.number == sign:
            return Term(poly.plus_product(poly.split(index)[0] * -sign, fact.poly), fact.needs)
        if (slope.number or sign) * sign < 0:
            return None
        slope *= sign
        if not slope.terms or slope.has(index) or min(slope.terms.values()) < 0:
            return None
        if self.atoms.varies(slope):
            return None
        needs = fact.needs if slope.number else fact.needs | self.atoms.needing(slope - 1)
        factor, _ = poly.split(index)
        multiple, left = (factor * sign).divide(slope)
        if not left.terms:
            cancelled = poly - multiple * fact.poly
            # Otherwise a constant slope rounds, which can gain up to a whole step.
            if slope.number in (None, 1) or _lost(poly, cancelled) > 1:
                return Term(cancelled, needs)
        return Term(poly.substitute(index, self.atoms.div(offset, slope) * -sign), needs)

    def _remainder(
        self, poly: Poly, index: int, sign: int, facts: Facts
    ) -> Iterator[tuple[Term | None, bool]]:
        numerator, divisor = self.atoms[index].operands
        quotient = self.atoms.div(numerator, divisor)
        related = {self.atoms.top(part) for part in (quotient, numerator)} & poly.atoms()
        if related:  # `x % n` is `x - x / n * n`, which helps only if that cancels x or x / n
            whole = poly.substitute(index, numerator - quotient * divisor)
            if related - whole.atoms():
                yield Term(whole), not related & facts.by_atom.keys()
        if sign < 0 and not related and self._shares_an_index(numerator, poly.split(index)[1]):
            # The trips that unrolling left over are at most all of them.
            whole = self.atoms[index].dividend or numerator
            numerator = whole if whole.atoms() - numerator.atoms() <= poly.atoms() else numerator
            needs = self.prove(numerator, facts, trust_types=True)
            if needs is not None:
                yield _replaced(poly, index, numerator, needs), False
        if sign < 0 and divisor.number is None:
            gap, step = ONE, min(self.atoms.alignment(numerator), _WIDEST_VECTOR)
            if step > 1 and self.at_launch and not self.atoms.varies(divisor):
                # A vector starts at a multiple of its width, if the row's length is one too.
                gap = self.atoms.pick(-self.atoms.mod(divisor, Poly.of(step)), Poly.of(step), ONE)
            yield Term(poly.substitute(index, divisor - gap)), False

    def _shares_an_index(self, first: Poly, second: Poly) -> bool:
        """Whether what varies in one, or in the operands of its atoms, is also in the other."""
        inner = self.atoms.within(first)
        return any(self.atoms[i].varies and self.atoms[i] in inner for i in second.atoms())

    def _quotient(
        self, poly: Poly, index: int, sign: int, facts: Facts
    ) -> Iterator[tuple[Term | None, bool]]:
        numerator, divisor = self.atoms[index].operands
        if self.atoms.varies(divisor):
            return
        factor, rest = poly.split(index)
        lead, step = numerator.ordered()[-1]
        times = rest.terms.get(lead, 0) // step if index in facts.by_atom else 0
        if times and numerator.atoms().isdisjoint(rest.plus_multiple(numerator, -times).atoms()):
            # `x % 64 + x / 64 * n`, multiplied out. A test may be of the row that is now hidden.
            parts = Poly.atom(index) * divisor + self.atoms.mod(numerator, divisor)
            yield Term(poly.plus_multiple(parts - numerator, times)), False
        for above, below in self.atoms.fractions(index, ZERO):
            multiple, left = factor.divide(below)
            if not left.terms and self._shares_an_index(above, rest):
                # divisor * quotient is the numerator less its remainder.
                least, _, needs = facts.narrowed(self.atoms.mod(above, below), (0, 1, NO_NEEDS))
                product = above - below + 1 if sign > 0 else above - least
                yield Term(rest + multiple * product, NO_NEEDS if sign > 0 else needs), False
        if divisor.number == 2 and factor.number and self._is_midpoint(numerator):
            # Doubling all of it lets the ends cancel. The bound is a multiple of `step` too.
            step = gcd(*poly.terms.values())
            doubled = rest * 2 + (numerator - (sign > 0)) * factor
            if end := self.lower(doubled, facts):
                yield Term(self.atoms.div(-end.poly, divisor * step) * -step, end.needs), True
        end = self.lower(numerator * sign, facts)
        if end is not None:
            yield (
                Term(poly.substitute(index, self.atoms.div(end.poly * sign, divisor)), end.needs),
                False,
            )

    def _has_opposite(self, poly: Poly, index: int) -> bool:
        """Whether `max(0, x)` has `max(0, -x)` beside it. They then go case by case."""
        first, second = self.atoms[index].operands
        others = (self.atoms[other] for other in poly.atoms() - {index})
        return any(
            a.kind == "max" and a.operands[0] - a.operands[1] == second - first for a in others
        )

    def _is_midpoint(self, total: Poly) -> bool:
        atoms = [self.atoms[index] for index in total.atoms()]
        return len(atoms) == 2 and all(atom.facts and min(atom.rank[:2]) for atom in atoms)

    def _each(self, poly: Poly, index: int, choices: Sequence[Choice], facts: Facts) -> Term | None:
        bounds = []
        for term, known in choices:
            self.budget.spend(len(known) // 4)
            bounds.append(
                _with(self.lower(poly.substitute(index, term.poly), facts.plus(known)), term.needs)
            )
            if bounds[-1] is None:
                return None
        return self._least(bounds)

    def _least(self, bounds: Sequence[Term | None]) -> Term | None:
        if len(bounds) == 1:
            return bounds[0]
        found = [bound for bound in bounds if bound is not None]
        if len(found) < len(bounds):
            return None
        return Term(self.atoms.minimum(bound.poly for bound in found), _all_needs(found))

    def _greatest(self, bounds: list[Term]) -> Term | None:
        """Any of them will do, so one that another always beats is dropped with its needs."""
        if len(bounds) < 2:
            return bounds[0] if bounds else None
        kept: list[Term] = []
        for bound in sorted(bounds, key=lambda term: len(term.needs)):
            if all(self.atoms.interval(other.poly - bound.poly)[0] < 0 for other in kept):
                kept = [k for k in kept if self.atoms.interval(bound.poly - k.poly)[0] < 0] + [
                    bound
                ]
        return (
            Term(self.atoms.maximum(bound.poly for bound in kept), _all_needs(kept))
            if kept
            else None
        )


def _replaced(poly: Poly, index: int, value: Poly, needs: Needs = NO_NEEDS) -> Term:
    return Term(poly.substitute(index, value), needs)


def _lost(before: Poly, after: Poly) -> int:
    return len(before.terms.keys() - after.terms.keys() - {()})


def _with(term: Term | None, needs: Needs) -> Term | None:
    return term and (Term(term.poly, term.needs | needs) if needs else term)


def _all_needs(terms: Iterable[Term]) -> Needs:
    return NO_NEEDS.union(*(term.needs for term in terms))
