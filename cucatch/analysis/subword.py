"""Finds byte and short atomics that are built on the word around them.

That word may stick out of the buffer, and is allowed to, for this pattern only: an atomic whose
address is rounded down from a position inside the word, and the loads that go with it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from cucatch.analysis.calls import CallGraph, ops_in
from cucatch.analysis.pointers import FunctionPointers, passed_value
from cucatch.analysis.roots import Field, Root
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
_FLOAT = re.compile(r"\.b?f\d")

_Functions = Mapping[str, FunctionPointers]
_Terms = frozenset[tuple[SSAValue, int]]  # each with the bytes that one step of it is worth
_Site = tuple[FunctionPointers, Operation, Access]


class _Address(NamedTuple):
    """What an address is added up from, along any path, for a word of some size."""

    terms: _Terms
    roots: tuple[Root, ...]
    masked: bool  # a position in bytes lost its low bits
    stepped: bool  # an index was rounded, or a part of a word was added

    @property
    def is_returned(self) -> bool:
        return any(scale == 1 and isinstance(v.owner, ptx.CallOp) for v, scale in self.terms)


class _Family(NamedTuple):
    """Atomics that may be used in the same way."""

    size: int
    # Integer updates serve for bytes and shorts. Elsewhere, `pairs[i / 2]` means the whole pair.
    by_index: bool
    loads: bool

    def rounds(self, address: _Address) -> bool:
        return address.masked or (self.by_index and address.stepped)


def whole_word_accesses(functions: _Functions, graph: CallGraph) -> set[Operation]:
    families: dict[_Family, list[_Site]] = {}
    for function in functions.values():
        for op, accesses in function.accesses:
            for access in accesses:
                if family := _family_of(op, access):
                    families.setdefault(family, []).append((function, op, access))
    found: set[Operation] = set()
    for family, sites in families.items():
        callers = graph.leading_to(function.signature.name for function, _, _ in sites)
        found.update(_whole_words(functions, family, sites, {n: functions[n] for n in callers}))
    return found


def _family_of(op: Operation, access: Access) -> _Family | None:
    if access.size not in _WORDS:
        return None
    if access.action == "atomic":
        is_float = isinstance(op, ptx.InstructionOp) and _FLOAT.search(ptx.template_of(op).opcode)
        return _Family(access.size, by_index=access.size < 8 and not is_float, loads=False)
    if access.action == "read" and effect_of(op) is Effect.ORDERS:
        return _Family(access.size, by_index=False, loads=True)
    return None


def _whole_words(
    functions: _Functions, family: _Family, sites: list[_Site], helpers: _Functions
) -> Iterator[Operation]:
    """Without inlining, as under -G, one function works a word out and a helper updates it."""
    size = family.size
    given = [(f, a) for f in helpers.values() for _, _, a in _given_to(helpers, f, size)]
    atomics = [(f, op, _accessed(f, op, access)) for f, op, access in sites]
    used = [*given, *((function, address) for function, _, address in atomics)]
    from_afar = [a for f, a in used if not f.signature.kernel or a.is_returned]
    words = {address.terms for _, address in used if family.rounds(address)}
    if from_afar and (
        any(family.rounds(address) for _, address in given)
        or any(_hands_on_a_word(function, size) for function in functions.values())
    ):
        words.update(address.terms for address in from_afar)
    yield from (op for _, op, address in atomics if address.terms in words)
    if not family.loads:
        yield from _first_loads(functions, family, [(f, a) for f, a in used if a.terms in words])


def _first_loads(
    functions: _Functions, family: _Family, updated: list[tuple[FunctionPointers, _Address]]
) -> Iterator[Operation]:
    """The plain loads of words that are updated, also where a callee does the loading."""
    words = {address.terms for _, address in updated}
    roots = {(function, root) for function, address in updated for root in address.roots}
    pending = dict.fromkeys(function for function, _ in updated)
    while pending:
        function, _ = pending.popitem()
        for op, accesses in function.accesses:
            for access in accesses:
                if access.action == "read" and access.size == family.size:
                    address = _accessed(function, op, access)
                    is_same_buffer = any((function, root) in roots for root in address.roots)
                    if address.terms in words or (is_same_buffer and family.rounds(address)):
                        yield op
        for callee, field, address in _given_to(functions, function, family.size):
            received = {frozenset([(value, 1)]) for value in callee.definitions[field]}
            if address.terms in words and not received <= words:
                words |= received
                pending[callee] = None


def _accessed(function: FunctionPointers, op: Operation, access: Access) -> _Address:
    return _address(function, op.operands[access.operand], access.size, access.offset)


def _given_to(
    callees: _Functions, function: FunctionPointers, size: int
) -> Iterator[tuple[FunctionPointers, Field, _Address]]:
    for call in function.calls:
        if callee := callees.get(call.call.data.callee):
            for field in callee.fields:
                if (value := passed_value(call, field)) is not None:
                    yield callee, field, _address(function, value, size)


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
    return _Address(frozenset(terms), function.roots.candidates(start).added, masked, stepped)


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
    if op.kind == "and" and not 0 <= number < size:
        kept, zeros = number | size - 1, _known_zeros(op.inputs[0])
        dropped = ~number & size - 1 & ~zeros
        is_one_run = kept & kept + 1 == 0
        # A compiler writes `words[i / 2]` as `2 * i & ~3`, which still rounds an index.
        return step * (zeros + 1) if is_one_run and 0 < dropped * step < size else 0
    if op.kind == "or" or (scale < 0 and op.kind == "and"):
        dropped = number
    elif scale < 0 and op.kind in ("rem", "extract"):
        dropped = number - 1 if op.kind == "rem" else (1 << number % 64) - 1
    else:
        return 0
    return step if 0 < dropped * step < size else 0


def _known_zeros(value: Input, depth: int = 5) -> int:
    """The low bits that scaling has cleared, which a mask has no need to keep."""
    if isinstance(value, int):
        return _low_zeros(value)
    op = arithmetic_of(value) if depth else None
    parts = _parts(op) if op is not None else None
    multiples = ((_known_zeros(item, depth - 1) + 1) * factor for item, factor in parts or ())
    return min(map(_low_zeros, multiples), default=0)


def _low_zeros(number: int) -> int:
    return ~number & number - 1 & max(_WORDS) - 1
