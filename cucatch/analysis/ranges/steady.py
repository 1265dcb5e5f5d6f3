"""Loops whose values step only while a count lasts, as Numba's `range` does: `left -= left > 0`."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import BlockArgument, SSAValue

from cucatch.analysis.ranges.atoms import NO_NEEDS, Needs, Term, joined
from cucatch.analysis.ranges.comparisons import Comparison
from cucatch.analysis.ranges.integers import Integers
from cucatch.analysis.ranges.polynomial import ZERO, Poly
from cucatch.analysis.ranges.recurrences import Chain, Recurrences
from cucatch.dialects.traits import Input, bits_of


class Steady:
    """The guess that every test passes, which makes each carried value a line in the counter."""

    def __init__(
        self,
        integers: Integers,
        recurrences: Recurrences,
        chains: Mapping[BlockArgument, tuple[SSAValue, Chain]],
        counter: Poly,
    ) -> None:
        self._integers, self._recurrences, self._counter = integers, recurrences, counter
        [self._index] = counter.atoms()
        self.lines: dict[SSAValue, Term] = {}
        # Each test, and whether it must pass on the last trip too.
        self._tests: dict[Comparison, bool] = {}
        for value, (first, chain) in chains.items():
            start = recurrences.at_entry(integers.of(first, bits_of(value)))
            if (line := self._line(value, start, chain)) is not None:
                self.lines[value] = line
                self._tests |= dict.fromkeys(chain.tests, False)

    def _line(self, value: BlockArgument, start: Term, chain: Chain) -> Term | None:
        if (step := self._recurrences.added(chain, bits_of(value))) is None:
            return None
        if chain.base is value:
            return joined(start.poly + step.poly * self._counter, start, step)
        if chain.base is None or (leader := self.lines.get(chain.base)) is None:
            return None
        # It follows another value, one trip behind.
        line = (leader.poly + step.poly).substitute(self._index, self._counter - 1)
        is_on_line = line.substitute(self._index, ZERO) == start.poly
        return joined(line, start, step, leader) if is_on_line else None

    def term_of(self, value: Input, bits: int) -> Term | None:
        """For a test that ends the loop, and so is made on the last trip too."""
        if (chain := self._recurrences.chain(value)) is not None:
            self._tests |= dict.fromkeys(chain.tests, True)
        return self._guessed(value, bits)

    def _guessed(self, value: Input, bits: int) -> Term | None:
        if (chain := self._recurrences.chain(value)) is None:
            return None
        base = Term(ZERO) if chain.base is None else self.lines.get(chain.base)
        added = self._recurrences.added(chain, bits)
        return base and added and joined(base.poly + added.poly, base, added)

    def confirmed(self) -> Needs | None:
        """What it takes for the guess to be right, now that the counter has its bounds."""
        needs = NO_NEEDS.union(*(line.needs for line in self.lines.values()))
        for test, on_last_trip in self._tests.items():
            if (proof := self._passes(test, on_last_trip=on_last_trip)) is None:
                return None
            needs |= proof
        return needs

    def _passes(self, test: Comparison, *, on_last_trip: bool) -> Needs | None:
        integers, facts, trip = self._integers, self._recurrences.facts, self._counter
        if not on_last_trip:  # any trip that another follows
            trip = self._counter - 1
            facts = facts.plus([Term(trip)])
        sides = []
        for item in (test.left, test.right):
            if (term := self._guessed(item, test.bits)) is None:
                return None
            term = Term(term.poly.substitute(self._index, trip), term.needs)
            sides.append(integers.read(term, test.bits, facts, signed=True))
        gap = joined(sides[1].poly - sides[0].poly - (test.relation == "lt"), *sides)
        proof = integers.certainty.holds(gap.poly, facts)
        return None if proof is None else proof | gap.needs
