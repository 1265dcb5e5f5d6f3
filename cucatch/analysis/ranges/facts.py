"""The facts that branches and masks establish."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import gcd
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Block, SSAValue

from cucatch.analysis.cfg import Incoming
from cucatch.analysis.ranges.atoms import Atom, Term, joined
from cucatch.analysis.ranges.bounds import Facts
from cucatch.analysis.ranges.constants import NEGATED
from cucatch.analysis.ranges.idioms import below_power, ored, power_tested
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.dialects import ptx
from cucatch.dialects.traits import (
    Condition,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    without_copies,
)

if TYPE_CHECKING:
    from cucatch.analysis.ranges.values import Values

_MOST_COMPARISONS = 12
_LANES = 16
_SIGN_TESTS = (("ge", 0), ("gt", -1))


class Comparison(NamedTuple):
    relation: str  # "lt", "le", "eq" or "ne"
    left: Input
    right: Input
    bits: int
    signed: bool


class Outcome(NamedTuple):
    """Of a condition that is true."""

    tests: tuple[Term, ...]  # just as it states them
    facts: Facts  # those from before it, and all that follows


def comparisons(
    condition: Condition, truth_of: Callable[[Input], bool | None] = lambda _: None
) -> Iterator[Comparison]:
    """Comparisons that are all true when the condition is. `truth_of` may know a side of a xor."""
    pending: list[tuple[Input, bool]] = [(condition.value, condition.negated)]
    for _ in range(4 * _MOST_COMPARISONS):
        if not pending:
            return
        value, negated = pending.pop()
        op = arithmetic_of(value)
        if op is None:
            continue
        if op.kind in ("copy", "not"):
            pending.append((op.inputs[0], negated != (op.kind == "not")))
        elif op.kind == ("or" if negated else "and"):
            pending += [(item, negated) for item in reversed(op.inputs)]
        elif op.kind == "xor":
            for side, other in (op.inputs, op.inputs[::-1]):
                number = constant_of(side)
                if (truth := truth_of(side) if number is None else bool(number)) is not None:
                    pending.append((other, negated != truth))
                    break
        elif op.kind == "compare" and op.detail in NEGATED:
            relation, (left, right) = NEGATED[op.detail] if negated else op.detail, op.inputs
            if relation == "ne" and right == 0 and (implied := nonzero_when(left)):
                pending += implied
            elif (relation, right) == ("eq", 0) and (below := below_power(left, op.source_bits)):
                for part in ored(below[0]):
                    yield Comparison("lt", part, below[1], op.source_bits, False)
            elif op.signed and (relation, right) in _SIGN_TESTS:
                yield from (Comparison("le", 0, x, op.source_bits, True) for x in ored(left))
            elif relation in ("gt", "ge"):
                yield Comparison("l" + relation[1], right, left, op.source_bits, op.signed)
            else:
                yield Comparison(relation, left, right, op.source_bits, op.signed)


def nonzero_when(value: Input) -> list[Condition]:
    """Conditions that all hold if a value, made of selects against 0, is not 0."""
    found = []
    while (op := arithmetic_of(without_copies(value))) is not None and op.kind == "select":
        first, second, test = op.inputs
        if 0 not in (constant_of(first), constant_of(second)) or not isinstance(test, SSAValue):
            break
        found.append(Condition(test, negated=constant_of(second) != 0))
        value = first if constant_of(second) == 0 else second
    return found


def taken_when(source: Block, target_index: int) -> Condition | None:
    branch = source.last_op
    if (
        isinstance(branch, ptx.BranchOp)
        and branch.selector is not None
        and bits_of(branch.selector) == 1
    ):
        return Condition(branch.selector, target_index == 1)
    return None


def _only_narrows(atom: Atom) -> bool:
    return atom.kind == "wrap" or (atom.kind == "mod" and atom.operands[1].number == 1 << 8)


class Conditions:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._at: dict[Block, Facts] = {}
        self._given: dict[tuple[Condition, Facts], Outcome] = {}

    def at(self, block: Block) -> Facts:
        """What the branches that lead to a block have shown."""
        cfg, loop = self._values.cfg, self._values.scope.loop
        chain = []
        while block not in self._at:
            if block is cfg.entry or (loop is not None and block not in loop.blocks):
                self._at[block] = self._values.bounds.nothing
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
        incoming = self._values.cfg.incoming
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
            known, tests, assumed = facts, list[Term](), list[Term]()
            for comparison in comparisons(condition, partial(self._truth, facts, assumed)):
                stated, switch = (
                    [joined(fact.poly, fact, *assumed) for fact in part]
                    for part in (self._facts_of(comparison, known), self._switch(comparison))
                )
                found = list(map(self._tightened, stated))
                more = [c for f in found for c in (*self._consequences(f), *self._without_lanes(f))]
                known = known.plus([*found, *more, *switch, *self._of_sizes(stated)])
                known = known.plus(self._resolved(found, known))
                tests += stated + switch
                self._values.atoms.sizes.update(*(fact.poly.atoms() for fact in stated))
            self._given[key] = Outcome(tuple(tests), known)
        return self._given[key]

    def _truth(self, facts: Facts, assumed: list[Term], value: Input) -> bool | None:
        """A test that usual launches pass, such as that a step is positive, is taken to hold."""
        values, op = self._values, arithmetic_of(value)
        if op is None or op.kind != "compare" or op.detail != "gt" or op.inputs[1] != 0:
            return None
        number = values.number(op.inputs[0], op.source_bits, facts, signed=op.signed)
        is_product = len(number.poly.terms) == 1 and min(number.poly.terms.values()) > 0
        if values.atoms.varies(number.poly) or not is_product:
            return None
        assumed.append(Term(number.poly, number.needs | values.atoms.needing(number.poly - 1)))
        return True

    def _of_sizes(self, stated: list[Term]) -> Iterator[Term]:
        """`i + 4096 <= n` shows that n is at least 4096."""
        atoms = self._values.atoms
        for fact in stated if self._values.bounds.at_launch else ():
            terms = fact.poly.terms.items()
            fixed = Poly({m: c for m, c in terms if not any(atoms[a].varies for a in m)})
            if fixed.constant < -1 and atoms.interval(fact.poly - fixed)[1] <= 0:
                yield Term(fixed, fact.needs)

    def _resolved(self, found: list[Term], facts: Facts) -> list[Term]:
        """A test of a choice may leave it one arm, of which the test then holds."""
        certain, more = self._values.certain, []
        for fact in found:
            if len(fact.poly.without_constant().terms) == 1:
                more.append(certain.settled(fact, facts))
                for index in fact.poly.atoms():
                    options, needs = certain.options(index, facts)
                    if len(left := list(filter(None, options))) == 1:
                        more += [
                            Term(f.poly, f.needs | needs) for f in facts.lacking(left[0].facts)
                        ]
            more += self._of_operands(fact)
        return more

    def _of_operands(self, fact: Term) -> list[Term]:
        """`i < min(a, b)` holds of both, and `max(a, 0) > 0` of the one that can meet it."""
        atoms = self._values.atoms
        for sign, shape in zip((1, -1), fact.poly.both_shapes(), strict=True):
            index = shape.single_atom
            if index is not None and atoms[index].kind == "div" and atoms[index].varies:
                numerator, divisor = atoms[index].operands  # `t / 32 < 1` is `t < 32`
                if divisor.number is not None:
                    edge = numerator if sign > 0 else -numerator + divisor - 1
                    return [Term(edge + divisor * fact.poly.constant, fact.needs)]
        for index in sorted(fact.poly.atoms(), reverse=True):
            if atoms[index].kind == "max" and (slope := fact.poly.split(index)[0].number):
                parts = [fact.poly.substitute(index, operand) for operand in atoms[index].operands]
                possible = [part for part in parts if atoms.interval(part)[1] >= 0]
                if atoms[index].varies if slope < 0 else len(possible) == 1:
                    return [Term(part, fact.needs) for part in possible]
        return []

    def _tightened(self, fact: Term) -> Term:
        """`8 * i <= n` is `i <= n / 8`, which shows that a whole vector fits if n is a multiple."""
        atoms = self._values.atoms
        varying = {m: c for m, c in fact.poly.terms.items() if any(atoms[a].varies for a in m)}
        step = gcd(*varying.values())
        return Term(atoms.div(fact.poly, Poly.of(step)), fact.needs) if step > 1 else fact

    def _without_lanes(self, fact: Term) -> Iterator[Term]:
        """Knowing that a size is a multiple of 16, Triton tests one row on behalf of several.

        What that says of their tile is found by leaving out the place within it, and rounding.
        """
        values, atoms = self._values, self._values.atoms
        if values.scope.loop is not None or values.scope.block_is_fixed:
            return  # a guard fails only for the block at the edge, and must stay short
        poly = fact.poly
        for index in sorted(poly.atoms()):
            atom = atoms[index]
            if atom.kind in ("div", "mod") and atom.varies and 0 <= atom.low <= atom.high < _LANES:
                poly = (
                    poly.substitute(index, Poly.of(atom.low))
                    if poly.split(index)[0].number == -1
                    else poly
                )
        if poly is not fact.poly and atoms.varies(poly):
            yield self._tightened(Term(poly, fact.needs))

    def _consequences(self, fact: Term) -> Iterator[Term]:
        """`t < half` also bounds t, by the most that the loop's `half` can be."""
        atoms = self._values.atoms
        top = atoms.top(fact.poly)
        if top is None or not atoms[top].rank[0] or not atoms[top].rank[1]:
            return  # an index or a trip count, whose own bounds would add only noise
        slope = fact.poly.split(top)[0]
        for bound in atoms[top].facts:
            if slope.number is not None and not (bound.poly.split(top)[0] + slope).terms:
                combined = fact.poly + bound.poly
                if atoms.varies(combined):
                    yield joined(combined, fact, bound)

    def _switch(self, comparison: Comparison) -> list[Term]:
        """For `if (pointer)` or `if (mode == 2)` on an argument: 0 if that holds, and else -1."""
        relation, left, right, bits, _ = comparison
        if relation not in ("eq", "ne") or bits < 16 or (number := constant_of(right)) is None:
            return []
        atoms, term = self._values.atoms, self._values.of(left, bits)
        index = term.poly.single_atom
        while index is not None and _only_narrows(atoms[index]):
            index = atoms[index].operands[0].single_atom
        if index is None or atoms[index].kind != "leaf" or atoms.varies(term.poly):
            return []
        is_equal = atoms.is_zero(term.poly - number, bits)
        return [Term(is_equal - 1 if relation == "eq" else -is_equal, term.needs)]

    def _facts_of(self, comparison: Comparison, facts: Facts) -> list[Term]:
        relation, left, right, bits, signed = comparison
        values, strict = self._values, int(relation == "lt")
        if bits < 16:
            return []
        if (relation, right) == ("eq", 0) and (tested := power_tested(left)) is not None:
            power = values.as_power(values.number(tested, bits, facts, signed=True))
            return [] if power is None else [power]
        flipped = arithmetic_of(without_copies(left))
        if flipped and flipped.kind == "xor" and (relation, right, signed) == ("lt", 0, True):
            # Python's division asks whether the signs differ.
            if (divisor := values.natural(flipped.inputs[1], bits, facts)) is None:
                return []
            number = values.number(flipped.inputs[0], bits, facts, signed=True)
            return [joined(-number.poly - 1, number, divisor)]
        if relation in ("lt", "le") and not signed:
            # Below a bound that is not negative, an unsigned number reads the same signed.
            low, high = (values.number(item, bits, facts, signed=True) for item in (left, right))
            needs = values.bounds.prove(high.poly, facts, trust_types=True)
            is_simple = needs is not None and (len(needs) < 2 or high.poly.single_atom is not None)
            if needs is not None and is_simple and values.atoms.varies(low.poly):
                sources = (low, high, Term(low.poly, needs))
                return [joined(low.poly, *sources), joined(high.poly - low.poly - strict, *sources)]
        signed = signed or relation in ("eq", "ne")
        low, high = (values.number(item, bits, facts, signed=signed) for item in (left, right))
        gap = high.poly - low.poly
        if relation == "ne":  # useful only at an end of the range
            for end in (gap, -gap):
                if (needs := values.certain.holds(end, facts, search=False)) is not None:
                    return [joined(end - 1, low, high, Term(end, needs))]
            proofs = ((end, values.bounds.prove(end, facts)) for end in (gap, -gap))
            known = low.needs | high.needs
            ends = [end for end, needs in proofs if needs is not None and needs <= known]
            return [joined(end - 1, low, high) for end in ends]
        return [
            joined(poly, low, high)
            for poly in ([gap, -gap] if relation == "eq" else [gap - strict])
        ]
