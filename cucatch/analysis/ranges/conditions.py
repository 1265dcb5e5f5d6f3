"""The facts that branches and masks establish."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import permutations
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from cucatch.analysis.cfg import Incoming
from cucatch.analysis.ranges.atoms import Atom, Term, joined
from cucatch.analysis.ranges.comparisons import Comparison, comparisons, taken_when
from cucatch.analysis.ranges.consequences import Consequences
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.idioms import power_tested
from cucatch.analysis.ranges.integers import Integers
from cucatch.analysis.ranges.polynomial import ONE, ZERO
from cucatch.dialects.traits import Condition, Input, arithmetic_of, constant_of, without_copies

_DEPTH_OF_A_TEST = 2  # it takes as many frames as two values do


class Outcome(NamedTuple):
    """Of a condition that is true."""

    tests: tuple[Term, ...]  # just as it states them
    facts: Facts  # those from before it, and all that follows


def _only_narrows(atom: Atom) -> bool:
    return atom.kind == "wrap" or (atom.kind == "mod" and atom.operands[1].number == 1 << 8)


class Conditions:
    def __init__(self, integers: Integers) -> None:
        self._integers = integers
        self._consequences = Consequences(integers.bounds, integers.certainty)
        self._at: dict[Block, Facts] = {}
        self._given: dict[tuple[Condition, Facts], Outcome] = {}

    def at(self, block: Block) -> Facts:
        """What the branches that lead to a block have shown."""
        cfg, loop = self._integers.cfg, self._integers.scope.loop
        chain = []
        while block not in self._at:
            if block is cfg.entry or (loop is not None and block not in loop.blocks):
                self._at[block] = self._integers.bounds.nothing
            else:
                chain.append(block)
                block = cfg.idom[block]
        facts = self._at[block]
        for block in reversed(chain):
            self._at[block] = facts  # until the condition has been worked out
            entering = [e for e in cfg.incoming[block] if not cfg.dominates(block, e.source)]
            if len(entering) == 1 and (loop is None or block is not loop.header):
                facts = self._at[block] = self._after(entering[0], facts)
        return facts

    def along(self, edge: Incoming) -> Facts:
        return self._after(edge, self.at(edge.source))

    def _after(self, edge: Incoming, facts: Facts) -> Facts:
        condition = taken_when(edge.source, edge.target_index)
        return facts if condition is None else self.given(condition, facts)

    def deciding(self, edge: Incoming) -> tuple[Term, ...]:
        """The tests of the last branch that an edge depends on."""
        incoming = self._integers.cfg.incoming
        while (condition := taken_when(edge.source, edge.target_index)) is None:
            if len(incoming[edge.source]) != 1:
                return ()
            [edge] = incoming[edge.source]
        return self.outcome(condition, self.at(edge.source)).tests

    def given(self, condition: Condition, facts: Facts) -> Facts:
        return self.outcome(condition, facts).facts

    def outcome(self, condition: Condition, facts: Facts) -> Outcome:
        key = (condition, facts)
        if key not in self._given:
            self._integers.depth += _DEPTH_OF_A_TEST
            self._given[key] = self._outcome(condition, facts)
            self._integers.depth -= _DEPTH_OF_A_TEST
        return self._given[key]

    def _outcome(self, condition: Condition, facts: Facts) -> Outcome:
        known, tests, assumed = facts, list[Term](), list[Term]()
        for comparison in comparisons(condition, partial(self._truth, facts, assumed)):
            stated, switch = self._facts_of(comparison, known), self._switch(comparison)
            if assumed:
                stated, switch = (
                    [joined(f.poly, f, *assumed) for f in p] for p in (stated, switch)
                )
            known = self._consequences.added(stated, known).plus(switch)
            tests += stated + switch
            self._integers.atoms.sizes.update(*(fact.poly.atoms() for fact in stated))
        if len(tests) > 1 and self._integers.bounds.at_launch:
            # The later ones may bound what the earlier ones speak of.
            known = self._consequences.unfolded(facts.lacking(known.terms), known)
        return Outcome(tuple(tests), known.plus(list(self._unless_fixed(condition, facts))))

    def _truth(self, facts: Facts, assumed: list[Term], value: Input) -> bool | None:
        """A test that usual launches pass, such as that a step is positive, is taken to hold."""
        integers, op = self._integers, arithmetic_of(value)
        if op is None or op.kind != "compare" or op.detail != "gt" or op.inputs[1] != 0:
            return None
        number = integers.number(op.inputs[0], op.source_bits, facts, signed=op.signed)
        is_product = len(number.poly.terms) == 1 and min(number.poly.terms.values()) > 0
        if integers.atoms.varies(number.poly) or not is_product:
            return None
        assumed.append(Term(number.poly, number.needs | integers.atoms.needing(number.poly - 1)))
        return True

    def _unless_fixed(self, condition: Condition, facts: Facts) -> Iterator[Term]:
        """Of `n == 0 || i < n`, the second holds in every launch in which the first does not."""
        atoms, op = self._integers.atoms, arithmetic_of(condition.value)
        if op is None or op.kind != ("and" if condition.negated else "or"):
            return
        sides = [item for item in op.inputs if isinstance(item, SSAValue)]
        if not self._integers.bounds.at_launch or not any(map(self._compares_sizes, sides)):
            return
        tests = [self.outcome(Condition(side, condition.negated), facts).tests for side in sides]
        for excuses, others in permutations(tests, 2):
            if excuses and not atoms.varies(excuses[0].poly):
                excused = atoms.pick(excuses[0].poly, ONE, ZERO)
                for test in (test for test in others if atoms.varies(test.poly)):
                    slack = excused * max(-atoms.interval(test.poly)[0], 0)
                    yield joined(test.poly + slack, test, excuses[0])

    def _compares_sizes(self, value: SSAValue) -> bool:
        integers, op = self._integers, arithmetic_of(value)
        return (
            op is not None
            and op.kind == "compare"
            and not any(
                integers.atoms.varies(integers.of(item, op.source_bits).poly) for item in op.inputs
            )
        )

    def _switch(self, comparison: Comparison) -> list[Term]:
        """For `if (pointer)` or `if (mode == 2)` on an argument: 0 if that holds, and else -1."""
        relation, left, right, bits, _ = comparison
        if relation not in ("eq", "ne") or bits < 16 or (number := constant_of(right)) is None:
            return []
        atoms, term = self._integers.atoms, self._integers.of(left, bits)
        index = term.poly.single_atom
        while index is not None and _only_narrows(atoms[index]):
            index = atoms[index].operands[0].single_atom
        if index is None or atoms[index].kind != "leaf" or atoms.varies(term.poly):
            return []
        is_equal = atoms.is_zero(term.poly - number, bits)
        return [Term(is_equal - 1 if relation == "eq" else -is_equal, term.needs)]

    def _facts_of(self, comparison: Comparison, facts: Facts) -> list[Term]:
        relation, left, right, bits, signed = comparison
        integers, strict = self._integers, int(relation == "lt")
        if bits < 16:
            return []
        if (relation, right) == ("eq", 0) and (tested := power_tested(left)) is not None:
            power = integers.as_power(integers.number(tested, bits, facts, signed=True))
            return [] if power is None else [power]
        flipped = arithmetic_of(without_copies(left))
        if flipped and flipped.kind == "xor" and (relation, right, signed) == ("lt", 0, True):
            # Python's division asks whether the signs differ.
            if (divisor := integers.natural(flipped.inputs[1], bits, facts)) is None:
                return []
            number = integers.number(flipped.inputs[0], bits, facts, signed=True)
            return [joined(-number.poly - 1, number, divisor)]
        if relation in ("lt", "le") and not signed:
            # Below a bound that is not negative, an unsigned number reads the same signed.
            low, high = (integers.number(item, bits, facts, signed=True) for item in (left, right))
            needs = integers.bounds.prove(high.poly, facts, trust_types=True)
            is_simple = needs is not None and (
                len(needs) < 2
                or high.poly.single_atom is not None
                or (integers.bounds.at_launch and integers.usual.meets(needs))
            )
            if needs is not None and is_simple and integers.atoms.varies(low.poly):
                sources = (low, high, Term(low.poly, needs))
                return [joined(low.poly, *sources), joined(high.poly - low.poly - strict, *sources)]
        signed = signed or relation in ("eq", "ne")
        low, high = (integers.number(item, bits, facts, signed=signed) for item in (left, right))
        gap = high.poly - low.poly
        if relation == "ne":  # useful only at an end of the range
            for end in (gap, -gap):
                if (needs := integers.certainty.holds(end, facts, search=False)) is not None:
                    return [joined(end - 1, low, high, Term(end, needs))]
            proofs = ((end, integers.bounds.prove(end, facts)) for end in (gap, -gap))
            known = low.needs | high.needs
            ends = [end for end, needs in proofs if needs is not None and needs <= known]
            return [joined(end - 1, low, high) for end in ends]
        return [
            joined(poly, low, high)
            for poly in ([gap, -gap] if relation == "eq" else [gap - strict])
        ]
