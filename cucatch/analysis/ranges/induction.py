"""Values that a loop carries, in terms of how many times it has gone round."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from cucatch.analysis.cfg import Incoming, Loop
from cucatch.analysis.ranges.atoms import NO_NEEDS, Atom, Term, integer_range, joined
from cucatch.analysis.ranges.bisection import bound_search
from cucatch.analysis.ranges.comparisons import Comparison, comparisons, taken_when
from cucatch.analysis.ranges.conditions import Conditions
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.idioms import unwidened
from cucatch.analysis.ranges.integers import Integers
from cucatch.analysis.ranges.polynomial import ZERO, Poly
from cucatch.analysis.ranges.recurrences import Recurrences
from cucatch.analysis.ranges.steady import Steady
from cucatch.dialects.traits import Input, arithmetic_of, bits_of, constant_of, without_copies

_MOST_STEPS = 64
_MOST_TRIPS = 1 << 62
_AFFINE = ("copy", "add", "sub", "mul", "mad", "shl", "neg", "not", "or", "convert")
_Evaluator = Callable[[Input, int], Term | None]


class _Linear(NamedTuple):
    """`start + step * trips`, modulo the width."""

    start: Term
    step: Term
    bits: int
    signed: bool


class Induction:
    def __init__(self, integers: Integers, conditions: Conditions) -> None:
        self._integers, self._atoms = integers, integers.atoms
        self._conditions = conditions
        self._recurrences: dict[Loop, Recurrences] = {}
        self._counters: dict[Loop, Term] = {}
        # By counter: its loop, and the trips before the last, where they are certain.
        self._exact: dict[int, tuple[Loop, Term]] = {}

    def carried(self, value: BlockArgument) -> Term | None:
        integers, loop = self._integers, self._integers.cfg.loop_of.get(value.block)
        if loop is None or loop.header is not value.block:
            return None
        if loop not in self._recurrences:
            self._recurrences[loop] = Recurrences(integers, self._conditions, loop)
            self._settle_steady(loop)
            for test, _ in list(self._continuing(loop)):
                bound_search(integers, self._conditions, loop, self._recurrences[loop], test)
        if (term := integers.assumed(value)) is not None:
            return term
        recurrences = self._recurrences[loop]
        if (ends := recurrences.ends(value)) is None:
            return None
        bits, chain = bits_of(value), recurrences.chain(ends[1])
        start = recurrences.at_entry(integers.of(ends[0], bits))
        step = chain and chain.base is value and not chain.tests and recurrences.added(chain, bits)
        if not step:
            return self._scaled(value, ends[1], start, loop)
        is_new = loop not in self._counters
        if is_new:
            self._counters[loop] = Term(self._new_counter(loop))
        counter = self._counters[loop]
        term = joined(start.poly + step.poly * counter.poly, start, step, counter)
        integers.assume(value, term)
        if is_new:
            self._limit(loop, counter.poly, partial(self._evaluated, loop))
        return term

    def _settle_steady(self, loop: Loop) -> None:
        """Values that step only while tests pass are first taken to step on every trip.

        That gives the counter its bounds. If every test passes within those, then by induction on
        the trips they do step so.
        """
        if chains := self._recurrences[loop].steady():
            counter = self._new_counter(loop)
            guess = Steady(self._integers, self._recurrences[loop], chains, counter)
            self._limit(loop, counter, guess.term_of)
            if (needs := guess.confirmed()) is not None:
                self._counters[loop] = Term(counter, needs)
                for value, line in guess.lines.items():
                    self._integers.assume(value, Term(line.poly, needs))

    def leaving(self, term: Term, edge: Incoming) -> Term:
        """A value as it is after the loops, of known trip counts, that an edge has left."""
        target = self._integers.cfg.successors[edge.source][edge.target_index]
        for counter in sorted(term.poly.atoms() & self._exact.keys()):
            loop, trips = self._exact[counter]
            if target not in loop.blocks:
                term = joined(term.poly.substitute(counter, trips.poly), term, trips)
        return term

    def _new_counter(self, loop: Loop) -> Poly:
        rank = (self._integers.cfg.number[loop.header] + 1, 0, 0)
        return self._atoms.add(Atom("variable", 0, _MOST_TRIPS, True, rank))

    def _continuing(self, loop: Loop) -> Iterator[tuple[Comparison, bool]]:
        """Comparisons that hold on every trip but the last, and whether one alone ends the loop."""
        cfg = self._integers.cfg
        exits = [
            (block, index)
            for block in loop.blocks
            for index, target in enumerate(cfg.successors[block])
            if target not in loop.blocks
        ]
        for block, index in exits:
            condition = taken_when(block, 1 - index) if index < 2 else None
            if condition is not None and all(cfg.dominates(block, latch) for latch in loop.latches):
                op = arithmetic_of(without_copies(condition.value))
                # A test of a flag may stand for several comparisons.
                found = list(comparisons(condition))
                sides = [{test.left, test.right} for test in found]
                is_one = op is not None and op.kind == "compare" and sides == [set(op.inputs)]
                decides = len(exits) == 1 and is_one
                yield from ((comparison, decides) for comparison in found)

    def _limit(self, loop: Loop, counter: Poly, term_of: _Evaluator) -> None:
        """Give the counter its upper bounds."""
        [index] = counter.atoms()
        for comparison, decides in list(self._continuing(loop)):
            left, right = (
                self._linear(item, comparison, loop, index, term_of)
                for item in (comparison.left, comparison.right)
            )
            if left is None or right is None or comparison.relation == "eq":
                continue
            if comparison.relation != "ne":
                fact = self._while_less(loop, counter, comparison, [left, right])
            elif left.bits == right.bits == comparison.bits:
                fact = self._until_equal(
                    loop, counter, comparison.bits, [left, right], exact=decides
                )
            else:
                continue
            if fact is not None:
                self._atoms[index].facts.append(fact)
                self._atoms.sizes |= fact.poly.atoms()

    def _linear(
        self, value: Input, test: Comparison, loop: Loop, counter: int, term_of: _Evaluator
    ) -> _Linear | None:
        bits, signed, op = test.bits, test.signed, arithmetic_of(without_copies(value))
        # A narrow counter may be widened just to be compared. It wraps at its own width.
        if (
            op
            and op.kind == "convert"
            and op.source_bits < bits
            and not self._recurrences[loop].is_fixed(value)
        ):
            value, bits, signed = op.inputs[0], op.source_bits, op.signed
        if (term := term_of(value, bits)) is None:
            return None
        step, start = term.poly.split(counter)
        if not all(map(self._recurrences[loop].is_invariant, (step, start))):
            return None
        return _Linear(Term(start, term.needs), Term(step), bits, signed)

    def _evaluated(self, loop: Loop, value: Input, bits: int) -> Term | None:
        """The counter has no bounds yet, so only look at what cannot depend on them."""
        if not self._is_affine(value, loop):
            return None
        return self._recurrences[loop].at_entry(self._integers.of(value, bits))

    def _is_affine(self, value: Input, loop: Loop) -> bool:
        pending = [value]
        for _ in range(_MOST_STEPS):
            if not pending:
                return True
            item = unwidened(pending.pop())
            if isinstance(item, BlockArgument) and item.block is loop.header:
                continue
            if isinstance(item, SSAValue) and not self._recurrences[loop].is_fixed(item):
                op = arithmetic_of(item)
                if op is None or op.kind not in _AFFINE or 0 < op.source_bits < bits_of(item):
                    return False
                pending += op.inputs
        return False

    def _positive(self, term: Term, bits: int, facts: Facts) -> Term | None:
        number = self._integers.read(term, bits, facts, signed=True)
        needs = self._integers.bounds.prove(number.poly - 1, facts)
        return None if needs is None else Term(number.poly, number.needs | needs)

    def _while_less(
        self, loop: Loop, counter: Poly, test: Comparison, sides: list[_Linear]
    ) -> Term | None:
        """One side moves toward the other, and must not be able to jump past the type's end."""
        integers, facts, (left, right) = self._integers, self._recurrences[loop].facts, sides
        if bool(left.step.poly.terms) == bool(right.step.poly.terms):
            return None
        moving = left if left.step.poly.terms else right
        step = self._positive(Term(left.step.poly - right.step.poly), moving.bits, facts)
        low, high = (integers.read(s.start, s.bits, facts, signed=s.signed) for s in sides)
        if step is None:
            return None
        least, most = integer_range(moving.bits, signed=moving.signed)
        slack = step.poly - (test.relation == "lt")
        room = [-high.poly + most - slack if moving is left else low.poly - least - slack]
        if not test.signed and (left.signed or right.signed):
            # Widened with its sign and compared without, a negative number would be huge.
            room += [low.poly, high.poly, *[low.poly - slack] * (moving is right)]
        proved = [integers.bounds.prove(poly, facts, trust_types=True) for poly in room]
        if None in proved:
            return None
        needs = NO_NEEDS.union(*filter(None, proved))
        distance = high.poly - low.poly + slack  # step * trips is at most this, or is 0
        # Dividing by a step that is not constant is dear. A grid-stride loop, which starts at
        # its thread's index and tests the very index that it uses, does not gain by it.
        strides = all((moving.start.poly - moving.step.poly * n).number is None for n in (0, 1))
        direct = step.poly.number is None and strides and not self._is_unrolled(test, loop)
        scale = step.poly if direct else Poly.of(1)
        bound = distance if direct else self._atoms.div(distance, step.poly)
        positive = integers.bounds.prove(bound, facts, trust_types=True)
        # If a guard right before the loop fails on that, its copy runs once at most.
        is_cheap = loop is integers.scope.loop
        if positive is None or not (is_cheap or integers.usual.meets(positive)):
            bound, positive = self._atoms.maximum((bound, ZERO)), NO_NEEDS
        return joined(bound - scale * counter, low, high, step, Term(ZERO, needs | positive))

    def _is_unrolled(self, test: Comparison, loop: Loop) -> bool:
        """Whether the value that is tested is more than one addition from the carried one."""
        is_fixed = self._recurrences[loop].is_fixed
        for item in (test.left, test.right):
            op = None if is_fixed(item) else arithmetic_of(without_copies(item))
            for inner in op.inputs if op else ():
                if not is_fixed(inner) and arithmetic_of(without_copies(inner)):
                    return True
        return False

    def _until_equal(
        self, loop: Loop, counter: Poly, bits: int, sides: list[_Linear], *, exact: bool
    ) -> Term | None:
        """The sides meet if a whole number of steps lies between them."""
        integers, facts, (left, right) = self._integers, self._recurrences[loop].facts, sides
        step, gap = left.step.poly - right.step.poly, right.start.poly - left.start.poly
        if not step.number:
            return None
        if step.number < 0:
            step, gap = -step, -gap
        distance = integers.read(joined(gap, left.start, right.start), bits, facts, signed=True)
        ahead = integers.bounds.prove(distance.poly, facts, trust_types=True)
        whole = integers.bounds.prove(-self._atoms.mod(distance.poly, step), facts)
        if ahead is None or whole is None:
            return None
        # A launch in which the loop never runs need not meet its needs.
        skipped = facts.by_atom.get(None, [])
        excuses = [-fact.poly - 1 for fact in skipped]
        needs = self._atoms.needing(
            *(self._atoms.maximum((need, *excuses)) for need in ahead | whole)
        )
        trips = joined(
            self._atoms.div(distance.poly, step),
            distance,
            Term(ZERO, needs),
            *skipped * bool(ahead | whole),
        )
        if exact:
            self._exact[min(counter.atoms())] = (loop, trips)
        return Term(trips.poly - counter, trips.needs)

    def _scaled(
        self, value: BlockArgument, following: Input, start: Term, loop: Loop
    ) -> Term | None:
        """A value that is halved or doubled on each trip, as in reductions and scans."""
        integers, bits, op = self._integers, bits_of(value), arithmetic_of(following)
        if (
            op is None
            or op.kind not in ("shr", "div", "shl")
            or without_copies(op.inputs[0]) is not value
        ):
            return None
        amount, facts = constant_of(op.inputs[1]), self._recurrences[loop].facts
        first = integers.read(start, bits, facts, signed=True)
        positive = integers.bounds.prove(first.poly, facts, trust_types=True)
        poly = integers.variable(value)
        if amount is None or positive is None or poly.single_atom is None:
            return None
        if not 0 < amount < 1 << bits - 1:  # a larger literal is a negative one
            return None
        needs, atom = first.needs | positive, self._atoms[poly.single_atom]
        atom.is_data = self._atoms.is_data(first.poly)
        if op.kind != "shl":
            atom.facts += [Term(poly, needs), Term(first.poly - poly, needs)]
            return Term(poly)
        for test, _ in self._continuing(loop) if amount < bits else ():
            tested = without_copies(test.left)
            if (
                test.relation in ("lt", "le")
                and tested in (value, following)
                and self._recurrences[loop].is_fixed(test.right)
            ):
                limit = integers.number(test.right, bits, facts, signed=test.signed)
                last = limit.poly - (test.relation == "lt")
                most = self._atoms.maximum(
                    (first.poly, last if tested is following else last * (1 << amount))
                )
                room = integers.bounds.fits(most * (1 << amount), bits, facts, signed=True)
                if room is not None:
                    needs |= room | limit.needs
                    atom.facts += [Term(poly - first.poly, needs), Term(most - poly, needs)]
        return Term(poly)
