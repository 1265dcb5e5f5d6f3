"""The result of each arithmetic instruction, as a polynomial."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cucatch.analysis.ranges import floats
from cucatch.analysis.ranges.atoms import NO_NEEDS, Term, joined
from cucatch.analysis.ranges.choices import Arm, Choices
from cucatch.analysis.ranges.conditions import Conditions
from cucatch.analysis.ranges.facts import Facts
from cucatch.analysis.ranges.idioms import (
    BySign,
    Division,
    added_in_pairs,
    by_sign,
    constant_division,
    folded,
    narrowed,
    operand_of,
    packed,
    unpacked,
    unwidened,
)
from cucatch.analysis.ranges.integers import Integers
from cucatch.analysis.ranges.polynomial import ZERO, Poly
from cucatch.dialects import editing
from cucatch.dialects.traits import Arithmetic, Condition, Input, bits_of, constant_of

_RING = frozenset(("copy", "convert", "add", "sub", "neg", "not", "mul", "mad", "shl"))
_MOST_PAIRED_SUMS = 4
_AMOUNT_BITS = 32  # of a shift, however wide its number is
_MOST_DEGREE = 12
_LARGEST_PRODUCT = 1 << 512


class Operations:
    def __init__(self, integers: Integers, conditions: Conditions, choices: Choices) -> None:
        self._integers, self._atoms = integers, integers.atoms
        self._conditions, self._choices = conditions, choices

    def computed(self, value: SSAValue, op: Arithmetic, bits: int) -> Term | None:
        if op.kind in _RING:
            return self._ring(value, op, bits)
        match op.kind:
            case "select" if isinstance(op.inputs[2], SSAValue):
                here, arms = self._facts_at(value), []
                for item, negated in zip(op.inputs, (False, True), strict=False):
                    tests, facts = self._conditions.outcome(Condition(op.inputs[2], negated), here)
                    arms.append(Arm(self._integers.of(item, bits), tests, facts))
                return self._choices.among(value, arms)
            case "and" | "shr" if (sign := by_sign(op, bits)) is not None:
                return self._by_sign(value, sign, bits)
            case "xor" if (number := folded(op, bits)) is not None:
                return self._mirrored(value, number, -1)
            case "and" | "or" | "xor":
                return self._bitwise(value, op, bits)
            case "extract":
                return self._extracted(op, bits, self._facts_at(value))
            case "shr" if (mask := operand_of(op.inputs[1], "popc.b32", "popc.b64")) is not None:
                return self._by_power(op, mask, bits, self._facts_at(value))
            case "div" | "rem" | "shr" | "min" | "max" | "mulhi":
                return self._numeric(op, bits, self._facts_at(value))
        return None

    def unusual(self, value: SSAValue) -> Term | None:
        """Of an instruction that the dialect does not call arithmetic."""
        if (number := operand_of(value, "abs.s32", "abs.s64")) is not None:
            return self._mirrored(value, number, 0)
        if (narrow := narrowed(value)) is not None:
            return self._integers.number(*narrow[:2], self._facts_at(value), signed=narrow[2])
        if bits_of(value) == 16 and (half := unpacked(value)) is not None:
            return self._half(*half)
        line = floats.scaled(value)
        return line and self._scaled(value, line)

    def _half(self, pair: Input, index: int, depth: int = 0) -> Term | None:
        """LLVM adds small indices two at a time."""
        if (number := constant_of(pair)) is not None:
            return self._integers.of(number >> 16 * index, 16)
        if (parts := packed(pair)) is not None:
            return self._integers.of(parts[index], 16)
        if depth < _MOST_PAIRED_SUMS and (parts := added_in_pairs(pair)) is not None:
            first, second = (self._half(part, index, depth + 1) for part in parts)
            return first and second and joined(first.poly + second.poly, first, second)
        return None

    def _facts_at(self, value: SSAValue) -> Facts:
        return self._conditions.at(editing.block_of(value))

    def _settled(self, item: Input, user: SSAValue) -> Term:
        term = self._integers.of(item, bits_of(user))
        if not any(self._atoms[index].is_open for index in term.poly.atoms()):
            return term
        return self._integers.certainty.settled(term, self._facts_at(user))

    def _by_sign(self, value: SSAValue, sign: BySign, bits: int) -> Term:
        facts = self._facts_at(value)
        if (number := self._integers.natural(sign.number, bits, facts)) is not None:
            return Term(ZERO, number.needs)
        number = self._integers.number(sign.number, bits, facts, signed=True)
        negative = (Term(-number.poly - 1, number.needs),)
        arms = [
            Arm(self._integers.of(sign.if_negative, bits), negative, facts.plus(negative)),
            Arm(Term(ZERO), (number,), facts.plus([number])),
        ]
        return self._choices.among(value, arms)

    def _scaled(self, value: SSAValue, line: floats.Scaled) -> Term | None:
        facts, poly = self._facts_at(value), self._integers.variable(value)
        source = self._integers.natural(line.source, line.bits, facts)
        if source is None or poly.single_atom is None:
            return None
        most = self._atoms.div(source.poly * line.slope + line.offset, Poly.of(floats.SCALE))
        atom = self._atoms[poly.single_atom]
        atom.facts += [Term(poly - line.least, source.needs), Term(most - poly, source.needs)]
        atom.is_data = self._atoms.is_data(source.poly)
        return Term(poly)

    def _mirrored(self, value: SSAValue, number: Input, total: int) -> Term:
        """The larger of x and `total - x`."""
        facts = self._facts_at(value)
        term = self._integers.number(number, bits_of(value), facts, signed=True)
        return Term(self._atoms.maximum((term.poly, -term.poly + total)), term.needs)

    def _ring(self, value: SSAValue, op: Arithmetic, bits: int) -> Term | None:
        """These commute with wrapping, so they need no proof."""
        if op.source_bits > bits and (source := unwidened(value)) is not value:
            return self._integers.of(source, bits)
        terms: list[Term] = []
        is_of_half = op.kind == "convert" and op.source_bits == 16 < bits
        if is_of_half and (half := self._half(op.inputs[0], 0)) is not None:
            return self._integers.read(half, 16, self._facts_at(value), signed=op.signed)
        if 0 < op.source_bits < bits:
            facts = self._facts_at(value)
            for item in op.inputs[:2]:
                terms.append(self._integers.number(item, op.source_bits, facts, signed=op.signed))
        for item in op.inputs[len(terms) :]:
            terms.append(self._integers.of(item, bits))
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
        if result is a and len(terms) == 1 and not self._atoms.deepest:
            return terms[0]
        return joined(self._atoms.as_remainder(result) if self._atoms.deepest else result, *terms)

    def _is_unwieldy(self, product: Poly) -> bool:
        """Each squaring doubles a polynomial's degree, and the digits of its range."""
        low, high = self._atoms.interval(product)
        degree = max(map(len, product.terms), default=0)
        return degree > _MOST_DEGREE or max(-low, high) > _LARGEST_PRODUCT

    def _numeric(self, op: Arithmetic, bits: int, facts: Facts) -> Term | None:
        atoms = self._atoms
        division = constant_division(op, bits)
        if division is not None and (quotient := self._quotient(division, facts)) is not None:
            return quotient
        if op.kind == "shr" and (low := self._shifted_back(op, bits, facts)) is not None:
            return low
        first = self._integers.number(op.inputs[0], bits, facts, signed=op.signed)
        second_bits = _AMOUNT_BITS if op.kind == "shr" else bits
        second = self._integers.number(op.inputs[1], second_bits, facts, signed=op.signed)
        a, b = first.poly, second.poly
        if op.kind in ("min", "max"):
            extreme = (atoms.minimum if op.kind == "min" else atoms.maximum)((a, b))
            return self._integers.certainty.settled(joined(extreme, first, second), facts)
        if op.kind in ("shr", "mulhi"):
            shift, product = (bits, a * b) if op.kind == "mulhi" else (b.number, a)
            if shift is None or not 0 <= shift <= bits or self._is_unwieldy(product):
                return None
            return joined(atoms.div(product, Poly.of(1 << shift)), first, second)
        if (positive := self._integers.bounds.prove(b - 1, facts, trust_types=True)) is None:
            return None
        divide = atoms.div if op.kind == "div" else atoms.mod
        needs = first.needs | second.needs | positive
        if (natural := self._integers.not_negative(first, facts)) is not None:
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
        whole = self._integers.of(op.inputs[0], bits)
        if not op.signed:
            return joined(self._field(whole.poly, start, count), whole)
        # It stands for a shift left and then right, as for the sign of `ctaid << 10`.
        raised = Term(whole.poly * (1 << bits - start - count), whole.needs)
        number = self._integers.read(raised, bits, facts, signed=True)
        if count == 1 and (needs := self._integers.not_negative(number, facts)) is not None:
            return Term(ZERO, number.needs | needs)
        return joined(self._atoms.div(number.poly, Poly.of(1 << bits - count)), number)

    def _shifted_back(self, op: Arithmetic, bits: int, facts: Facts) -> Term | None:
        """`x << 32 >> 32` extends the low half."""
        if bits != 64 or constant_of(op.inputs[1]) != 32:
            return None
        term = self._integers.of(op.inputs[0], bits)
        low, rest = term.poly.divide(Poly.of(1 << 32))
        return (
            None
            if rest.terms
            else self._integers.read(Term(low, term.needs), 32, facts, signed=op.signed)
        )

    def _quotient(self, division: Division, facts: Facts) -> Term | None:
        number = self._integers.number(
            division.number, division.bits, facts, signed=division.signed
        )
        needs = self._integers.bounds.prove(number.poly, facts) if division.signed else NO_NEEDS
        if needs is None or not self._integers.usual.meets(needs):
            return None
        poly = self._atoms.div(number.poly, Poly.of(division.divisor)) if division.divisor else ZERO
        return Term(poly, number.needs | needs)

    def _field(self, poly: Poly, start: int, count: int) -> Poly:
        return self._atoms.mod(self._atoms.div(poly, Poly.of(1 << start)), Poly.of(1 << count))

    def _bitwise(self, value: SSAValue, op: Arithmetic, bits: int) -> Term | None:
        if bits == 1:
            return None
        known = [self._integers.constants.of(item, bits) for item in op.inputs]
        first, second = (self._settled(item, value) for item in op.inputs)
        if op.kind != "and":
            mask = second.poly.number
            is_low = mask is not None and 0 <= mask < self._atoms.alignment(first.poly)
            disjoint = is_low or not known[0].ones & known[1].ones
            return joined(first.poly + second.poly, first, second) if disjoint else None
        if first.poly.number is not None:
            first, second, known = second, first, known[::-1]
        if second.poly.number is None:
            return self._low_part(op, bits, self._facts_at(value)) or self._below_mask(
                value, (first, second), bits
            )
        mask, first = second.poly.number % (1 << bits), joined(first.poly, first, second)
        if not known[0].ones & ~mask:
            return first
        start = (mask & -mask).bit_length() - 1 if mask else 0
        count = (mask >> start).bit_length()
        if mask >> start != (1 << count) - 1:
            return None
        is_index = bits == 32 and all(
            self._atoms[a].kind != "leaf" or not self._atoms[a].varies for a in first.poly.atoms()
        )
        if start + count == bits and is_index and self._atoms.varies(first.poly):
            return joined(self._atoms.div(first.poly, Poly.of(1 << start)) * (1 << start), first)
        if start + count == bits:  # this way a pointer stays in sight
            return joined(first.poly - self._atoms.mod(first.poly, Poly.of(1 << start)), first)
        return joined(self._field(first.poly, start, count) * (1 << start), first)

    def _power_above(self, mask: Input, bits: int, facts: Facts) -> tuple[Term, Term] | None:
        """One more than a mask, and the fact that it is a power of two."""
        term = self._integers.of(mask, bits)
        if self._atoms.varies(term.poly):
            return None
        number = self._integers.read(Term(term.poly + 1, term.needs), bits, facts, signed=True)
        fact = self._integers.as_power(number)
        return None if fact is None else (number, fact)

    def _by_power(self, op: Arithmetic, mask: SSAValue, bits: int, facts: Facts) -> Term | None:
        """`x >> popc(n - 1)` is meant for `x / n`, so ask that n is a power of two."""
        if (power := self._power_above(mask, bits_of(mask), facts)) is None:
            return None
        integers, (divisor, fact) = self._integers, power
        number = integers.number(op.inputs[0], bits, facts, signed=op.signed)
        if (needs := integers.certainty.holds(fact.poly, facts, search=False)) is None:
            integers.usual.grant(fact.poly)
            needs = frozenset([fact.poly])
        return Term(self._atoms.div(number.poly, divisor.poly), number.needs | fact.needs | needs)

    def _low_part(self, op: Arithmetic, bits: int, facts: Facts) -> Term | None:
        """`x & n - 1`, where n has been found to be a power of two."""
        for item, mask in (op.inputs, op.inputs[::-1]) if None in facts.by_atom else ():
            if (power := self._power_above(mask, bits, facts)) is not None:
                divisor, fact = power
                if (
                    needs := self._integers.certainty.holds(fact.poly, facts, search=False)
                ) is not None:
                    whole = self._integers.number(item, bits, facts, signed=False)
                    poly = self._atoms.mod(whole.poly, divisor.poly)
                    return joined(poly, whole, fact, Term(ZERO, needs))
        return None

    def _below_mask(self, value: SSAValue, terms: Sequence[Term], bits: int) -> Term | None:
        """`x & m` lies in [0, m] when m is not negative."""
        poly, facts = self._integers.variable(value), self._facts_at(value)
        for term in terms:
            if not self._atoms.varies(term.poly) and poly.single_atom is not None:
                mask = self._integers.read(term, bits, facts, signed=True)
                needs = mask.needs | self._atoms.needing(mask.poly)
                self._atoms[poly.single_atom].facts += [
                    Term(poly, needs),
                    Term(mask.poly - poly, needs),
                ]
        return Term(poly)
