"""SSA values as polynomials."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from xdsl.ir import Block, BlockArgument, SSAValue

from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.ranges import floats
from cucatch.analysis.ranges.atoms import (
    NO_NEEDS,
    Atom,
    Atoms,
    Needs,
    Term,
    integer_range,
    joined,
)
from cucatch.analysis.ranges.bounds import Bounds, Facts
from cucatch.analysis.ranges.certainty import Certainty
from cucatch.analysis.ranges.choices import Arm, Choices
from cucatch.analysis.ranges.constants import Constants
from cucatch.analysis.ranges.facts import Conditions
from cucatch.analysis.ranges.idioms import (
    BySign,
    Division,
    by_sign,
    constant_division,
    folded,
    narrowed,
    operand_of,
    unwidened,
)
from cucatch.analysis.ranges.induction import Induction
from cucatch.analysis.ranges.polynomial import ZERO, Poly
from cucatch.analysis.ranges.usual import Usual
from cucatch.analysis.roots import field_of, loaded_bits
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Condition,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    signed_value,
)

_RING = frozenset(("copy", "convert", "add", "sub", "neg", "not", "mul", "mad", "shl"))
_LOADS = (ptx.MemoryOp, ptx.ParamOp)
_MOST_DEPTH = 60
_MOST_TERMS = 16
_MOST_DEGREE = 12
_LARGEST_PRODUCT = 1 << 512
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
        self._terms: dict[SSAValue, Term] = {}
        self._numbers: dict[tuple[Poly, int, bool, Facts], Term] = {}
        self._depth = 0
        # What `safety` has worked out of each address.
        self.distances: dict[Hashable, tuple[Poly, Poly, Poly, Poly]] = {}
        self.pointers: dict[Hashable, Poly] = {}
        self.extents: dict[Hashable, Any] = {}
        self.alignments: dict[Hashable, Needs | None] = {}

    def of(self, value: Input, bits: int) -> Term:
        """A polynomial equal to the value modulo 2**bits."""
        if isinstance(value, int):
            return _literal(value, bits)
        term = self._terms.get(value)
        if term is None:
            self._depth += 1
            term = self._evaluate(value) if self._depth < _MOST_DEPTH else None
            self._depth -= 1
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
        needs = self._natural(number, facts)
        return None if needs is None else Term(number.poly, number.needs | needs)

    def _natural(self, number: Term, facts: Facts) -> Needs | None:
        if (needs := self.certain.holds(number.poly, facts, search=False)) is not None:
            return needs
        needs = self.bounds.prove(number.poly, facts, trust_types=True)
        return needs if needs is not None and self.usual.meets(needs - number.needs) else None

    def as_power(self, number: Term) -> Term | None:
        """The fact that a fixed number is a power of two: it divides a large one."""
        if self.atoms.varies(number.poly) or number.poly.number is not None:
            return None
        large = Poly.of(1 << (62 if self.scope == Scope() else 30))  # a guard divides 32 bits
        needs = number.needs | self.atoms.needing(number.poly - 1, large - number.poly)
        return Term(-self.atoms.mod(large, number.poly), needs)

    def _power_above(self, mask: Input, bits: int, facts: Facts) -> tuple[Term, Term] | None:
        """One more than a mask, and the fact that it is a power of two."""
        term = self.of(mask, bits)
        if self.atoms.varies(term.poly):
            return None
        number = self.read(Term(term.poly + 1, term.needs), bits, facts, signed=True)
        fact = self.as_power(number)
        return None if fact is None else (number, fact)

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
        if (number := operand_of(value, "abs.s32", "abs.s64")) is not None:
            return self._mirrored(value, number, 0)
        if (narrow := narrowed(value)) is not None:
            facts = self.conditions.at(editing.block_of(value))
            return self.number(*narrow[:2], facts, signed=narrow[2])
        if (line := floats.scaled(value)) is not None:
            return self._scaled(value, line)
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
        if op.kind in _RING:
            return self._ring(value, op, bits)
        block = editing.block_of(value)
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
            case "select" if isinstance(op.inputs[2], SSAValue):
                here = self.conditions.at(block)
                arms = []
                for item, negated in zip(op.inputs, (False, True), strict=False):
                    outcome = self.conditions.outcome(Condition(op.inputs[2], negated), here)
                    arms.append(Arm(self.of(item, bits), outcome.tests, outcome.facts.terms))
                return self.choices.among(value, arms)
            case "and" | "shr" if (sign := by_sign(op, bits)) is not None:
                return self._by_sign(value, sign, bits)
            case "xor" if (number := folded(op, bits)) is not None:
                return self._mirrored(value, number, -1)
            case "and" | "or" | "xor":
                return self._bitwise(value, op, bits)
            case "div" | "rem" | "shr" | "min" | "max" | "mulhi" | "extract":
                return self._numeric(op, bits, block)
        return None

    def _by_sign(self, value: SSAValue, sign: BySign, bits: int) -> Term:
        facts = self.conditions.at(editing.block_of(value))
        if (number := self.natural(sign.number, bits, facts)) is not None:
            return Term(ZERO, number.needs)
        number = self.number(sign.number, bits, facts, signed=True)
        negative = (Term(-number.poly - 1, number.needs),)
        first = Arm(self.of(sign.if_negative, bits), negative, negative)
        return self.choices.among(value, [first, Arm(Term(ZERO), (number,), (number,))])

    def _scaled(self, value: SSAValue, line: floats.Scaled) -> Term | None:
        facts, poly = self.conditions.at(editing.block_of(value)), self.variable(value)
        source = self.natural(line.source, line.bits, facts)
        if source is None or poly.single_atom is None:
            return None
        most = self.atoms.div(source.poly * line.slope + line.offset, Poly.of(floats.SCALE))
        atom = self.atoms[poly.single_atom]
        atom.facts += [Term(poly - line.least, source.needs), Term(most - poly, source.needs)]
        atom.is_data = self.atoms.is_data(source.poly)
        return Term(poly)

    def _mirrored(self, value: SSAValue, number: Input, total: int) -> Term:
        """The larger of x and `total - x`."""
        facts = self.conditions.at(editing.block_of(value))
        term = self.number(number, bits_of(value), facts, signed=True)
        return Term(self.atoms.maximum((term.poly, -term.poly + total)), term.needs)

    def _ring(self, value: SSAValue, op: Arithmetic, bits: int) -> Term | None:
        """These commute with wrapping, so they need no proof."""
        if op.source_bits > bits and (source := unwidened(value)) is not value:
            return self.of(source, bits)
        terms: list[Term] = []
        if 0 < op.source_bits < bits:
            facts = self.conditions.at(editing.block_of(value))
            for item in op.inputs[:2]:
                terms.append(self.number(item, op.source_bits, facts, signed=op.signed))
        for item in op.inputs[len(terms) :]:
            terms.append(self.of(item, bits))
        a, b = terms[0].poly, terms[len(terms) > 1].poly
        match op.kind:
            case "add" | "sub":
                result = a.plus_multiple(b, 1 if op.kind == "add" else -1)
            case "neg" | "not":
                result = -a - (op.kind == "not")
            case "mul" | "mad":
                result = a * b + (terms[2].poly if op.kind == "mad" else 0)
                if self._is_unwieldy(result):
                    return None
            case "shl" if b.number is not None and 0 <= b.number < bits:
                result = a * (1 << b.number)
            case "shl":
                return None
            case _:
                result = a
        if result is a and len(terms) == 1 and not self.atoms.deepest:
            return terms[0]
        return joined(self.atoms.as_remainder(result) if self.atoms.deepest else result, *terms)

    def _is_unwieldy(self, product: Poly) -> bool:
        """Each squaring doubles a polynomial's degree, and the digits of its range."""
        low, high = self.atoms.interval(product)
        degree = max(map(len, product.terms), default=0)
        return degree > _MOST_DEGREE or max(-low, high) > _LARGEST_PRODUCT

    def _numeric(self, op: Arithmetic, bits: int, block: Block) -> Term | None:
        facts, atoms = self.conditions.at(block), self.atoms
        if op.kind == "extract":
            return self._extracted(op, bits, facts)
        division = constant_division(op, bits)
        if division is not None and (quotient := self._quotient(division, facts)) is not None:
            return quotient
        if op.kind == "shr" and (low := self._shifted_back(op, bits, facts)) is not None:
            return low
        first = self.number(op.inputs[0], bits, facts, signed=op.signed)
        if (
            op.kind == "shr"
            and (mask := operand_of(op.inputs[1], "popc.b32", "popc.b64")) is not None
        ):
            # `x >> popc(n - 1)` is meant for `x / n`, so ask that n is a power of two.
            if (power := self._power_above(mask, bits_of(mask), facts)) is None:
                return None
            divisor, fact = power
            needs = self.certain.holds(fact.poly, facts, search=False)
            self.usual.grant(fact.poly)
            needs = frozenset([fact.poly]) if needs is None else needs
            return joined(atoms.div(first.poly, divisor.poly), first, fact, Term(ZERO, needs))
        second = self.number(op.inputs[1], bits, facts, signed=op.signed)
        a, b = first.poly, second.poly
        if op.kind in ("min", "max"):
            extreme = (atoms.minimum if op.kind == "min" else atoms.maximum)((a, b))
            return self.certain.settled(joined(extreme, first, second), facts)
        if op.kind in ("shr", "mulhi"):
            shift, product = (bits, a * b) if op.kind == "mulhi" else (b.number, a)
            if shift is None or not 0 <= shift <= bits or self._is_unwieldy(product):
                return None
            return joined(atoms.div(product, Poly.of(1 << shift)), first, second)
        if (positive := self.bounds.prove(b - 1, facts, trust_types=True)) is None:
            return None
        divide = atoms.div if op.kind == "div" else atoms.mod
        needs = first.needs | second.needs | positive
        if (natural := self._natural(first, facts)) is not None:
            return Term(divide(a, b), needs | natural)
        # C's division rounds toward zero.
        above, below = (divide(atoms.maximum((side, ZERO)), b) for side in (a, -a))
        return Term(above - below, needs)

    def _extracted(self, op: Arithmetic, bits: int, facts: Facts) -> Term | None:
        start, count = op.inputs[1:]
        if not (isinstance(start, int) and isinstance(count, int)):
            return None
        if not 0 <= start < start + count <= bits:
            return None
        whole = self.of(op.inputs[0], bits)
        if not op.signed:
            return joined(self._field(whole.poly, start, count), whole)
        # It stands for a shift left and then right, as for the sign of `ctaid << 10`.
        raised = Term(whole.poly * (1 << bits - start - count), whole.needs)
        number = self.read(raised, bits, facts, signed=True)
        if count == 1 and (needs := self._natural(number, facts)) is not None:
            return Term(ZERO, number.needs | needs)
        return joined(self.atoms.div(number.poly, Poly.of(1 << bits - count)), number)

    def _shifted_back(self, op: Arithmetic, bits: int, facts: Facts) -> Term | None:
        """`x << 32 >> 32` extends the low half."""
        if bits != 64 or constant_of(op.inputs[1]) != 32:
            return None
        term = self.of(op.inputs[0], bits)
        low, rest = term.poly.divide(Poly.of(1 << 32))
        return None if rest.terms else self.read(Term(low, term.needs), 32, facts, signed=op.signed)

    def _quotient(self, division: Division, facts: Facts) -> Term | None:
        number = self.number(division.number, division.bits, facts, signed=division.signed)
        needs = self.bounds.prove(number.poly, facts) if division.signed else NO_NEEDS
        if needs is None or not self.usual.meets(needs):
            return None
        poly = self.atoms.div(number.poly, Poly.of(division.divisor)) if division.divisor else ZERO
        return Term(poly, number.needs | needs)

    def _field(self, poly: Poly, start: int, count: int) -> Poly:
        return self.atoms.mod(self.atoms.div(poly, Poly.of(1 << start)), Poly.of(1 << count))

    def _bitwise(self, value: SSAValue, op: Arithmetic, bits: int) -> Term | None:
        if bits == 1:
            return None
        known = [self.constants.of(item, bits) for item in op.inputs]
        facts = self.conditions.at(editing.block_of(value))
        first, second = (self.certain.settled(self.of(item, bits), facts) for item in op.inputs)
        if op.kind != "and":
            mask = second.poly.number
            is_low = mask is not None and 0 <= mask < self.atoms.alignment(first.poly)
            disjoint = is_low or not known[0].ones & known[1].ones
            return joined(first.poly + second.poly, first, second) if disjoint else None
        if first.poly.number is not None:
            first, second, known = second, first, known[::-1]
        if second.poly.number is None:
            return self._low_part(op, bits, facts) or self._below_mask(value, (first, second), bits)
        mask, first = second.poly.number % (1 << bits), joined(first.poly, first, second)
        if not known[0].ones & ~mask:
            return first
        start = (mask & -mask).bit_length() - 1 if mask else 0
        count = (mask >> start).bit_length()
        if mask >> start != (1 << count) - 1:
            return None
        is_index = bits == 32 and all(
            self.atoms[a].kind != "leaf" or not self.atoms[a].varies for a in first.poly.atoms()
        )
        if start + count == bits and is_index and self.atoms.varies(first.poly):
            return joined(self.atoms.div(first.poly, Poly.of(1 << start)) * (1 << start), first)
        if start + count == bits:  # this way a pointer stays in sight
            return joined(first.poly - self.atoms.mod(first.poly, Poly.of(1 << start)), first)
        return joined(self._field(first.poly, start, count) * (1 << start), first)

    def _low_part(self, op: Arithmetic, bits: int, facts: Facts) -> Term | None:
        """`x & n - 1`, where n has been found to be a power of two."""
        for item, mask in (op.inputs, op.inputs[::-1]) if None in facts.by_atom else ():
            if (power := self._power_above(mask, bits, facts)) is not None:
                divisor, fact = power
                if (needs := self.certain.holds(fact.poly, facts, search=False)) is not None:
                    whole = self.number(item, bits, facts, signed=False)
                    poly = self.atoms.mod(whole.poly, divisor.poly)
                    return joined(poly, whole, fact, Term(ZERO, needs))
        return None

    def _below_mask(self, value: SSAValue, terms: Sequence[Term], bits: int) -> Term | None:
        """`x & m` lies in [0, m] when m is not negative."""
        poly, facts = self.variable(value), self.conditions.at(editing.block_of(value))
        for term in terms:
            if not self.atoms.varies(term.poly) and poly.single_atom is not None:
                mask = self.read(term, bits, facts, signed=True)
                needs = mask.needs | self.atoms.needing(mask.poly)
                self.atoms[poly.single_atom].facts += [
                    Term(poly, needs),
                    Term(mask.poly - poly, needs),
                ]
        return Term(poly)
