"""Finds the accesses that are made for a part of an aligned block, and so may stick out.

Those are the ones whose address the program rounded down to the access's own alignment, and the
atomics and loads of a word whose bits are shifted into place.

- `p & ~15`, `p / 16 * 16`, `words[i / 4]` and `bits[i >> 5]` may stick out, also after a call, a
  loop or a trip through memory. One caller that rounds is enough for all of a function's callers.
- `vectors[i / 4]` may not if all of it is used, nor may a single float.
- Nor may `(float4 *)(a + 4 * i)`, an index from a pointer that was rounded up, or a pointer whose
  rounding the PTX does not show.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cucatch.analysis.calls import CallGraph, ops_in
from cucatch.analysis.cfg import Cfg
from cucatch.analysis.pointers import FunctionPointers, passed_value
from cucatch.analysis.remainders import less_remainder
from cucatch.analysis.roots import Field, field_of
from cucatch.analysis.rounding import (
    UNCHANGED,
    Rounding,
    Roundings,
    Way,
    is_returned_by,
    producer,
    unconverted,
)
from cucatch.analysis.whole_use import is_of_a_split_vector, means_every_byte
from cucatch.dialects import editing, ptx
from cucatch.dialects.memory_instructions import BULK_ALIGN
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import Access, Input, accesses_of, arithmetic_of, bits_of, constant_of

_WORDS = (2, 4, 8)
_BIT = -3  # the smallest unit that a position is counted in
_LARGEST_STEP = 7
_LARGEST_VECTOR = 32
_ROUNDED = (Way.DOWN, Way.UP)
_FLOAT = re.compile(r"\.b?f(\d+)(x2)?")
_VECTOR = re.compile(r"\.v[248]\.")
_ATOMIC_LOAD = re.compile(r"ld\..*(relaxed|acquire)")
_MERGES = re.compile(r"\.(and|or|xor|add)\.")
_KEEP_POINTER = (*UNCHANGED, "add", "sub", "and", "or", "xor", "shl", "shr", "mul", "div")
_MOST_CALLS = 8


class AlignedBlock(NamedTuple):
    """What an access is a part of."""

    size: int = 0  # the bytes that its address was rounded to, unless those are just its own
    unrounded: SSAValue | None = None  # for a sub-word atomic: the address that it is meant for


class WholeWords:
    def __init__(self, functions: Mapping[str, FunctionPointers], graph: CallGraph) -> None:
        self._functions = functions
        sites = ((op, a) for f in functions.values() for op, found in f.accesses for a in found)
        atomics = [(op, a) for op, a in sites if a.action == "atomic" and _may_be_nudged(op, a)]
        self._roundings = Roundings(functions, graph, nudges=bool(atomics))
        # Only beside such an atomic is `p - 1` taken for a rounding, in the loads that go with it.
        self._nudges = any(self._is_nudged(op, access) for op, access in atomics)
        self.blocks = {
            (op, access.operand): block
            for function in functions.values()
            for op, accesses in function.accesses
            for access in accesses
            if (block := self._block(function.cfg, op, access))
        }
        self.aims = self._aims()
        # A lookup of a pointer that a callee rounded could find the object below.
        self.arguments_rounded: dict[SSAValue, SSAValue] = {
            result: argument
            for function in functions.values()
            for call in function.calls
            for result in call.results
            if (argument := self._argument_rounded(result, _MOST_CALLS)) is not None
        }

    def _aims(self) -> dict[tuple[Operation, Field], AlignedBlock]:
        """The words that calls pass on to an atomic, which cannot see the byte that is meant."""
        found: dict[tuple[Operation, Field], AlignedBlock] = {}
        for function in self._functions.values():
            for call, callee, field, word in self._passed_by(function):
                for size in _WORDS if self._roundings.of(word) else ():
                    unrounded = self._unrounded(function.cfg, word, size)
                    if unrounded and size in self._atomic_sizes(callee, field, _MOST_CALLS):
                        found[call, field] = AlignedBlock(size, unrounded)
        return found

    def _passed_by(
        self, function: FunctionPointers
    ) -> Iterator[tuple[ptx.CallOp, FunctionPointers, Field, SSAValue]]:
        for call in function.calls:
            if callee := self._functions.get(call.call.data.callee):
                for field in callee.fields:
                    if (value := passed_value(call, field)) is not None:
                        yield call, callee, field, value

    def _atomic_sizes(self, function: FunctionPointers, field: Field, calls: int) -> Iterator[int]:
        """Of the atomics whose address is just this parameter, also in further callees."""
        received = function.definitions[field]
        for op, accesses in function.accesses:
            for access in accesses:
                if _is_atomic(op, access) and unconverted(op.operands[access.operand]) in received:
                    yield access.size
        for _, callee, inner, value in self._passed_by(function) if calls else ():
            if unconverted(value) in received:
                yield from self._atomic_sizes(callee, inner, calls - 1)

    def _block(self, cfg: Cfg, op: Operation, access: Access) -> AlignedBlock | None:
        address = editing.operand_at(op, access.operand)
        found = self._roundings.of(address)
        if not _is_aligned_block(access):
            return None
        rounded = [r for r in found if _rounds(r, op, access)]
        if rounded and _is_element_index(rounded, op) and means_every_byte(cfg, op, access):
            return None
        if steps := [r.step for r in rounded]:
            if access.is_bulk:
                return AlignedBlock(1 << min(max(steps), _LARGEST_STEP))
            if _is_atomic(op, access):
                return AlignedBlock(unrounded=self._unrounded(cfg, address, access.size))
        if (size := _split_block(cfg, op, found, access)) or steps:
            return AlignedBlock(size)
        is_nudged = self._nudges and _may_be_nudged(op, access) and self._is_nudged(op, access)
        return AlignedBlock() if is_nudged or _is_shifted_into_place(op, access) else None

    def _is_nudged(self, op: Operation, access: Access) -> bool:
        found = self._roundings.of(op.operands[access.operand])
        return any(r.way is Way.NUDGED and 1 << r.unit < access.size for r in found)

    def _unrounded(self, cfg: Cfg, word: SSAValue, size: int) -> SSAValue | None:
        """The pointer that a word's address is the rounding of, with nothing added."""
        op, found = producer(word), self._roundings.of(word)
        if op is None or not any(r.way in _ROUNDED and 1 << r.step == size for r in found):
            return None
        source: Input = 0
        if op.kind in ("and", "xor"):
            source = op.inputs[0]
        elif op.kind in ("shl", "mul"):
            inner = producer(op.inputs[0])
            source = inner.inputs[0] if inner and inner.kind in ("shr", "div") else 0
        elif (less := less_remainder(cfg, word)) is not None and not less.stride:
            source = less.unrounded
        return source if isinstance(source, SSAValue) and bits_of(source) >= 32 else None

    def _argument_rounded(self, result: SSAValue, calls: int) -> SSAValue | None:
        """The argument that a call's result is the rounding of."""
        call = result.owner
        is_rounded = any(r.way is Way.DOWN and r.unit >= 0 for r in self._roundings.of(result))
        if not (is_rounded and calls and isinstance(call, ptx.CallOp) and len(call.results) == 1):
            return None
        callee = self._functions[call.call.data.callee]
        returned = [op.operands for op in ops_in(callee.function) if is_returned_by(op)]
        value: Input | None = returned[0][0] if list(map(len, returned)) == [1] else None
        while isinstance(value, SSAValue):
            if (field := field_of(value, callee.signature)) is not None:
                return passed_value(call, field)
            if (op := arithmetic_of(value)) is None:
                value = self._argument_rounded(value, calls - 1)
            else:
                value = op.inputs[0] if op.kind in _KEEP_POINTER else None
        return None


