"""Works out each SSA value's polynomial, through the layer that knows its kind of definition."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.analysis.ranges.atoms import Atom, Needs, Term, integer_range, joined
from cucatch.analysis.ranges.choices import Choices
from cucatch.analysis.ranges.conditions import Conditions
from cucatch.analysis.ranges.constants import Constants
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.induction import Induction
from cucatch.analysis.ranges.integers import Integers, Scope
from cucatch.analysis.ranges.operations import Operations
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.roots import field_of, loaded_bits
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import Arithmetic, arithmetic_of, bits_of

_FIRST_ALIGN = 16
_WINDOW_BYTES = 1 << 28  # in a cluster, a shared address has its block's rank from bit 24 up


class Argument(NamedTuple):
    """The key of a leaf that is part of a kernel's parameter, read as a signed number."""

    parameter: int
    offset: int
    bits: int


class Address(NamedTuple):
    """The key of a variable's address in its own space; without a name, of the space's window."""

    space: str
    name: str = ""


class Values(Integers):
    def __init__(
        self,
        signature: ptx.Signature,
        cfg: Cfg,
        constants: Constants,
        variables: Mapping[str, ptx.Declaration],
        scope: Scope,
    ) -> None:
        super().__init__(signature, cfg, constants, scope)
        self._variables = variables
        self.conditions = Conditions(self)
        self._induction = Induction(self, self.conditions)
        self._choices = Choices(self, self.conditions, self._induction)
        self._operations = Operations(self, self.conditions, self._choices)
        # What `safety` has worked out of each address.
        self.distances: dict[Hashable, tuple[Poly, Poly, Poly, Poly]] = {}
        self.pointers: dict[Hashable, Poly] = {}
        self.extents: dict[Hashable, Any] = {}
        self.excuses: dict[Facts, tuple[list[Term], Term]] = {}
        self.verdicts: dict[Hashable, Needs] = {}
        self.alignments: dict[Hashable, Needs | None] = {}

    def release(self) -> None:
        """Break the cycles among the parts, so that they are freed without the collector."""
        self.atoms.clear()
        self.certainty.resolvers.clear()
        self.__dict__.clear()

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
            return self._induction.carried(value)
        return self._choices.joining(value)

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
