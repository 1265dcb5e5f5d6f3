"""Values that are one of several: selects, and the arguments of blocks outside loops' headers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from xdsl.ir import Block, BlockArgument, SSAValue

from cucatch.analysis.cfg import Incoming
from cucatch.analysis.ranges.atoms import NO_NEEDS, Atom, Choice, Needs, Term, joined
from cucatch.analysis.ranges.conditions import Conditions
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.induction import Induction
from cucatch.analysis.ranges.integers import Integers
from cucatch.analysis.ranges.polynomial import ZERO, Poly
from cucatch.dialects import editing
from cucatch.dialects.traits import bits_of

_MOST_ARMS = 8
_SMALL_RANGE = 1 << 10


class Arm(NamedTuple):
    term: Term
    tests: tuple[Term, ...]  # of the branch or select that takes it
    facts: Facts  # all that is known then
    edge: Incoming | None = None


class _Open(NamedTuple):
    """A value that is `common` plus an atom, as nothing at its definition settles it."""

    value: SSAValue
    atom: int
    common: Poly
    arms: list[Arm]
    taken: list[tuple[Term, Facts]]
    here: Facts


class Choices:
    def __init__(self, integers: Integers, conditions: Conditions, induction: Induction) -> None:
        self._integers, self._atoms, self._certainty = integers, integers.atoms, integers.certainty
        self._conditions, self._induction = conditions, induction

    def joining(self, value: BlockArgument) -> Term | None:
        integers, edges = self._integers, self._integers.cfg.incoming[value.block]
        if len(edges) == 2:  # inlining with a constant argument leaves dead paths
            along = self._conditions.along
            edges = [edge for edge in edges if along(edge).impossible() != NO_NEEDS] or edges
        terms = [integers.of(edge.values[value.index], bits_of(value)) for edge in edges]
        left = list(map(self._induction.leaving, terms, edges))
        if all(term.poly == left[0].poly for term in left):
            return joined(left[0].poly, *left)
        if len(edges) > _MOST_ARMS:
            return None
        arms = [
            Arm(term, self._conditions.deciding(edge), self._conditions.along(edge), edge)
            for term, edge in zip(terms, edges, strict=True)
        ]
        return self.among(value, arms)

    def among(self, value: SSAValue, arms: Sequence[Arm]) -> Term:
        integers, block = self._integers, editing.block_of(value)
        is_join = arms[0].edge is not None
        here = self._conditions.at(integers.cfg.idom[block] if is_join else block)
        live, needs = self._possible(arms, here)
        taken = [self._taken(one, one.facts) for one in live]
        term = (
            self._unified(taken, block, here)
            or (None if is_join else self._selected(live, [term for term, _ in taken]))
            or self._either(value, live, taken, here)
        )
        return joined(term.poly, term, Term(ZERO, needs))

    def _possible(self, arms: Sequence[Arm], facts: Facts) -> tuple[list[Arm], Needs]:
        """The arms that the facts leave, and what it takes to rule the others out."""
        live, needs = list(arms), NO_NEEDS
        for one in arms:
            if len(live) > 1 and (proof := self._refuted(one, live, facts)) is not None:
                live, needs = [other for other in live if other is not one], needs | proof
        return live, needs

    def _refuted(self, one: Arm, arms: Sequence[Arm], facts: Facts) -> Needs | None:
        for test in one.tests:
            test = self._certainty.settled(test, facts)
            opposite = -test.poly - 1
            if any(opposite in other.term.needs for other in arms):  # as a divisor of 0 is
                return test.needs | {opposite}
            search = self._atoms.counts_trips(opposite)
            if (proof := self._certainty.holds(opposite, facts, search=search)) is not None:
                return test.needs | proof
        return None

    def _taken(self, one: Arm, facts: Facts) -> tuple[Term, Facts]:
        """An arm's value, and all that is known if it is taken."""
        if facts is not one.facts:
            new = facts.lacking(one.facts.terms)
            facts = facts.plus([self._certainty.settled(fact, facts) for fact in new])
        term = self._certainty.settled(one.term, facts)
        return self._induction.leaving(term, one.edge) if one.edge else term, facts

    def _unified(self, taken: list[tuple[Term, Facts]], block: Block, here: Facts) -> Term | None:
        """One polynomial that is right in every arm. Skipping a loop is running it no times."""
        terms = [term for term, _ in taken]
        if all(term.poly == terms[0].poly for term in terms):
            return joined(terms[0].poly, *terms)
        guesses = [term.poly for term in terms if self._may_stand_for_all(term.poly)]
        for guess in (*self._by_remainder(taken), *guesses):
            needs = NO_NEEDS
            for term, facts in taken:
                gap = self._certainty.settled(Term(guess - term.poly), facts)
                if (proof := self._certainty.is_zero(gap.poly, facts)) is None:
                    break
                needs |= proof | gap.needs
            else:
                term = joined(guess, *terms, Term(ZERO, needs))
                if (defined := self._defined(term, block, here)) is not None:
                    return Term(guess, term.needs | defined)
        return None

    def _may_stand_for_all(self, poly: Poly) -> bool:
        atoms = [self._atoms[index] for index in poly.atoms()]
        is_plain = bool(atoms) and not any(atom.is_data for atom in atoms)
        return is_plain or any(atom.kind in ("div", "mod") for atom in atoms)

    def _by_remainder(self, taken: list[tuple[Term, Facts]]) -> list[Poly]:
        """`start + step * r`, after the r trips that unrolling left over and peeled off."""
        if not (first_pinned := self._integers.bounds.pinned(taken[0][1])):
            return []
        pinned = [first_pinned, *(self._integers.bounds.pinned(facts) for _, facts in taken[1:])]
        lines = []
        for index in sorted(set(pinned[0]).intersection(*pinned)):
            points = {at[index]: term.poly for at, (term, _) in zip(pinned, taken, strict=True)}
            first = min(points)
            if first + 1 in points:
                step = points[first + 1] - points[first]
                lines.append(points[first] + step * (Poly.atom(index) - first))
        return lines

    def _selected(self, arms: list[Arm], terms: list[Term]) -> Term | None:
        """A select that is a maximum or minimum, or that rounds a quotient up."""
        atoms, test = self._atoms, _deciding(arms)
        if test is None:
            return None
        a, b = (term.poly for term in terms)
        if not atoms.counts_trips(test.poly):  # a test of a counter may yet be found to pass
            for gap, extreme in ((a - b, atoms.maximum), (b - a, atoms.minimum)):
                if any((gap - test.poly * n).number in range(n + 1) for n in (1, 2)):
                    return joined(extreme((a, b)), test, *terms)
        if (gain := (a - b).number) is None:
            return None
        # `x % d > 0 ? 1 : 0` is `(x + d - 1) / d - x / d`.
        for remainder, sign, exact in ((test.poly + 1, 1, terms[1]), (-test.poly, -1, terms[0])):
            index = atoms.as_remainder(remainder).single_atom
            if index is not None and atoms[index].kind == "mod":
                numerator, divisor = atoms[index].operands
                flag = atoms.div(numerator - 1, divisor) + 1 - atoms.div(numerator, divisor)
                return joined(exact.poly + flag * (gain * sign), test, *terms)
        return None

    def _defined(self, term: Term, block: Block, facts: Facts) -> Needs | None:
        """What is known of an arm's atoms must hold whichever arm is taken."""
        cfg, needs = self._integers.cfg, NO_NEEDS
        for atom in self._atoms.within(term.poly):
            if atom.kind == "variable" and atom.rank[0]:
                if not cfg.dominates(cfg.order[atom.rank[0] - 1], block):
                    return None
            elif atom.kind in ("div", "mod") and atom.operands[1] - 1 not in term.needs:
                positive = self._certainty.holds(atom.operands[1] - 1, facts)
                if positive is None:
                    return None
                needs |= positive
        return needs

    def _either(
        self, value: SSAValue, arms: list[Arm], taken: list[tuple[Term, Facts]], here: Facts
    ) -> Term:
        """What the arms have in common, such as a base pointer, plus an atom for the rest."""
        integers, atoms, block = self._integers, self._atoms, editing.block_of(value)
        terms = [term for term, _ in taken]
        first, *others = (term.poly for term in terms)
        common = Poly(
            {m: c for m, c in first.terms.items() if m and all(o.terms.get(m) == c for o in others)}
        )
        rests, test = [term.poly - common for term in terms], _deciding(arms)
        if test is not None and not any(map(atoms.varies, (test.poly, *rests))):
            return joined(common + atoms.pick(test.poly, *rests), test, *terms)
        if common.terms:
            atoms.sizes.update(*(rest.atoms() for rest in rests))
            ranges = list(map(atoms.interval, rests))
            rank = (integers.cfg.number[block] + 1, len(atoms) + 1, 0)
            atom = Atom("variable", min(ranges)[0], max(high for _, high in ranges), True, rank)
            atom.align = min(map(atoms.alignment, rests))
            poly = atoms.add(atom)
        else:
            poly = integers.variable(value)
        if (index := poly.single_atom) is not None:
            tests = [test.poly for one in arms for test in one.tests]
            choice = _Open(value, index, common, arms, taken, here)
            atom = atoms[index]
            self._narrow(atom, rests, taken)
            atom.choices = cache(partial(self._choices, choice))
            self._certainty.resolvers[index] = partial(self._resolved, choice)
            atom.is_data = all(map(atoms.is_data, tests)) or any(map(atoms.is_data, rests))
            atom.is_open = atoms.any_open = True
        return joined(common + poly, *terms) if common.terms else Term(poly)

    def _narrow(self, atom: Atom, rests: list[Poly], taken: list[tuple[Term, Facts]]) -> None:
        """A count that stops at a limit has that as its range, however long the chain of steps."""
        if atom.high - atom.low < _SMALL_RANGE and not any(term.needs for term, _ in taken):
            pairs = zip(rests, taken, strict=True)
            lows, highs, needs = zip(
                *(self._certainty.ends(r, f) for r, (_, f) in pairs), strict=True
            )
            if not any(needs) and atom.low <= min(lows) < max(highs) <= atom.high:
                atom.low, atom.high = min(lows), max(highs)

    def _rest(self, choice: _Open, term: Term, facts: Facts) -> Term:
        if choice.common.terms:
            return self._certainty.settled(Term(term.poly - choice.common, term.needs), facts)
        # As a variable of the value's own type, it must be read as a number.
        return self._integers.read(term, bits_of(choice.value), facts, signed=True)

    def _choices(self, choice: _Open) -> list[Choice]:
        return [Choice(self._rest(choice, *one), one[1].terms) for one in choice.taken]

    def _resolved(self, choice: _Open, facts: Facts) -> Term | None:
        """The atom's value, if more facts than those at its definition give it just one."""
        live, needs = choice.arms, NO_NEEDS
        if choice.atom in facts.by_atom:  # a test of the value itself, as for a sentinel
            options, needs = self._certainty.options(choice.atom, facts)
            live = [one for one, option in zip(live, options, strict=True) if option] or live
        elif self._atoms[choice.atom].is_data or not choice.here.lacking(facts.terms):
            return None
        live, more = self._possible(live, facts)
        taken = [self._taken(one, facts) for one in live]
        if len(taken) > 1 and [t.poly for t, _ in taken] == [t.poly for t, _ in choice.taken]:
            return None
        if (term := self._unified(taken, editing.block_of(choice.value), facts)) is None:
            return None
        term = self._rest(choice, term, facts if taken[1:] else taken[0][1])
        return Term(term.poly, term.needs | needs | more)


def _deciding(arms: Sequence[Arm]) -> Term | None:
    """A test that holds just if the first of two arms is taken."""
    for test in arms[0].tests if len(arms) == 2 else ():
        for other in arms[1].tests:
            if (test.poly + other.poly).number == -1:
                return joined(test.poly, test, other)
    return None
