"""The comparisons that a predicate stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from xdsl.ir import Block, SSAValue

from cucatch.analysis.ranges.constants import NEGATED
from cucatch.analysis.ranges.idioms import below_power, ored
from cucatch.dialects import ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Condition,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    without_copies,
)

_MOST_COMPARISONS = 12
_MOST_FLAGS = 16
_SIGN_TESTS = (("ge", 0), ("gt", -1))


class Comparison(NamedTuple):
    relation: str  # "lt", "le", "eq" or "ne"
    left: Input
    right: Input
    bits: int
    signed: bool


def stated_by(compare: Arithmetic, *, negated: bool) -> Comparison:
    """One instruction's comparison or its opposite, with the smaller side on the left."""
    relation, (left, right) = NEGATED[compare.detail] if negated else compare.detail, compare.inputs
    if relation in ("gt", "ge"):
        relation, left, right = "l" + relation[1], right, left
    return Comparison(relation, left, right, compare.source_bits, compare.signed)


def comparisons(
    condition: Condition, truth_of: Callable[[Input], bool | None] = lambda _: None
) -> Iterator[Comparison]:
    """Comparisons that are all true when the condition is. `truth_of` may know a side of a xor."""
    pending: list[tuple[Input, bool]] = [(condition.value, condition.negated)]
    for _ in range(4 * _MOST_COMPARISONS):
        if not pending:
            return
        value, negated = pending.pop()
        if isinstance(value, int) and bool(value) == negated:
            yield Comparison("lt", 0, 0, 32, True)  # a mask that is never set
        if (op := arithmetic_of(value)) is None:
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
            if flags := _flags(
                left, relation, right, signed=op.signed and op.source_bits == _MOST_FLAGS
            ):
                for (source, inverted), is_set in flags:
                    if bits_of(source) == 1:
                        pending.append((source, is_set == inverted))
                    else:
                        low, high = (source, 0) if is_set else (0, source)
                        yield Comparison("lt" if is_set else "le", low, high, bits_of(source), True)
            elif relation == "ne" and right == 0 and (implied := nonzero_when(left)):
                pending += implied
            elif (relation, right) == ("eq", 0) and (below := below_power(left, op.source_bits)):
                for part in ored(below[0]):
                    yield Comparison("lt", part, below[1], op.source_bits, False)
            elif op.signed and (relation, right) in _SIGN_TESTS:
                yield from (Comparison("le", 0, x, op.source_bits, True) for x in ored(left))
            else:
                yield stated_by(op, negated=negated)


def _flags(
    value: Input, relation: str, number: Input, *, signed: bool
) -> list[tuple[Condition, bool]]:
    """LLVM packs a vector of predicates into bits, and tests those: each source, and its bit."""
    if isinstance(value, SSAValue) and bits_of(value) == _MOST_FLAGS and relation in ("lt", "ge"):
        sign = signed and number == 0 and _source(value, _MOST_FLAGS - 1)
        return [(sign, relation == "lt")] if sign else []
    op = arithmetic_of(without_copies(value)) if relation in ("eq", "ne") else None
    mask = constant_of(op.inputs[1]) if op and op.kind == "and" else None
    if mask is None or not 0 < mask < 1 << _MOST_FLAGS or not isinstance(number, int):
        return []
    if relation == "ne":
        if mask & mask - 1 or number not in (0, mask):
            return []
        number ^= mask
    sources = {bit: _source(value, bit) for bit in range(_MOST_FLAGS) if mask >> bit & 1}
    return [(source, bool(number >> bit & 1)) for bit, source in sources.items() if source]


def _source(value: Input, bit: int, depth: int = 0) -> Condition | Literal[False] | None:
    """The predicate that a bit is, or the number whose sign it is. False if it is always clear."""
    if (number := constant_of(value)) is not None:
        return None if number >> bit & 1 else False
    if (op := arithmetic_of(without_copies(value))) is None or depth > _MOST_FLAGS:
        return None
    first, *others = op.inputs or (0,)
    amount = constant_of(others[0]) if others else None
    match op.kind:
        case "convert" if bit < op.source_bits:
            return _source(first, bit, depth + 1)
        case "and" if amount is not None:
            return _source(first, bit, depth + 1) if amount >> bit & 1 else False
        case "shl" if amount is not None and amount >= 0:
            return bit >= amount and _source(first, bit - amount, depth + 1)
        case "shr" if not op.signed and isinstance(first, SSAValue) and (amount or 0) > 0:
            place, top = bit + (amount or 0), bits_of(first) - 1
            found = place <= top and _source(first, place, depth + 1)
            return Condition(first) if found is None and place == top else found
        case "or":
            a, b = (_source(item, bit, depth + 1) for item in op.inputs)
            return a if b is False else b if a is False else None
        case "select" if isinstance(test := others[1], SSAValue):
            one, other = constant_of(first), amount
            if one is None or other is None or (one & other) >> bit & 1:
                return None
            return bool((one | other) >> bit & 1) and Condition(test, bool(other >> bit & 1))
    return None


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
