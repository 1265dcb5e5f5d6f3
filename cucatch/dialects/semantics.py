"""Binds what the instruction tables say of a template to one op's operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from xdsl.ir import Operation

from cucatch import gaps
from cucatch.dialects import instructions, memory_instructions
from cucatch.dialects.internals import operand_at, operands_of
from cucatch.dialects.memory_instructions import Touch
from cucatch.dialects.templates import CACHED_TEMPLATES, Template, integer, operand_index, picker
from cucatch.dialects.tensor_copies import TILE, tensor_copy, with_base
from cucatch.dialects.traits import Access, Arithmetic, Condition, Effect, Input, bits_of

_Unbound = tuple[str, Callable[[Any], Any], tuple[int, ...], bool, int, str]
_new_tuple = tuple.__new__  # twice as quick as a named tuple's own constructor

formula = lru_cache(CACHED_TEMPLATES)(instructions.formula)
touches = lru_cache(CACHED_TEMPLATES)(memory_instructions.touches)


def arithmetic(op: Operation) -> Arithmetic | None:
    text: Any = op.properties["text"]
    found = _unbound(text.data)
    if found is None:
        return None
    kind, pick, literals, signed, source_bits, detail = found
    return _new_tuple(
        Arithmetic, (kind, pick(literals + operands_of(op)), signed, source_bits, detail)
    )


@lru_cache(CACHED_TEMPLATES)
def _unbound(text: Template) -> _Unbound | None:
    """A formula whose inputs can be picked from its literals followed by an op's operands."""
    found = formula(text)
    if found is None or text.guard is not None:
        return None
    literals = tuple(item for is_operand, item in found.inputs if not is_operand)
    pick = picker(
        len(literals) + item if is_operand else literals.index(item)
        for is_operand, item in found.inputs
    )
    return found.kind, pick, literals, found.signed, found.source_bits, found.detail


@lru_cache(CACHED_TEMPLATES)
def effect(text: Template) -> Effect:
    if instructions.is_volatile(text.text):
        return Effect.WRITES
    return instructions.opcode(text.opcode).effect


def accesses(text: Template, op: Operation, used_bytes: int) -> Sequence[Access]:
    return (not used_bytes and _plain_accesses(text)) or _bound_accesses(text, op, used_bytes)


@lru_cache(CACHED_TEMPLATES)
def _plain_accesses(text: Template) -> tuple[Access, ...]:
    """Nothing, unless the text alone says all about them."""
    found = touches(text)
    if text.guard is not None or any(
        t.used_bytes or t.byte_mask or t.ignored or t.length or t.matrix or t.sized_by_map
        for t in found
    ):
        return ()
    return tuple(_access(t, t.bracket.base, None) for t in found if isinstance(t.bracket.base, int))


def _access(touch: Touch, operand: int, mask: Condition | None) -> Access:
    what = (touch.space, touch.action, touch.size, touch.align, touch.bracket.offset, mask)
    return Access(
        operand,
        *what,
        lanes=touch.lanes,
        barrier=touch.barrier,
        unchecked=touch.unchecked,
        sized_by_map=touch.sized_by_map,
    )


def _bound_accesses(text: Template, op: Operation, used_bytes: int) -> list[Access]:
    mask = None if text.guard is None else Condition(operand_at(op, text.guard), text.negated)
    found = []
    for touch in touches(text):
        if isinstance(touch.bracket.base, str):  # a texture or surface, by name
            continue
        access = _access(touch, touch.bracket.base, mask)
        if used := used_bytes & touch.used_bytes or used_bytes or touch.used_bytes:
            first = (used & -used).bit_length() - 1
            access = access._replace(skipped=first, size=min(used.bit_length(), touch.size))
        if touch.byte_mask or touch.ignored:
            access = _narrowed(access, touch, op)
        found.append(_sized(access, touch, op) if touch.length or touch.matrix else access)
    if (copy := tensor_copy(text)) is None:
        return found
    if with_base(text, op) is None:
        return [access._replace(unchecked=gaps.UNKNOWN_TENSOR_COPY) for access in found]
    return [Access(text.counts[0], "global", copy.action, 0, mask=mask, sized_by_map=TILE), *found]


def _narrowed(access: Access, touch: Touch, op: Operation) -> Access:
    inputs: list[Input] = []
    for field in touch.ignored or [touch.byte_mask]:
        index = operand_index(field)
        value = integer(field) if index is None else op.operands[index]
        if value is None:
            return access._replace(unchecked=gaps.ODD_SIZE)
        inputs.append(value)
    if touch.ignored:
        return access._replace(ignored=tuple(inputs))
    return access._replace(byte_mask=inputs[0])


def _sized(access: Access, touch: Touch, op: Operation) -> Access:
    """Apply the part of the size that another operand gives."""
    field, fixed, scale = touch.length, 0, 1
    if touch.matrix is not None:
        lines, length, bits, field = touch.matrix
        if (lines - 1) * bits % 8:
            return access._replace(unchecked=gaps.SUB_BYTE_MATRIX)
        fixed, scale = length * bits // 8, (lines - 1) * bits // 8
    if (number := integer(field)) is not None:
        return access._replace(size=fixed + number * scale)
    index = operand_index(field.removeprefix("!"))
    if index is None:
        return access._replace(unchecked=gaps.ODD_SIZE)
    value = op.operands[index]
    if bits_of(value) == 1:  # cp.async's ignore-src: all of the bytes, or none
        ignored = Condition(value, field.startswith("!"))
        return access._replace(unless=ignored)
    return access._replace(size=fixed, length=value, scale=scale, limit=touch.size)