def whole_word_accesses(functions: Mapping[str, FunctionPointers], graph: CallGraph) -> WholeWords:
    return WholeWords(functions, graph)


def _opcode(op: Operation) -> str:
    return ptx.template_of(op).opcode if isinstance(op, ptx.InstructionOp) else ""


def _is_aligned_block(access: Access) -> bool:
    """One that says itself which bytes it means is held to them."""
    if access.unchecked or access.ignored or access.byte_mask is not None:
        return False
    return access.align >= BULK_ALIGN or not access.is_bulk


def _rounds(rounding: Rounding, op: Operation, access: Access) -> bool:
    way, unit, step, _ = rounding
    aligned = access.align.bit_length() - 1
    if way not in _ROUNDED or not aligned or not _BIT <= unit < aligned <= step:
        return False
    # A floating-point number is used whole, so `floats[i / 2]` picks no half of one.
    number = _FLOAT.search(_opcode(op))
    return number is None or unit == 0 or 1 << unit - _BIT >= int(number[1])


def _is_element_index(rounded: Collection[Rounding], op: Operation) -> bool:
    """Whether what was rounded is no address, and no bit's place in a word."""
    is_vector = _VECTOR.search(_opcode(op)) is not None
    return all(r.unit > 0 or (r.unit < 0 and is_vector) for r in rounded)


