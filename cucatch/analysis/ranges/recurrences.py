"""How a loop computes the values of its next trip."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from cucatch.analysis.cfg import Loop
from cucatch.analysis.ranges.atoms import Term, joined
from cucatch.analysis.ranges.comparisons import Comparison, stated_by
from cucatch.analysis.ranges.conditions import Conditions
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.idioms import unwidened
from cucatch.analysis.ranges.integers import Integers
from cucatch.analysis.ranges.polynomial import ZERO, Poly
from cucatch.analysis.roots import field_of
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import Arithmetic, Input, arithmetic_of, constant_of, without_copies

_MOST_STEPS = 64


class Chain(NamedTuple):
    """A carried value, if any, plus signed products that are fixed, provided that tests pass."""

    base: BlockArgument | None
    addends: tuple[tuple[int, tuple[Input, ...]], ...] = ()
    tests: tuple[Comparison, ...] = ()


class Recurrences:
    def __init__(self, integers: Integers, conditions: Conditions, loop: Loop) -> None:
        self._integers, self._loop, self._edges = integers, loop, integers.cfg.incoming[loop.header]
        self._conditions = conditions
        self._chains: dict[Input, Chain | None] = {}
        self._fixed: dict[SSAValue, bool] = {}

    @property
    def facts(self) -> Facts:
        return self._conditions.at(self._loop.header)

    def at_entry(self, term: Term) -> Term:
        return self._integers.certainty.settled(term, self.facts)

    def is_invariant(self, poly: Poly) -> bool:
        atoms, header = self._integers.atoms, self._integers.cfg.number[self._loop.header]
        return (top := atoms.top(poly)) is None or atoms[top].rank[0] <= header

    def added(self, chain: Chain, bits: int) -> Term | None:
        """What a chain adds to its base."""
        total = Term(ZERO)
        for sign, factors in chain.addends:
            terms = [self._integers.of(item, bits) for item in factors]
            amount = terms[0].poly * terms[1].poly if terms[1:] else terms[0].poly
            total = joined(total.poly.plus_multiple(amount, sign), total, *terms)
        total = self.at_entry(total)
        return total if self.is_invariant(total.poly) else None

    def ends(self, value: BlockArgument) -> tuple[SSAValue, Input] | None:
        """Its first value and its next, if it has only one of each."""
        inside = self._loop.blocks
        starts = {edge.values[value.index] for edge in self._edges if edge.source not in inside}
        nexts = {without_copies(e.values[value.index]) for e in self._edges if e.source in inside}
        return (starts.pop(), nexts.pop()) if len(starts) == len(nexts) == 1 else None

    def is_fixed(self, value: Input, depth: int = 0) -> bool:
        """Whether a value is computed only from what comes before the loop."""
        if not isinstance(value, SSAValue) or editing.block_of(value) not in self._loop.blocks:
            return True
        if value not in self._fixed:
            op = arithmetic_of(value) if depth < _MOST_STEPS else None
            if op is None:  # to save a register, a parameter may be read again
                signature = self._integers.signature
                is_read = signature.kernel and isinstance(value.owner, ptx.ParamOp)
                self._fixed[value] = is_read and field_of(value, signature) is not None
            else:
                self._fixed[value] = all(self.is_fixed(item, depth + 1) for item in op.inputs)
        return self._fixed[value]

    def chain(self, value: Input, depth: int = 0) -> Chain | None:
        value = unwidened(value)
        if value not in self._chains:
            if self.is_fixed(value):
                chain: Chain | None = Chain(None, ((1, (value,)),))
            elif isinstance(value, BlockArgument):
                chain = Chain(value) if value.block is self._loop.header else None
            else:
                op = arithmetic_of(value) if depth < _MOST_STEPS else None
                chain = self._through(op, depth + 1) if op and not op.source_bits else None
            self._chains[value] = chain if chain and len(chain.addends) <= _MOST_STEPS else None
        return self._chains[value]

    def _through(self, op: Arithmetic, depth: int) -> Chain | None:
        if op.kind == "select":
            return self._unless_zero(op, depth)
        if op.kind == "mad" and all(map(self.is_fixed, op.inputs[:2])):
            first, second = self.chain(op.inputs[2], depth), Chain(None, ((1, op.inputs[:2]),))
        elif op.kind in ("add", "sub") and (found := self.chain(op.inputs[1], depth)):
            first, second = self.chain(op.inputs[0], depth), found
        else:
            return None
        sign = -1 if op.kind == "sub" else 1
        if first is None or (second.base is not None and (first.base is not None or sign < 0)):
            return None
        return Chain(
            first.base or second.base,
            (*first.addends, *((sign * own, factors) for own, factors in second.addends)),
            tuple(dict.fromkeys((*first.tests, *second.tests))),
        )

    def _unless_zero(self, select: Arithmetic, depth: int) -> Chain | None:
        """`test ? x : 0` is taken for x, if the test compares two other chains."""
        first, second, predicate = select.inputs
        negated, op = constant_of(second) != 0, arithmetic_of(predicate)
        if (negated and constant_of(first) != 0) or op is None or op.kind != "compare":
            return None
        chain = self.chain(second if negated else first, depth)
        sides = [self.chain(side, depth) for side in op.inputs]
        if chain is None or None in sides or not op.signed or op.detail in ("eq", "ne"):
            return None
        test = stated_by(op, negated=negated)
        earlier = (other for side in sides if side for other in side.tests)
        return chain._replace(tests=tuple(dict.fromkeys((*chain.tests, *earlier, test))))

    def steady(self) -> dict[BlockArgument, tuple[SSAValue, Chain]]:
        """Each carried value's start and chain, if any needs a test. Followers come last."""
        found = {}
        for value in self._loop.header.args:
            if (ends := self.ends(value)) and (chain := self.chain(ends[1])) and chain.base:
                found[value] = (ends[0], chain)
        if not any(chain.tests for _, chain in found.values()):
            return {}
        return dict(sorted(found.items(), key=lambda item: item[1][1].base is not item[0]))
