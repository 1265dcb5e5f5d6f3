"""Each SSA value's polynomial in one scope, and the number that it spells."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import NamedTuple

from xdsl.ir import SSAValue

from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.ranges.atoms import Atom, Atoms, Needs, Term, integer_range, joined
from cucatch.analysis.ranges.bounds import Bounds
from cucatch.analysis.ranges.certainty import Certainty
from cucatch.analysis.ranges.constants import Constants
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.ranges.usual import Usual
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import Input, bits_of, signed_value

_LOADS = (ptx.MemoryOp, ptx.ParamOp)
_MOST_DEPTH = 60
_MOST_TERMS = 16


class Scope(NamedTuple):
    """What is fixed: the launch's values; also the block's index; or all from before a loop."""

    block_is_fixed: bool = False
    loop: Loop | None = None


@lru_cache(maxsize=1024)
def _literal(number: int, bits: int) -> Term:
    return Term(Poly.of(signed_value(number, bits)))


class Integers(ABC):
    """A value is worked out from others, so the layers above recur through `of`."""

    def __init__(
        self, signature: ptx.Signature, cfg: Cfg, constants: Constants, scope: Scope
    ) -> None:
        self.signature, self.cfg, self.constants, self.scope = signature, cfg, constants, scope
        self.atoms = Atoms()
        self.bounds = Bounds(self.atoms, constants.budget, at_launch=scope == Scope())
        self.usual = Usual(self.atoms, are_sizes=scope.loop is None)
        self.certainty = Certainty(self.bounds)
        self._terms: dict[SSAValue, Term] = {}
        self._numbers: dict[tuple[Poly, int, bool, Facts], Term] = {}
        self.depth = 0  # of the recursion, which Python limits

    @abstractmethod
    def _evaluate(self, value: SSAValue) -> Term | None:
        """A value that is met for the first time, if its definition can be followed."""

    def of(self, value: Input, bits: int) -> Term:
        """A polynomial equal to the value modulo 2**bits."""
        if isinstance(value, int):
            return _literal(value, bits)
        term = self._terms.get(value)
        if term is None:
            self.depth += 1
            term = self._evaluate(value) if self.depth < _MOST_DEPTH else None
            self.depth -= 1
            if term is None or len(term.poly.terms) > _MOST_TERMS:
                term = Term(self.variable(value))
            # Working it out may have come back round to it. The first answer must stand.
            term = self._terms.setdefault(value, term)
        return term

    def assume(self, value: SSAValue, term: Term) -> None:
        """Settle a loop-carried value before the loop's tests, which use it, are read."""
        self._terms.setdefault(value, term)

    def assumed(self, value: SSAValue) -> Term | None:
        return self._terms.get(value)

    def number(self, value: Input, bits: int, facts: Facts, *, signed: bool) -> Term:
        """The number that the low bits of a value spell."""
        return self.read(self.of(value, bits), bits, facts, signed=signed)

    def read(self, term: Term, bits: int, facts: Facts, *, signed: bool) -> Term:
        least, most = integer_range(bits, signed=signed)
        term = self.certainty.settled(term, facts)
        low, high = self.atoms.interval(term.poly)
        if least <= low and high <= most:
            return term
        key = (term.poly, bits, signed, facts)
        if (read := self._numbers.get(key)) is None:
            needs = self.bounds.fits(term.poly, bits, facts, signed=signed)
            if needs is None or not self.usual.meets(needs):
                read = Term(self.atoms.wrap(term.poly, bits, signed=signed))
            else:
                read = Term(term.poly, needs)
            self._numbers[key] = read
        return joined(read.poly, term, read)

    def natural(self, value: Input, bits: int, facts: Facts) -> Term | None:
        """The signed number, if it is not negative in any usual launch."""
        number = self.number(value, bits, facts, signed=True)
        needs = self.not_negative(number, facts)
        return None if needs is None else Term(number.poly, number.needs | needs)

    def not_negative(self, number: Term, facts: Facts) -> Needs | None:
        if (needs := self.certainty.holds(number.poly, facts, search=False)) is not None:
            return needs
        needs = self.bounds.prove(number.poly, facts, trust_types=True)
        return needs if needs is not None and self.usual.meets(needs - number.needs) else None

    def as_power(self, number: Term) -> Term | None:
        """The fact that a fixed number is a power of two: it divides a large one."""
        if self.atoms.varies(number.poly) or number.poly.number is not None:
            return None
        large = Poly.of(1 << (62 if self.bounds.at_launch else 30))  # a guard divides 32 bits
        needs = number.needs | self.atoms.needing(number.poly - 1, large - number.poly)
        return Term(-self.atoms.mod(large, number.poly), needs)

    def variable(self, value: SSAValue) -> Poly:
        """A value that is known only by its constant range, and perhaps by its choices."""
        known = self.constants.of(value, bits_of(value))
        rank = (self.cfg.number[editing.block_of(value)] + 1, len(self.atoms) + 1, 0)
        loaded = isinstance(value.owner, _LOADS)
        return self.atoms.shared(
            ("variable", value),
            lambda: Atom(
                "variable",
                known.low,
                known.high,
                True,
                rank,
                align=known.align,
                is_data=True,
                loaded=loaded,
            ),
        )
