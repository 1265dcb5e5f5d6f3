"""A set of facts, which never changes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from cucatch.analysis.ranges.atoms import (
    Atoms,
    Needs,
    Term,
)
from cucatch.analysis.ranges.polynomial import Poly

_MOST_FACTS = 40


class Facts:
    """What holds at a point, filed under the atom that each fact can eliminate."""

    def __init__(self, atoms: Atoms, terms: tuple[Term, ...] = ()) -> None:
        self._atoms, self.terms = atoms, terms
        self.by_atom: dict[int | None, list[Term]] = {}
        for term in terms:
            if not term.is_loose:
                self.by_atom.setdefault(atoms.top(term.poly), []).append(term)
        self._held = frozenset(terms)
        self._extensions: dict[tuple[Term, ...], Facts] = {}

    @cached_property
    def _by_shape(self) -> dict[Poly, list[tuple[int, Term]]]:
        """Each fact under its shape, with 1, and under the opposite of that, with -1."""
        found: dict[Poly, list[tuple[int, Term]]] = {}
        for term in self.terms:
            for sign, shape in zip((1, -1), term.poly.both_shapes(), strict=True):
                found.setdefault(shape, []).append((sign, term))
        return found

    def narrowed(self, poly: Poly, ends: tuple[int, int, Needs]) -> tuple[int, int, Needs]:
        """A polynomial's range, given the facts that differ from it by a constant."""
        low, high, needs = ends
        for sign, fact in self._by_shape.get(poly.without_constant(), ()):
            end = poly.constant - sign * fact.poly.constant
            if sign > 0 and end > low:
                low, needs = end, needs | fact.needs
            elif sign < 0 and end < high:
                high, needs = end, needs | fact.needs
        return low, high, needs

    def lacking(self, terms: Sequence[Term]) -> list[Term]:
        return [term for term in terms if term not in self._held]

    def impossible(self) -> Needs | None:
        """The needs of a fact that is plainly false, if any: the point is never reached."""
        for fact in self.by_atom.get(None, ()):
            if (fact.poly.number or 0) < 0:
                return fact.needs
        return None

    def plus(self, terms: Sequence[Term]) -> Facts:
        """The same object for the same facts, so that results can be remembered by it."""
        new = tuple(dict.fromkeys(self.lacking(terms)))
        if not new:
            return self
        if new not in self._extensions:
            self._extensions[new] = Facts(self._atoms, (*self.terms, *new)[-_MOST_FACTS:])
        return self._extensions[new]
