"""What the facts at a point settle, with no new condition on a launch.

A value is worked out where it is defined. Where it is used, more is often known: which arm of a
select it is, say, or that it has not wrapped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cucatch.analysis.ranges.atoms import NO_NEEDS, Atom, Choice, Needs, Term, joined
from cucatch.analysis.ranges.bounds import Bounds
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.polynomial import ZERO, Poly

Ends = tuple[int, int, Needs]
_MOST_DEPTH = 24


class Certainty:
    def __init__(self, bounds: Bounds) -> None:
        self._bounds, self._atoms = bounds, bounds.atoms
        self._ends: dict[tuple[int, Facts], Ends] = {}
        self._settled: dict[tuple[int, Facts], Term | None] = {}
        self._depth = 0
        # By atom with `choices`: which of them it is, given more facts than at its definition.
        self.resolvers: dict[int, Callable[[Facts], Term | None]] = {}

    def holds(self, poly: Poly, facts: Facts, *, search: bool = True) -> Needs | None:
        """If a polynomial is sure to be at least 0, the needs of the facts that show it."""
        least, most = self._atoms.interval(poly)
        if least >= 0 or most < 0:
            return NO_NEEDS if least >= 0 else None
        for form in self._forms(poly):
            low, _, needs = self.ends(form, facts)
            if low >= 0:
                return needs
        if not search or not self._atoms.varies(poly):
            return None
        if (bound := self._bounds.lower(poly, facts)) is None:
            return None
        rest = self.holds(bound.poly, facts)
        return None if rest is None else rest | bound.needs

    def is_zero(self, poly: Poly, facts: Facts) -> Needs | None:
        for form in self._forms(poly):
            needs = NO_NEEDS
            for index in form.atoms():
                low, high, more = self._atom_ends(index, facts)
                if low == high:
                    form, needs = form.substitute(index, Poly.of(low)), needs | more
            low, high, more = self.ends(form, facts)
            if low == high == 0:
                return needs | more
        return None

    def _forms(self, poly: Poly) -> Iterator[Poly]:
        """A fact may be of a remainder, and a question of its quotient, or the other way round."""
        yield poly
        atoms = self._atoms
        for index in sorted(poly.atoms()) if atoms.deepest and len(poly.terms) > 1 else ():
            if atoms[index].kind == "mod":
                numerator, divisor = atoms[index].operands
                if not numerator.atoms().isdisjoint(poly.atoms()):
                    whole = atoms.div(numerator, divisor) * divisor
                    yield poly.substitute(index, numerator - whole)
            elif atoms[index].kind == "div":
                numerator, divisor = atoms[index].operands
                factor, rest = poly.split(index)
                multiple, left = factor.divide(divisor)
                if not left.terms:
                    yield rest + multiple * (numerator - atoms.mod(numerator, divisor))

    def ends(self, poly: Poly, facts: Facts) -> Ends:
        """The constant range, narrowed by the facts about the whole or about its atoms."""
        if not facts.terms:
            return (*self._atoms.interval(poly), NO_NEEDS)
        low = high = 0
        needs = NO_NEEDS
        for monomial, coefficient in poly.terms.items():
            least = most = coefficient
            for index in monomial:
                a, b, more = self._atom_ends(index, facts)
                corners = (least * a, least * b, most * a, most * b)
                least, most, needs = min(corners), max(corners), needs | more if more else needs
            low, high = low + least, high + most
        if low < high:
            return self._rounded(poly, facts, facts.narrowed(poly, (low, high, needs)))
        return low, high, needs

    def _rounded(self, poly: Poly, facts: Facts, ends: Ends) -> Ends:
        """`x / 4 - 8 * i` is `(x - 32 * i) / 4`, and a fact may be of that numerator."""
        shape = poly.without_constant()
        for index in sorted(shape.atoms()) if len(shape.terms) > 1 else ():
            if self._atoms[index].kind != "div":
                continue
            (numerator, divisor), (slope, rest) = self._atoms[index].operands, shape.split(index)
            if slope.number and divisor.number and not (whole := rest.divide(slope))[1].terms:
                numerator += whole[0] * divisor
                a, b, needs = facts.narrowed(numerator, (*self._atoms.interval(numerator), ends[2]))
                low, high = sorted(
                    x // divisor.number * slope.number + poly.constant for x in (a, b)
                )
                return max(low, ends[0]), min(high, ends[1]), needs
        return ends

    def _atom_ends(self, index: int, facts: Facts) -> Ends:
        if (ends := self._ends.get((index, facts))) is not None:
            return ends
        atom = self._atoms[index]
        ends = (atom.low, atom.high, NO_NEEDS)
        if atom.kind in ("div", "max") and atom.nesting < _MOST_DEPTH:
            (a, b, first), (c, d, second) = (self.ends(part, facts) for part in atom.operands)
            if atom.kind == "max":
                low, high = max(a, c), max(b, d)
            else:
                quotients = [x // max(y, 1) for x in (a, b) for y in (c, d)]
                low, high = min(quotients), max(quotients)
            if low > atom.low or high < atom.high:
                ends = (max(low, atom.low), min(high, atom.high), first | second)
        if index in facts.mentioned:
            ends = facts.narrowed(Poly.atom(index), ends)
        self._ends[index, facts] = ends
        return ends

    def options(self, index: int, facts: Facts) -> tuple[list[Choice | None], Needs]:
        """An atom's choices, with None for each constant, such as a sentinel, that it is not."""
        if (choices := self._atoms[index].choices) is None:
            return [], NO_NEEDS
        (low, high, needs), found = self.ends(Poly.atom(index), facts), list[Choice | None]()
        for choice in choices() or ():
            number = choice.term.poly.number
            if number is None or low <= number <= high:
                found.append(choice)
            else:
                found.append(None)
                needs |= choice.term.needs
        return found, needs

    def settled(self, term: Term, facts: Facts) -> Term:
        """The same number, without the choices that the facts have made."""
        atoms = self._atoms
        if not atoms.any_open or not facts.terms:
            return term
        opened = {a for monomial in term.poly.terms for a in monomial if atoms[a].is_open}
        for index in sorted(opened, reverse=True) if opened else ():
            if (index, facts) not in self._settled:
                self._settled[index, facts] = None
                if self._depth < _MOST_DEPTH and self._bounds.budget.spend():
                    self._depth += 1
                    self._settled[index, facts] = self._settled_atom(index, facts)
                    self._depth -= 1
            if (value := self._settled[index, facts]) is not None:
                term = joined(term.poly.substitute(index, value.poly), term, value)
        return term

    def _settled_atom(self, index: int, facts: Facts) -> Term | None:
        if (resolve := self.resolvers.get(index)) is not None:
            return resolve(facts)
        atom = self._atoms[index]
        parts = [self.settled(Term(operand), facts) for operand in atom.operands]
        polys = [part.poly for part in parts]
        for tests, result in _outcomes(atom, polys, Poly.atom(index)):
            proofs = [self.holds(test, facts, search=False) for test in tests]
            if None not in proofs:
                return joined(result, *parts, *(Term(ZERO, needs) for needs in proofs if needs))
        if polys == list(atom.operands):
            return None
        return joined(self._atoms.remade(atom, polys), *parts)


def _outcomes(atom: Atom, operands: list[Poly], own: Poly) -> list[tuple[list[Poly], Poly]]:
    """What an atom is, if certain polynomials are at least 0."""
    match atom.kind, operands:
        case "max", [a, b]:
            return [([a - b], a), ([b - a], b)]
        case "pick", [test, a, b]:
            return [([test], a), ([-test - 1], b), ([own - b - 1], a), ([own - a - 1], b)]
        case "wrap", [a]:
            return [([a - atom.low, -a + atom.high], a)]
    return []
