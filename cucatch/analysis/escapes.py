"""Follows a pointer forward, to see whether it is used as anything but an address."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from xdsl.ir import SSAValue, Use

from cucatch.analysis.roots import rounds_down
from cucatch.analysis.top_byte import changes_top_bits
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    accesses_of,
    arithmetic_of,
    bits_of,
    constant_of,
    signed_value,
    without_copies,
)

# These read through a pointer while they run and do not keep it.
_BORROWERS = ("vprintf", "__assertfail")
_CARRY = frozenset(("copy", "add", "or", "xor", "convert", "to_generic", "from_generic", "map"))


class Usage(IntEnum):
    ADDRESS = 0  # only to access memory
    OBSERVED = 1  # also compared, subtracted or converted: its value matters
    ESCAPES = 2  # stored, passed on, or changed so that it cannot be followed


def usage_of(values: Iterable[SSAValue]) -> Usage:
    """The most demanding use of these values and of the pointers made from them."""
    pending = list(values)
    seen, worst = set(pending), Usage.ADDRESS
    while pending:
        for use in editing.uses_of(pending.pop()):
            usage, derived = _follow(use)
            if usage is Usage.ESCAPES:
                return usage
            worst = max(worst, usage)
            if derived is not None and derived not in seen:
                seen.add(derived)
                pending.append(derived)
    return worst


def escapes_below(values: Iterable[SSAValue]) -> bool:
    """Whether a pointer to a constant number of bytes before these is stored or returned."""
    pending = [(value, 0) for value in values]
    seen: set[SSAValue] = set()
    while pending:
        value, offset = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        for use in value.uses:
            usage, derived = _follow(use)
            # A callee is given the bounds with the pointer.
            if offset < 0 and usage is Usage.ESCAPES and not isinstance(use.operation, ptx.CallOp):
                return True
            if derived is not None and (step := _step(derived)) is not None:
                pending.append((derived, offset + step))
    return False


def _step(pointer: SSAValue) -> int | None:
    """How far a pointer is from the one that it was made from, if that is a constant."""
    op = arithmetic_of(pointer)
    if op is None or op.kind in ("copy", "select", "convert", "to_generic", "from_generic"):
        return 0
    number = constant_of(op.inputs[1]) if op.kind in ("add", "sub") else None
    if number is None:
        return None
    return signed_value(number if op.kind == "add" else -number, bits_of(pointer))


def passed_to(branch: ptx.BranchOp, index: int) -> SSAValue | None:
    """The block argument that a branch's operand becomes, unless it is the selector."""
    index -= branch.selector is not None
    for target in branch.successors:
        if 0 <= index < len(target.args):
            return target.args[index]
        index -= len(target.args)
    return None


def _follow(use: Use) -> tuple[Usage, SSAValue | None]:
    user, index = editing.user_and_index(use)
    if isinstance(user, ptx.BranchOp):
        argument = passed_to(user, index)
        return Usage.OBSERVED if argument is None else Usage.ADDRESS, argument
    if isinstance(user, ptx.CallOp):
        return Usage.OBSERVED if user.call.data.callee in _BORROWERS else Usage.ESCAPES, None
    result = next(iter(user.results), None)
    if result is not None and (op := arithmetic_of(result)) is not None:
        return through_arithmetic(op, editing.operand_at(user, index), result)
    is_address = any(access.operand == index for access in accesses_of(user))
    return Usage.ADDRESS if is_address else Usage.ESCAPES, None


def through_arithmetic(
    op: Arithmetic, pointer: SSAValue, result: SSAValue
) -> tuple[Usage, SSAValue | None]:
    """How an op uses a pointer, and its result if that is a pointer to the same object."""
    if op.kind == "compare":
        return Usage.OBSERVED, None
    if bits_of(result) == 64 and changes_top_bits(op):
        return Usage.ESCAPES, None
    if op.kind == "and":
        mask = constant_of(op.inputs[1])
        if mask is not None and 0 <= mask < 1 << 16:  # an alignment test: no tag reaches it
            return Usage.ADDRESS, None
        if mask is None or (bits_of(result) == 64 and not rounds_down(mask, 64)):
            return Usage.ESCAPES, None
        return Usage.ADDRESS, result
    if op.kind in ("sub", "neg", "not"):
        matters = pointer is op.inputs[-1] or _may_be_top_bits(op.inputs[-1])
        return Usage.OBSERVED if matters else Usage.ADDRESS, result
    if op.kind == "or" and _may_be_top_bits(op.inputs[pointer is op.inputs[0]]):
        return Usage.ESCAPES, None
    if op.kind == "xor" and bits_of(result) == 64 and constant_of(op.inputs[1]) is None:
        return Usage.ESCAPES, None  # as in an xor-linked list
    if op.kind == "mad":
        return (Usage.ESCAPES, None) if pointer in op.inputs[:2] else (Usage.ADDRESS, result)
    if op.kind == "select" or op.kind in _CARRY:
        return Usage.OBSERVED if op.kind == "xor" else Usage.ADDRESS, result
    return Usage.ESCAPES, None


def _may_be_top_bits(value: Input) -> bool:
    """Nothing is known of 64 bits that were loaded, passed in or merged."""
    value = without_copies(value)
    return isinstance(value, SSAValue) and bits_of(value) == 64 and arithmetic_of(value) is None