def _split_block(cfg: Cfg, op: Operation, found: Collection[Rounding], access: Access) -> int:
    """A compiler may split a block's load into words at constant offsets, or keep only some.

    Of a store it keeps all.
    """
    if access.action == "atomic" or access.length is not None or access.is_bulk or access.align < 4:
        return 0
    address = op.operands[access.operand]
    for rounding in sorted(found, key=lambda rounding: -rounding.block_step):
        size = 1 << rounding.block_step
        if (
            rounding.way is not Way.DOWN
            or not access.align < size <= _LARGEST_VECTOR
            or (access.action != "read" and _stored_at(address) != set(range(size)))
        ):
            continue
        if not rounding.unit:
            if rounding._replace(on_step=False) not in found:
                return size
            less = less_remainder(cfg, address)
            if less is not None and less.stride % size == 0:
                return size
        if 0 <= access.offset < size and is_of_a_split_vector(op, access):
            return size
    return 0


def _stored_at(address: SSAValue) -> set[int]:
    """The offsets of the bytes that are written through an address."""
    return {
        access.offset + byte
        for user in editing.users_of(address)
        for access in accesses_of(user)
        if access.action == "write" and user.operands[access.operand] is address
        for byte in range(access.size)
    }


def _is_atomic(op: Operation, access: Access) -> bool:
    is_ordered = access.action == "atomic" or _ATOMIC_LOAD.match(_opcode(op)) is not None
    return is_ordered and access.size in _WORDS and not access.offset


def _may_be_nudged(op: Operation, access: Access) -> bool:
    number = _FLOAT.search(_opcode(op))
    is_whole = number is not None and not number[2]
    return access.size in (2, 4) and access.action != "write" and not is_whole


def _is_shifted_into_place(op: Operation, access: Access) -> bool:
    """A compiler that knows `i < 32` drops the rounding from `bits[i / 32]`, but not the shift."""
    if access.size not in _WORDS or not isinstance(op, ptx.InstructionOp):
        return False
    text = ptx.template_of(op)
    if access.action == "atomic" and _MERGES.search(text.opcode):
        index = operand_index(text.fields[text.brackets[0].field + 1])
        return index is not None and _is_shifted_left(op.operands[index])
    if access.action != "read" or len(op.results) != 1:
        return False
    picks = list(_picks_bits(op.results[0]))
    return bool(picks) and all(picks)


def _is_shifted_left(value: Input) -> bool:
    while (op := arithmetic_of(value)) is not None and op.kind in ("copy", "convert", "not"):
        value = op.inputs[0]
    if op is None:  # `~(1 << i)` becomes a rotation
        owner = None if isinstance(value, int) else value.owner
        return isinstance(owner, Operation) and _opcode(owner).startswith("shf.l.wrap")
    return op.kind == "shl" and constant_of(op.inputs[1]) is None


def _picks_bits(word: SSAValue) -> Iterator[bool]:
    """For each use of a word, whether it is `word >> i` or `word & 1 << i`."""
    for user in editing.users_of(word):
        op = arithmetic_of(user.results[0]) if user.results else None
        if op is not None and op.kind in ("shr", "extract"):
            yield op.inputs[0] is word and constant_of(op.inputs[1]) is None
        else:
            yield op is not None and op.kind == "and" and any(map(_is_shifted_left, op.inputs))
