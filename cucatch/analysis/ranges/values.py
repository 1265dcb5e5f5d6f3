"""SSA values as polynomials."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.ranges.atoms import (
    Atom,
    Atoms,
    Needs,
    Term,
    integer_range,
    joined,
)
from cucatch.analysis.ranges.bounds import Bounds
from cucatch.analysis.ranges.certainty import Certainty
from cucatch.analysis.ranges.choices import Choices
from cucatch.analysis.ranges.constants import Constants
from cucatch.analysis.ranges.facts import Conditions
from cucatch.analysis.ranges.induction import Induction
from cucatch.analysis.ranges.known import Facts
from cucatch.analysis.ranges.operations import Operations
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.ranges.usual import Usual
from cucatch.analysis.roots import field_of, loaded_bits
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    signed_value,
)

_LOADS = (ptx.MemoryOp, ptx.ParamOp)
_MOST_DEPTH = 60
_MOST_TERMS = 16
_FIRST_ALIGN = 16
_WINDOW_BYTES = 1 << 28  # in a cluster, a shared address has its block's rank from bit 24 up


class Scope(NamedTuple):
    """What is fixed: the launch's values; also the block's index; or all from before a loop."""

    block_is_fixed: bool = False
    loop: Loop | None = None


class Argument(NamedTuple):
    """The key of a leaf that is part of a kernel's parameter, read as a signed number."""

    parameter: int
    offset: int
    bits: int


class Address(NamedTuple):
    """The key of a variable's address in its own space; without a name, of the space's window."""

    space: str
    name: str = ""


@lru_cache(maxsize=1024)
def _literal(number: int, bits: int) -> Term:
    return Term(Poly.of(signed_value(number, bits)))


class Values:
    def __init__(
        self,
        signature: ptx.Signature,
        cfg: Cfg,
        constants: Constants,
        variables: Mapping[str, ptx.Declaration],
        scope: Scope,
    ) -> None:
        self.signature, self.cfg, self.constants, self.scope = signature, cfg, constants, scope
        self._variables = variables
        self.atoms = Atoms()
        self.bounds = Bounds(self.atoms, constants.budget, at_launch=scope == Scope())
        self.usual = Usual(self.atoms, are_sizes=scope.loop is None)
        self.certain = Certainty(self.bounds)
        self.conditions = Conditions(self)
        self.choices = Choices(self)
        self.induction = Induction(self)
        self._operations = Operations(self)
        self._terms: dict[SSAValue, Term] = {}
        self._numbers: dict[tuple[Poly, int, bool, Facts], Term] = {}
        self.depth = 0  # of the recursion, which Python limits
        # What `safety` has worked out of each address.
        self.distances: dict[Hashable, tuple[Poly, Poly, Poly, Poly]] = {}
        self.pointers: dict[Hashable, Poly] = {}
        self.extents: dict[Hashable, Any] = {}
        self.excuses: dict[Facts, tuple[list[Term], Term]] = {}
        self.verdicts: dict[Hashable, Needs] = {}
        self.alignments: dict[Hashable, Needs | None] = {}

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

    def release(self) -> None:
        """Break the cycles among the parts, so that they are freed without the collector."""
        self.atoms.clear()
        self.__dict__.clear()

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
        term = self.certain.settled(term, facts)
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
        if (needs := self.certain.holds(number.poly, facts, search=False)) is not None:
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

    def special(self, name: str) -> Poly | None:
        if name not in self.constants.specials:
            return None
        low, high = self.constants.specials[name]
        count = {"%tid": "%ntid", "%ctaid": "%nctaid"}.get(name[:-2])
        is_fixed = count is None or (self.scope.block_is_fixed and count == "%nctaid")
        if self.scope.loop is not None or (is_fixed and name != "%laneid"):
            return self.atoms.leaf(name, low, high)
        extent = self.special(count + name[-2:]) if count else None
        # x is the innermost index, so it is eliminated first.
        rank = (0, 10 * (count != "%nctaid") + "zyx".find(name[-1]) + 2, 0)
        poly = self.atoms.shared(name, lambda: Atom("variable", low, high, True, rank))
        if extent is not None and extent.number is None and poly.single_atom is not None:
            self.atoms[poly.single_atom].facts[:] = [Term(extent - 1 - poly)]
        return poly

    def _address(self, name: str) -> Poly | None:
        variable = self._variables.get(name)
        if variable is None:
            return None
        high = 1 << 56 if variable.space == "global" else _WINDOW_BYTES
        align = max(variable.align, _FIRST_ALIGN) if name == self._only_shared else variable.align
        return self._placed(Address(variable.space, name), high, align)

    @cached_property
    def _only_shared(self) -> str | None:
        """A kernel's one shared variable starts its shared memory, whatever its own alignment."""
        names = [name for name, variable in self._variables.items() if variable.space == "shared"]
        if len(names) != 1 or not self.signature.kernel:
            return None
        return None if editing.ops_among(self.cfg.order, {ptx.CallOp}) else names[0]

    def window(self, space: str) -> Poly:
        """What `cvta` adds to an address in a space."""
        return self._placed(Address(space), 1 << 56, 1 << 12)

    def _placed(self, key: Address, high: int, align: int) -> Poly:
        """The host does not know such addresses, so they count as varying until they cancel."""
        varies = self.scope.loop is None
        return self.atoms.shared(key, lambda: Atom("leaf", 0, high, varies, key=key, align=align))

    def _evaluate(self, value: SSAValue) -> Term | None:
        bits, loop = bits_of(value), self.scope.loop
        if loop is not None and editing.block_of(value) not in loop.blocks:
            known = self.constants.of(value, bits)
            return Term(self.atoms.leaf(value, known.low, known.high, known.align))
        op = arithmetic_of(value)
        if op is not None:
            return self._computed(value, op, bits)
        if isinstance(value, BlockArgument):
            return self._argument(value)
        if type(value.owner) is ptx.InstOp:
            return self._operations.unusual(value)
        field = field_of(value, self.signature) if self.signature.kernel else None
        if field is None or not isinstance(value.owner, ptx.ParamOp):
            return None
        width = loaded_bits(value.owner)
        leaf = self.atoms.leaf(Argument(*field, width), *integer_range(width, signed=True))
        if self.scope.block_is_fixed and width == bits == 32:
            # Nearly all are sizes. Requiring that once makes the rest of a guard much shorter.
            key, most = Argument(*field, width), (1 << 31) - 1
            size = self.atoms.shared(("size", key), lambda: Atom("leaf", 0, most, False, key=key))
            return Term(size, frozenset([leaf]))
        is_signed = ".s" in ptx.template_of(value.owner).opcode
        return Term(
            leaf if width == bits or is_signed else self.atoms.wrap(leaf, width, signed=False)
        )

    def _argument(self, value: BlockArgument) -> Term | None:
        number, edges = self.cfg.number, self.cfg.incoming[value.block]
        if any(number[edge.source] >= number[value.block] for edge in edges):
            return self.induction.carried(value)
        return self.choices.joining(value)

    def _computed(self, value: SSAValue, op: Arithmetic, bits: int) -> Term | None:
        match op.kind:
            case "special" | "symbol":
                poly = self.special(op.detail) if op.kind == "special" else self._address(op.detail)
                return None if poly is None else Term(poly)
            case "to_generic" | "from_generic":
                term = self.of(op.inputs[0], bits)
                if op.detail == "global":
                    return term
                window = self.window(op.detail)
                return joined(term.poly + window * (1 if op.kind == "to_generic" else -1), term)
        return self._operations.computed(value, op, bits)
