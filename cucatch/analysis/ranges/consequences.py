"""What follows from a fact. A search finds a fact only under its last atom, which may not do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd

from cucatch.analysis.ranges.atoms import HEADROOM, Term, joined
from cucatch.analysis.ranges.bounds import Bounds
from cucatch.analysis.ranges.certainty import Certainty
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.polynomial import Poly

_MOST_ROUNDS = 3
_LANES = 16
_SMALL_RANGE = 1 << 10
_LATEST = 4  # of an arm's facts, which come from its own test


class Consequences:
    def __init__(self, bounds: Bounds, certainty: Certainty) -> None:
        self._atoms, self._bounds, self._certainty = bounds.atoms, bounds, certainty

    def added(self, stated: Sequence[Term], facts: Facts) -> Facts:
        """The facts, with what a comparison states and what follows from that."""
        found = list(map(self._tightened, stated))
        more = [c for fact in found for c in self._of_carried(fact)]
        more += [Term(fact.poly, fact.needs, is_loose=True) for fact in stated if fact not in found]
        if not self._bounds.at_launch:  # a guard fails only for a few threads, and must stay short
            return facts.plus([*found, *more])
        more += [c for fact in found for c in self._without_lanes(fact)]
        more += [c for fact in stated for c in self._of_sizes(fact)]
        return self.unfolded(found, facts.plus([*found, *more]))

    def unfolded(self, found: list[Term], facts: Facts) -> Facts:
        new = found
        for _ in range(_MOST_ROUNDS if self._atoms.deepest or self._atoms.any_open else 0):
            more = [self._certainty.settled(fact, facts) for fact in found]
            more += [consequence for fact in new for consequence in self._inside(fact, facts)]
            if not (new := facts.lacking(more)):
                break
            facts = facts.plus(new)
        return facts

    def _tightened(self, fact: Term) -> Term:
        """`8 * i <= n` is `i <= n / 8`, which shows that a whole vector fits if n is a multiple."""
        atoms, terms = self._atoms, fact.poly.terms.items()
        step = gcd(*(c for m, c in terms if any(atoms[a].varies for a in m)))
        return Term(atoms.div(fact.poly, Poly.of(step)), fact.needs) if step > 1 else fact

    def _without_lanes(self, fact: Term) -> Iterator[Term]:
        """Knowing that a size is a multiple of 16, Triton tests one row on behalf of several.

        What that says of their tile is found by leaving out the place within it, and rounding.
        """
        atoms, poly = self._atoms, fact.poly
        for index in sorted(poly.atoms()):
            atom = atoms[index]
            is_lane = atom.kind in ("div", "mod") and 0 <= atom.low <= atom.high < _LANES
            if is_lane and atom.varies and poly.split(index)[0].number == -1:
                poly = poly.substitute(index, Poly.of(atom.low))
        if poly is not fact.poly and atoms.varies(poly):
            yield self._tightened(Term(poly, fact.needs))

    def _of_carried(self, fact: Term) -> Iterator[Term]:
        """`t < half` also bounds t, by the most that the loop's `half` can be."""
        atoms = self._atoms
        top = atoms.top(fact.poly)
        if top is None or not atoms[top].rank[0] or not atoms[top].rank[1]:
            return  # an index or a trip count, whose own bounds would add only noise
        slope = fact.poly.split(top)[0]
        for bound in atoms[top].facts:
            if slope.number is not None and not (bound.poly.split(top)[0] + slope).terms:
                combined = fact.poly + bound.poly
                if atoms.varies(combined):
                    yield joined(combined, fact, bound)

    def _of_sizes(self, fact: Term) -> Iterator[Term]:
        """`i + 4096 <= n` shows that n is at least 4096, and `n <= tid` that it is below 1024."""
        fixed = self._atoms.fixed_part(fact.poly)
        most = self._atoms.interval(fact.poly - fixed)[1]
        if any(m and c > 0 for m, c in fixed.terms.items()):
            if most <= 0 and fixed.constant < -1:
                yield Term(fixed, fact.needs, is_loose=True)
        elif 0 < most < HEADROOM and fixed.number is None:
            yield Term(fixed + most, fact.needs)

    def _inside(self, fact: Term, facts: Facts) -> Iterator[Term]:
        """What a fact says of the operands or choices of its atoms."""
        atoms = self._atoms
        for index in () if fact.is_loose else sorted(fact.poly.atoms(), reverse=True):
            atom = atoms[index]
            if atom.kind not in ("max", "div", "mod") and atom.choices is None:
                continue
            slope, rest = fact.poly.split(index)
            if slope.number is None:
                continue
            if atom.kind == "max":
                yield from self._of_extreme(fact, index, slope.number)
            elif index != atoms.top(fact.poly):
                continue
            elif atom.choices is not None:
                varies = atoms.varies(rest)
                yield from self._of_choices(fact, index) if varies else self._of_arm(index, facts)
            elif atoms.varies(rest):
                if slope.number > 0 and atom.high < _SMALL_RANGE:  # as a window's end is
                    yield Term(rest + slope * atom.high, fact.needs)
            elif abs(slope.number) == 1 and not atoms.varies(atom.operands[1]):
                yield from self._of_numerator(fact, index, facts) if not atom.is_data else ()

    def _of_extreme(self, fact: Term, index: int, slope: int) -> list[Term]:
        """`i < min(a, b)` holds of both, and `max(a, 0) > 0` of the one that can meet it."""
        atom = self._atoms[index]
        parts = [fact.poly.substitute(index, operand) for operand in atom.operands]
        possible = [Term(part, fact.needs) for part in parts if self._atoms.interval(part)[1] >= 0]
        return possible if (atom.varies if slope < 0 else len(possible) == 1) else []

    def _of_numerator(self, fact: Term, index: int, facts: Facts) -> Iterator[Term]:
        """`t / 32 < 1` is `t < 32`. A mask on `i % n` keeps i from its own first or last values."""
        atoms, (slope, rest) = self._atoms, fact.poly.split(index)
        (numerator, divisor), is_lower = atoms[index].operands, slope.constant > 0
        if atoms[index].kind == "div":
            if rest.number is not None and atoms.interval(fact.poly)[0] < 0:
                edge = numerator if is_lower else -numerator + divisor - 1
                yield Term(edge + divisor * rest, fact.needs)
        elif not rest.terms or atoms.interval(fact.poly)[0] >= 0:
            return
        elif is_lower and (needs := self._certainty.holds(numerator, facts)) is not None:
            yield Term(numerator + rest, fact.needs | needs)
        elif is_lower or ((divisor - rest).number or 0) < 2:
            return
        elif (end := self._bounds.lower(-numerator, facts)) is not None:
            yield joined(atoms.div(-end.poly, divisor) * divisor + rest - numerator, fact, end)

    def _of_arm(self, index: int, facts: Facts) -> list[Term]:
        """A test against a sentinel leaves one arm, and so all that is known in that."""
        options, needs = self._certainty.options(index, facts)
        left = [option for option in options if option]
        known = facts.lacking(left[0].facts) if len(left) == 1 else []
        return [Term(other.poly, other.needs | needs) for other in known]

    def _of_choices(self, fact: Term, index: int) -> list[Term]:
        """`i < (x < n ? x : n)` holds of n, whatever x is."""
        atoms, bounds = self._atoms, list[Term]()
        choices = atoms[index].choices
        for term, known in (choices and choices()) or ():
            poly = fact.poly.substitute(index, term.poly)
            sums = (joined(poly + test.poly, term, test) for test in reversed(known[-_LATEST:]))
            plain = (one for one in (Term(poly, term.needs), *sums) if not atoms.is_data(one.poly))
            if (bound := next(plain, None)) is None:
                return []
            bounds.append(bound)
        gaps = [bound.poly - bounds[0].poly for bound in bounds]
        if not bounds or any(map(atoms.varies, gaps)):
            return []
        return [joined(bounds[0].poly + atoms.maximum(gaps), fact, *bounds)]
