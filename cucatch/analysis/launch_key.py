"""What two launches must share for their fixed accesses to fall alike inside their buffers.

Buffers move between launches, so a 64-bit argument is followed as an unknown. Each value is then a
sum of unknowns, plus a part that is the same in both launches. An address less its buffer's start
has no unknown left. Wherever else one would matter, that sum goes into the key.

The key has each unknown's lowest byte, so every value's lowest byte is the same in both launches.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.analysis.fixed_accesses import FixedAccesses, extents_of
from cucatch.analysis.roots import field_of, loaded_bits
from cucatch.dialects import cucatch, editing, ptx
from cucatch.dialects.traits import (
    Arithmetic,
    Input,
    arithmetic_of,
    bits_of,
    constant_of,
    signed_value,
    without_copies,
)
from cucatch.manifest import KeyTerm, Pointer

_LOW_BYTE = 0xFF


class _Mixed(NamedTuple):
    """An unknown that is one of several sums, or is made of their bits."""

    number: int
    arguments: frozenset[int]  # it is settled once these are
    is_address: bool  # wherever it is not the same in both launches


_Unknown = int | _Mixed  # an argument is named by its offset among the packed parameters
_Sum = frozenset[tuple[_Unknown, int]]
_NONE: _Sum = frozenset()


class LaunchKey(NamedTuple):
    sums: tuple[tuple[KeyTerm, ...], ...]
    buffers: tuple[int, ...]  # the pointers that must have the same room round them


def launch_key(
    signature: ptx.Signature, cfg: Cfg, pointers: Sequence[Pointer], fixed: FixedAccesses
) -> LaunchKey:
    follower = _Follower(signature, cfg, pointers)
    for block in cfg.order:
        results = (value for op in editing.ops_of(block) for value in op.results)
        for value in filter(fixed.values.__contains__, (*block.args, *results)):
            follower.follow(value)
        if isinstance(branch := block.last_op, ptx.BranchOp) and branch.selector is not None:
            follower.settle(follower.of(branch.selector))  # a jump table's may be an argument
    follower.close_loops()
    for check in fixed.checks:
        follower.settle(_plus(follower.of(check.address), follower.of(check.metadata), -1))
        follower.settle(*map(follower.of, extents_of(check)))
    whole = {terms[0].offset for terms in follower.terms if len(terms) == 1 and terms[0].size == 8}
    needed = follower.terms - {(KeyTerm(offset, 1),) for offset in whole}
    return LaunchKey(tuple(sorted(needed)), tuple(sorted(follower.buffers)))


class _Follower:
    def __init__(self, signature: ptx.Signature, cfg: Cfg, pointers: Sequence[Pointer]) -> None:
        self._signature, self._offsets, self._cfg = signature, signature.offsets, cfg
        self._passed = [(index, p.offset) for index, p in enumerate(pointers) if p.passed]
        self._pointers = {p.offset for p in pointers if p.passed and p.certain}
        self._sums: dict[Input, _Sum] = {}
        self._mixes: dict[Hashable, _Mixed] = {}
        self._carried: list[BlockArgument] = []
        self.terms: set[tuple[KeyTerm, ...]] = set()
        self.buffers: set[int] = set()

    def of(self, value: Input) -> _Sum:
        return self._sums.get(value, _NONE)

    def settle(self, *sums: _Sum) -> _Sum:
        """Make the key say what these are."""
        for total in filter(None, sums):
            mixed = [unknown for unknown, _ in total if isinstance(unknown, _Mixed)]
            self.terms |= {(KeyTerm(offset, 8),) for m in mixed for offset in m.arguments}
            terms = sorted(KeyTerm(at, 8, factor) for at, factor in total if isinstance(at, int))
            if terms:
                self.terms.add(tuple(terms) if terms[1:] else (KeyTerm(terms[0].offset, 8),))
        return _NONE

    def follow(self, value: SSAValue) -> None:
        owner = value.owner
        if isinstance(value, BlockArgument):
            inputs = [item for item in self._cfg.inputs(value) if item in self._sums]
            if len(inputs) < len(self._cfg.incoming[value.block]):
                self._carried.append(value)
                inputs = inputs[:1]
            total = self._one_of(value.block, list(map(self.of, inputs)))
        elif (op := arithmetic_of(value)) is not None:
            total = self._computed(value, op)
        else:
            assert isinstance(owner, Operation)
            total = self._made(value, owner)
        self._sums[value] = total

    def close_loops(self) -> None:
        """A loop was taken to keep the unknowns that it started with."""
        for value in self._carried:
            self.settle(*(_plus(self.of(i), self.of(value), -1) for i in self._cfg.inputs(value)))

    def _unknown(self, offset: int) -> _Sum:
        self.terms.add((KeyTerm(offset, 1),))
        return frozenset([(offset, 1)])

    def _made(self, value: SSAValue, op: Operation) -> _Sum:
        if isinstance(op, cucatch.ParamMetadataOp):
            index, offset = self._passed[op.info.data.index]
            self.buffers.add(index)
            return self._unknown(offset)
        if isinstance(op, ptx.ParamOp) and (field := field_of(value, self._signature)):
            offset, size = self._offsets[field.parameter] + field.offset, loaded_bits(op) // 8
            if size == 8:
                return self._unknown(offset)
            self.terms |= {(KeyTerm(offset + at, min(size, 8)),) for at in range(0, size, 8)}
            return _NONE
        inputs = list(map(self.of, op.operands))
        if isinstance(op, cucatch.SelectMetadataOp):
            return self._one_of(op.condition, inputs[:2])
        if isinstance(op, cucatch.NarrowMetadataOp):
            self.settle(*inputs[1:])
            return inputs[0]
        return self.settle(*inputs)

    def _computed(self, value: SSAValue, op: Arithmetic) -> _Sum:
        inputs = list(map(self.of, op.inputs))
        if not any(inputs):
            return _NONE
        is_widened = 0 < op.source_bits < bits_of(value)
        match op.kind:
            case "copy" | "convert" if not is_widened and bits_of(value) >= 8:
                return inputs[0]
            case "to_generic" | "from_generic" if op.detail == "global":
                return inputs[0]
            case "add" | "sub":
                return _plus(inputs[0], inputs[1], 1 if op.kind == "add" else -1)
            case "neg" | "not":
                return _plus(_NONE, inputs[0], -1)
            case "mad":
                self.settle(*inputs[:2])
                return inputs[2]
            case "select":
                return self._one_of(op.inputs[2], inputs[:2])
            case "and" | "or" | "xor":
                return self._bitwise(value, op, inputs)
            case "compare":
                return self._compared(op, inputs)
        return self.settle(*inputs)

    def _compared(self, op: Arithmetic, inputs: list[_Sum]) -> _Sum:
        left, right = inputs
        if op.detail in ("eq", "ne"):
            tested, other = map(without_copies, op.inputs)
            is_argument = isinstance(tested, SSAValue) and isinstance(tested.owner, ptx.ParamOp)
            is_null_test = is_argument and other == 0 and self._take_as_address(left)
            return _NONE if is_null_test else self.settle(_plus(left, right, -1))
        # Addresses are far from both ends of their type, so their difference gives their order.
        if op.source_bits == 64 and left and right and any(map(self._take_as_address, inputs)):
            return self.settle(_plus(left, right, -1))
        return self.settle(left, right)

    def _is_address(self, total: _Sum) -> bool:
        if [factor for _, factor in total] != [1]:
            return False
        [(unknown, _)] = total
        return unknown.is_address if isinstance(unknown, _Mixed) else unknown in self._pointers

    def _take_as_address(self, total: _Sum) -> bool:
        """If it is an offset from a pointer, the key will say whether that is in a buffer."""
        if is_address := self._is_address(total):
            [(unknown, _)] = total
            self.buffers |= {index for index, at in self._passed if at in _arguments(unknown)}
        return is_address

    def _mixed(self, identity: Hashable, sums: Iterable[_Sum], *, is_address: bool) -> _Sum:
        arguments = frozenset[int]().union(*(_arguments(u) for total in sums for u, _ in total))
        unknown = self._mixes.setdefault(identity, _Mixed(len(self._mixes), arguments, is_address))
        return frozenset([(unknown, 1)])

    def _one_of(self, choice: Hashable, sums: list[_Sum]) -> _Sum:
        """A pointer and its metadata get the same unknown, as the same choice picks both."""
        if len(set(sums)) < 2:
            return sums[0] if sums else _NONE
        is_address = all(map(self._is_address, filter(None, sums)))
        return self._mixed((choice, *sums), sums, is_address=is_address)

    def _bitwise(self, value: SSAValue, op: Arithmetic, inputs: list[_Sum]) -> _Sum:
        """Tests of alignment, and rounding, touch only the lowest byte."""
        if (mask := constant_of(op.inputs[1])) is not None:
            if op.kind == "and" and 0 <= mask <= _LOW_BYTE:
                return _NONE
            if 0 <= signed_value(~mask if op.kind == "and" else mask, bits_of(value)) <= _LOW_BYTE:
                return inputs[0]
        return self._mixed(value, inputs, is_address=False)


def _plus(first: _Sum, second: _Sum, sign: int) -> _Sum:
    factors = dict(first)
    for unknown, factor in second:
        factors[unknown] = signed_value(factors.get(unknown, 0) + sign * factor, 64)
    return frozenset(term for term in factors.items() if term[1])


def _arguments(unknown: _Unknown) -> frozenset[int]:
    return unknown.arguments if isinstance(unknown, _Mixed) else frozenset([unknown])
