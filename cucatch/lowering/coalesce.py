"""Finds the values that can share a register, so that leaving SSA form needs few moves.

ptxas does not see through such moves well: they change how it unrolls loops, and one move of
an accumulator makes it serialise every wgmma.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from cucatch.dialects import editing, ptx

# A value that lives through more blocks than this keeps its move, so that time stays linear.
_MOST_BLOCKS = 512
# The moments of one op, in order. Tied results and those of snippets are written early.
_TIE_READ, _EARLY_WRITE, _READ, _WRITE, _MOMENTS = range(5)
_END = 1 << 60

Lifetime = dict[Block, list[tuple[int, int]]]


class Coalescer:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self._time: dict[Operation, int] = {}
        self._tied: dict[Operation, int] = {}  # where their earlier values start
        self._sources: dict[Block, list[Block]] = {block: [] for block in blocks}
        self._leader: dict[SSAValue, SSAValue] = {}
        self._lifetimes: dict[SSAValue, Lifetime | None] = {}
        ties: list[tuple[SSAValue, SSAValue]] = []
        passed: list[tuple[SSAValue, SSAValue]] = []
        for block in blocks:
            ops = editing.ops_of(block)
            self._time.update(zip(ops, itertools.count(_MOMENTS, _MOMENTS)))
            for op in ops:
                # Operands beyond those that the text reads are the results' earlier values.
                text: Any = op.properties.get("text")
                if text is not None and len(editing.operands_of(op)) > (
                    count := text.data.counts[0]
                ):
                    self._tied[op] = count
                    ties += zip(op.results, editing.operands_of(op)[count:], strict=True)
            if type(branch := block.last_op) is ptx.BranchOp:
                for target, values in branch.edges():
                    self._sources[target].append(block)
                    if values:
                        passed += zip(editing.arguments_of(target), values, strict=True)
        for first, second in (*ties, *passed):
            if not ptx.is_undefined(second):
                self._merge(self._leader_of(first), self._leader_of(second))

    def leaders(self) -> dict[SSAValue, SSAValue]:
        """For each value that takes another's register, that other."""
        return {value: self._leader_of(value) for value in self._leader}

    def _leader_of(self, value: SSAValue) -> SSAValue:
        while value in self._leader:
            value = self._leader[value]
        return value

    def _merge(self, first: SSAValue, second: SSAValue) -> None:
        if first is second:
            return
        large, small = self._lifetime(first), self._lifetime(second)
        if large is None or small is None:
            return
        if len(large) < len(small):
            first, second, large, small = second, first, small, large
        for block, spans in small.items():
            for start, end in large.get(block, ()):
                for begin, last in spans:
                    if start <= last and begin <= end:
                        return
        for block, spans in small.items():
            large.setdefault(block, []).extend(spans)
        self._leader[second] = first
        del self._lifetimes[second]

    def _lifetime(self, value: SSAValue) -> Lifetime | None:
        if value not in self._lifetimes:
            self._lifetimes[value] = self._measure(value)
        return self._lifetimes[value]

    def _measure(self, value: SSAValue) -> Lifetime | None:
        home, born = editing.block_of(value), 0
        if (op := getattr(value, "op", None)) is not None:
            is_snippet = "text" in op.properties and ptx.template_of(op).opcode.startswith("{")
            early = is_snippet or op in self._tied
            born = self._time[op] + (_EARLY_WRITE if early else _WRITE)
        ends, pending = {home: born}, []
        for use in editing.uses_of(value):
            user, index = editing.user_and_index(use)
            block = user.parent
            assert block is not None
            moment = _TIE_READ if index >= self._tied.get(user, _END) else _READ
            moment += self._time[user]
            if block not in ends:
                pending += self._sources[block]
                ends[block] = moment
            elif moment > ends[block]:
                ends[block] = moment
        while pending:
            block = pending.pop()
            if block not in ends:
                pending += self._sources[block]
                if len(ends) > _MOST_BLOCKS:
                    return None
            ends[block] = _END
        return {block: [(born if block is home else 0, end)] for block, end in ends.items()}
