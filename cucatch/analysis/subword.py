"""Finds byte and short atomics that are built from a load and a CAS of the word around them.

That word may stick out of the buffer, and is allowed to, for this pattern only.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from cucatch.analysis.calls import ops_in
from cucatch.analysis.escapes import Usage, usage_of
from cucatch.analysis.pointers import FunctionPointers
from cucatch.dialects.traits import (
    Effect,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    effect_of,
    signed_value,
)

_WORD = 4


def whole_word_accesses(functions: Sequence[FunctionPointers]) -> set[Operation]:
    words = [
        (op, _word_of(op.operands[access.operand]), access.action, function.signature.kernel)
        for function in functions
        for op, accesses in function.accesses
        for access in accesses
        if access.size == _WORD
    ]
    atomics = [(word, in_kernel) for _, word, action, in_kernel in words if action == "atomic"]
    rounded = {word for word, _ in atomics if word is not None}
    # Without inlining, as under -G, the word is worked out in one function and used in another.
    passed_on = any(not in_kernel for _, in_kernel in atomics) and any(
        map(_passes_a_word, functions)
    )
    return {
        op
        for op, word, _, in_kernel in words
        if word in rounded
        or (passed_on and (word is not None or (not in_kernel and effect_of(op) is Effect.ORDERS)))
    }


def _passes_a_word(function: FunctionPointers) -> bool:
    values = (value for op in ops_in(function.function) for value in op.results)
    words = (value for value in values if bits_of(value) == 64 and _word_of(value) is value)
    return any(usage_of([word]) is Usage.ESCAPES for word in words)


def _word_of(address: Input) -> SSAValue | None:
    """The value that rounds a byte's address down to its word, if the address is one."""
    while (op := arithmetic_of(address)) and op.kind in ("copy", "from_generic", "to_generic"):
        address = op.inputs[0]
    if op is None or isinstance(address, int):
        return None
    if op.kind == "sub":
        low = arithmetic_of(op.inputs[1])
        while low is not None and low.kind in ("copy", "convert"):
            low = arithmetic_of(low.inputs[0])
        is_remainder = low is not None and (
            low.kind,
            constant_of(low.inputs[-1]) if low.inputs else 0,
        ) in (("and", _WORD - 1), ("rem", _WORD))
        return address if is_remainder else None
    mask = constant_of(op.inputs[1]) if op.kind == "and" else None
    return address if mask is not None and signed_value(mask, bits_of(address)) == -_WORD else None
