"""A set of facts, which never changes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from cucatch.analysis.ranges.atoms import Atoms, Needs, Term
from cucatch.analysis.ranges.polynomial import Poly

_MOST_FACTS = 40


class Facts:
    """What holds at a point, filed under the atom that each fact can eliminate."""

    def __init__(self, atoms: Atoms, terms: tuple[Term, ...] = ()) -> None:
        self._atoms, self.terms = atoms, terms
        self._extensions: dict[tuple[Term, ...], Facts] = {}

    @cached_property
    def by_atom(self) -> dict[int | None, list[Term]]:
        found: dict[int | None, list[Term]] = {}
        for term in self.terms:
            if not term.is_loose:
                found.setdefault(self._atoms.top(term.poly), []).append(term)
        return found

    @cached_property
    def _held(self) -> frozenset[Term]:
        return frozenset(self.terms)

    @cached_property
    def _by_shape(self) -> dict[Poly, list[Term]]:
        found: dict[Poly, list[Term]] = {}
        for term in self.terms:
            found.setdefault(term.poly.without_constant(), []).append(term)
        return found

    @cached_property
    def mentioned(self) -> set[int]:
        return set().union(*(term.poly.atoms() for term in self.terms))

    def narrowed(self, poly: Poly, ends: tuple[int, int, Needs]) -> tuple[int, int, Needs]:
        """A polynomial's range, given the facts that differ from it by a constant."""
        if not self.terms:
            return ends
        low, high, needs = ends
        shape, opposite = poly.both_shapes()
        for fact in self._by_shape.get(shape, ()):
            if (end := poly.constant - fact.poly.constant) > low:
                low, needs = end, needs | fact.needs
        for fact in self._by_shape.get(opposite, ()):
            if (end := poly.constant + fact.poly.constant) < high:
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
