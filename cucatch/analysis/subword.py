"""Finds byte and short atomics that are built on the word around them.

That word may stick out of the buffer, and is allowed to, for this pattern only: an atomic whose
address is rounded down from a position inside the word, and the loads that go with it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from cucatch.analysis.calls import CallGraph, ops_in
from cucatch.analysis.pointers import FunctionPointers, passed_value
from cucatch.dialects import ptx
from cucatch.dialects.traits import (
    Access,
    Arithmetic,
    Effect,
    Input,
    accesses_of,
    arithmetic_of,
    bits_of,
    constant_of,
    effect_of,
    signed_value,
    without_copies,
)

_WORDS = (2, 4, 8)
_MOST_STEPS = 64
_UNCHANGED = ("copy", "convert", "to_generic", "from_generic")
_FULL_MASK = 1 << 24  # a mask with a gap below this picks a slot of a table, and does not round

_Helpers = Mapping[str, FunctionPointers]  # the functions that lead to an atomic, by name


class _Address(NamedTuple):
    """What an address is added up from, along any path, for a word of some size."""

    terms: frozenset[tuple[SSAValue, int]]  # each with the bytes that one step of it is worth
    masked: bool  # a position in bytes lost its low bits
    stepped: bool  # an index was rounded, or a part of a word was added

    @property
    def rounded(self) -> bool:
        return self.masked or self.stepped

    @property
    def is_returned(self) -> bool:
        return any(scale == 1 and isinstance(v.owner, ptx.CallOp) for v, scale in self.terms)


def whole_word_accesses(functions: Sequence[FunctionPointers], graph: CallGraph) -> set[Operation]:
    users: dict[int, set[str]] = {}  # the functions with atomics of each size
    for function in functions:
        for _, accesses in function.accesses:
            for access in accesses:
                if access.action == "atomic" and access.size in _WORDS:
                    users.setdefault(access.size, set()).add(function.signature.name)
    named = {function.signature.name: function for function in functions}
    found: set[Operation] = set()
    for size, names in users.items():
        helpers = {name: named[name] for name in graph.leading_to(names)}
        found.update(_whole_words(functions, size, helpers))
    return found


def _whole_words(
    functions: Sequence[FunctionPointers], size: int, helpers: _Helpers
) -> Iterator[Operation]:
    """Without inlining, as under -G, one function works a word out and a helper updates it."""
    given = [(f, address) for f in functions for address in _given_to(helpers, f, size)]
    atomics = [(f, op, address) for f in functions for op, address in _accesses(f, "atomic", size)]
    updated = [*given, *((function, address) for function, _, address in atomics)]
    from_afar = [a for f, a in updated if not f.signature.kernel or a.is_returned]
    words = {address.terms for _, address in updated if address.rounded}
    if from_afar and (
        any(address.rounded for _, address in given)
        or any(_hands_on_a_word(function, size) for function in functions)
    ):
        words.update(address.terms for address in from_afar)
        # An atomic load has a helper of its own.
        loads = (
            op for f in functions if not f.signature.kernel for op, _ in _sites(f, "read", size)
        )
        yield from (op for op in loads if effect_of(op) is Effect.ORDERS)
    yield from (op for _, op, address in atomics if address.terms in words)
    for function in dict.fromkeys(f for f, address in updated if address.terms in words):
        for op, address in _accesses(function, "read", size):
            if address.rounded or address.terms in words:
                yield op


def _accesses(
    function: FunctionPointers, action: str, size: int
) -> Iterator[tuple[Operation, _Address]]:
    for op, access in _sites(function, action, size):
        yield op, _address(function, op.operands[access.operand], size, access.offset)


def _sites(function: FunctionPointers, action: str, size: int) -> list[tuple[Operation, Access]]:
    return [
        (op, access)
        for op, accesses in function.accesses
        for access in accesses
        if access.action == action and access.size == size
    ]


def _given_to(helpers: _Helpers, function: FunctionPointers, size: int) -> Iterator[_Address]:
    for call in function.calls:
        if helper := helpers.get(call.call.data.callee):
            pointers = (passed_value(call, field) for field in helper.fields)
            yield from (_address(function, value, size) for value in pointers if value is not None)


def _hands_on_a_word(function: FunctionPointers, size: int) -> bool:
    """Whether a masked address is stored, returned or passed, and so cannot be followed."""
    for op in ops_in(function.function):
        if isinstance(op, ptx.BranchOp) or (op.results and arithmetic_of(op.results[0])):
            continue
        addresses = {access.operand for access in accesses_of(op)}
        values = (value for index, value in enumerate(op.operands) if index not in addresses)
        if any(bits_of(v) == 64 and _address(function, v, size).masked for v in values):
            return True
    return False


def _address(function: FunctionPointers, start: SSAValue, size: int, offset: int = 0) -> _Address:
    terms: set[tuple[SSAValue, int]] = set()
    seen: set[tuple[Input, int]] = set()
    pending: list[tuple[Input, int]] = [(offset, 1), (start, 1)]
    masked = stepped = False
    while pending and len(seen) < _MOST_STEPS:
        value, scale = part = pending.pop()
        if part in seen:
            continue
        seen.add(part)
        if isinstance(value, int):
            stepped |= value * scale % size != 0
        elif isinstance(value, BlockArgument) and abs(scale) < size:
            pending += [(item, scale) for item in function.cfg.inputs(value)]
        elif (op := arithmetic_of(value)) is None:
            terms.add((value, scale))
        elif (parts := _parts(op)) is not None:
            pending += [(item, scale * factor) for item, factor in parts]
        else:
            terms.add((value, scale))
            if unit := _unit_rounded(op, bits_of(value), scale, size):
                masked |= unit == 1
                stepped |= unit > 1
    return _Address(frozenset(terms), masked, stepped)


def _parts(op: Arithmetic) -> list[tuple[Input, int]] | None:
    """The inputs that an op adds up or chooses from, each with its factor."""
    inputs = op.inputs
    if op.kind in (*_UNCHANGED, "neg"):
        return [(inputs[0], -1 if op.kind == "neg" else 1)]
    if op.kind in ("add", "sub", "select"):
        return [(inputs[0], 1), (inputs[1], -1 if op.kind == "sub" else 1)]
    factor = _factor(op)
    return None if factor is None else [(inputs[0], factor), *((item, 1) for item in inputs[2:])]


def _factor(op: Arithmetic) -> int | None:
    number = constant_of(op.inputs[1]) if op.kind in ("mul", "mad", "shl") else None
    if number is None:
        return None
    return 1 << min(number % (1 << 32), 64) if op.kind == "shl" else signed_value(number, 32)


def _unit_rounded(op: Arithmetic, bits: int, scale: int, size: int) -> int:
    """The bytes in one step of the position that this term rounds to a word, or else 0."""
    if op.kind == "xor" and (low := arithmetic_of(without_copies(op.inputs[1]))) is not None:
        return _unit_rounded(low, bits, -scale, size) if low.kind == "and" else 0
    number = constant_of(op.inputs[-1]) if op.inputs else None
    if number is None:
        return 0
    step, number = abs(scale), signed_value(number, bits)
    if op.kind in ("shr", "div"):
        divisor = number if op.kind == "div" else 1 << number % 64
        return size // divisor if step == size and 1 < divisor <= size else 0
    if op.kind == "and" and not 0 <= number < _FULL_MASK:
        dropped = ~number % _FULL_MASK & ~_known_zeros(op.inputs[0])
    elif op.kind == "or" or (scale < 0 and op.kind == "and"):
        dropped = number
    elif scale < 0 and op.kind in ("rem", "extract"):
        dropped = number - 1 if op.kind == "rem" else (1 << number % 64) - 1
    else:
        return 0
    return step if 0 < dropped * step < size else 0


def _known_zeros(value: Input) -> int:
    """The low bits that scaling has cleared, which a mask has no need to keep."""
    op = arithmetic_of(without_copies(value))
    factor = _factor(op) if op is not None and op.kind != "mad" else None
    return (factor & -factor) - 1 if factor else 0
