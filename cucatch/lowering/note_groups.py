"""Decides where a thread reports the failures that its final checks have noted.

A note is lost if the thread never gets there. So a group of checks has one way in and one way out,
and between them no loop, and nothing that can stop the kernel or wait for ever.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from xdsl.ir import Block, Operation

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import checks, cucatch, editing, ptx
from cucatch.dialects.checks import Checked
from cucatch.dialects.templates import integer, operand_index
from cucatch.dialects.traits import Effect, bits_of, constant_of, effect_of
from cucatch.lowering.exactness import Finals
from cucatch.lowering.judged_bytes import constant_width
from cucatch.lowering.snippet import ALL_LANES
from cucatch.manifest import Status

MOST_SLOTS = 32  # each has a bit in one register
_MOST_SIDE_BLOCKS = 64
# In a hot loop, a branch at each of so few checks takes fewer instructions than notes do.
_MOST_BRANCHING = 4
_STOPPING = frozenset(("trap", "brkpt", "alloca", "tex", "tld4", "suld", "sust", "sured"))
_MASKED = frozenset(("shfl", "vote", "match", "redux"))
_WHOLE_WARP = frozenset(("mma", "wmma", "ldmatrix", "stmatrix", "movmatrix"))


class _Risk(IntEnum):
    """How an op could keep a note from being reported."""

    NONE = 0
    WARP = 1  # it waits for the whole warp
    BLOCK = 2  # or for the whole block
    SIGNAL = 3  # any thread may see that it has happened, and then stop the kernel
    WAIT = 4  # it may never end
    STOP = 5  # or it may itself stop the kernel


@dataclass(eq=False)
class Group:
    """Its notes are reported before `end`. Checks that are in no group report at once."""

    start: Operation
    end: Operation
    finals: list[Checked] = field(default_factory=list)
    slots: int = 0


class _Step(NamedTuple):
    op: Operation
    risk: _Risk
    finals: list[Checked]


def slots_for(final: Checked) -> int:
    """One for where the access went, and one for its width and argument, if either can vary."""
    return 1 + (constant_width(final) is None or checks.is_chosen_argument(final.metadata))


def note_groups(cfg: Cfg, finals: Finals) -> list[Group]:
    return _Planner(cfg, finals).run() if finals else []


class _Planner:
    def __init__(self, cfg: Cfg, finals: Finals) -> None:
        self._cfg = cfg
        self._steps = {block: _steps(block, finals) for block in cfg.order}
        self._may_stop = any(s.risk is _Risk.STOP for steps in self._steps.values() for s in steps)
        self._groups: list[Group] = []
        self._open: Group | None = None
        # Who is known to have come this far with the thread, and so cannot keep it waiting.
        self._gathered = _Risk.NONE
        self._done: set[Block] = set()

    def run(self) -> list[Group]:
        for first in self._cfg.order:
            block: Block | None = None if first in self._done else first
            self._gathered = _Risk.BLOCK if first is self._cfg.entry else _Risk.NONE
            while block is not None:
                self._through(block)
                block = self._onwards(block)
        return self._groups

    def _through(self, block: Block) -> None:
        self._done.add(block)
        steps = self._steps[block]
        last_meetings = _last_meetings(steps) if self._may_stop else set()
        for op, risk, finals in steps:
            if op in last_meetings or not self._can_cross(risk):
                self._close(op)
            elif finals:
                self._add(op, finals)
            if risk >= _Risk.WAIT:
                self._gathered = _Risk.NONE
            elif risk <= _Risk.BLOCK:
                self._gathered = max(self._gathered, risk)

    def _can_cross(self, risk: _Risk) -> bool:
        return not self._may_stop if risk is _Risk.SIGNAL else risk <= self._gathered

    def _onwards(self, head: Block) -> Block | None:
        """The block where all ways from this one meet, if notes can be carried there."""
        branch, found = editing.terminator(head), self._region(head)
        if found is not None:
            sides, join = found
            finals = [final for side in sides for s in self._steps[side] for final in s.finals]
            if self._are_worth_carrying(finals, sides, join):
                self._done.update(sides)
                if finals:
                    self._add(branch, finals)
                return join
        self._close(branch)
        return None

    def _region(self, head: Block) -> tuple[dict[Block, None], Block] | None:
        cfg, block = self._cfg, head
        sides: dict[Block, None] = {}
        ahead: list[int] = []
        while len(sides) <= _MOST_SIDE_BLOCKS:
            targets = [cfg.number[target] for target in cfg.successors[block]]
            if not targets or min(targets) <= cfg.number[block]:
                return None
            for target in set(targets).difference(ahead):
                heapq.heappush(ahead, target)
            block = cfg.order[heapq.heappop(ahead)]
            if any(
                source is not head and source not in sides for source in cfg.predecessors[block]
            ):
                return None
            risks = [step.risk for step in self._steps[block]]
            if not ahead:
                return sides, block
            if _Risk.BLOCK in risks or not all(map(self._can_cross, risks)):
                return None
            if self._may_stop and any(risks):
                return None
            sides[block] = None
        return None

    def _are_worth_carrying(
        self, finals: list[Checked], sides: dict[Block, None], join: Block
    ) -> bool:
        if sum(map(slots_for, finals)) > MOST_SLOTS:
            return False
        roots = (final.metadata for final in finals if editing.block_of(final.metadata) in sides)
        if not all(map(checks.is_chosen_argument, roots)):
            return False  # the report needs those bounds
        if finals and self._open is None and isinstance(editing.ops_of(join)[0], ptx.ReturnOp):
            return False  # the threads that have no work can leave at once
        return join not in self._cfg.loop_of or not any(map(_is_cold, finals))

    def _add(self, op: Operation, finals: list[Checked]) -> None:
        slots = sum(map(slots_for, finals))
        if self._open is not None and self._open.slots + slots > MOST_SLOTS:
            self._close(op)
        group = self._open = self._open or Group(op, op)
        group.finals += finals
        group.slots += slots

    def _close(self, end: Operation) -> None:
        group, self._open = self._open, None
        if group is None:
            return
        group.end = end
        is_hot = end.parent in self._cfg.loop_of and not all(map(_is_cold, group.finals))
        if len(group.finals) > (_MOST_BRANCHING if is_hot else 0):
            self._groups.append(group)


def _is_cold(final: Checked) -> bool:
    return checks.info_of(final.op).cold


def _last_meetings(steps: list[_Step]) -> set[Operation]:
    """The waits after which another thread could stop the kernel without waiting for this one."""
    found, widest_ahead = set(), _Risk.NONE
    for op, risk, _ in reversed(steps):
        if risk is _Risk.STOP:
            widest_ahead = _Risk.NONE
        elif widest_ahead < risk <= _Risk.BLOCK:
            found.add(op)
            widest_ahead = risk
    return found


def _steps(block: Block, finals: Finals) -> list[_Step]:
    """The ops that have final checks or a risk."""
    steps = []
    for op in editing.ops_of(block):
        if type(op) is not ptx.ArithOp and not isinstance(op, cucatch.CucatchOp):
            risk, own = _risk(op, finals), finals.get(op, [])
            if risk or own:
                steps.append(_Step(op, risk, own))
    return steps


def _risk(op: Operation, finals: Finals) -> _Risk:
    if isinstance(op, ptx.BranchOp):  # a jump table may be overrun
        return _Risk.STOP if op.selector and bits_of(op.selector) > 1 else _Risk.NONE
    if isinstance(op, ptx.CallOp):
        return _Risk.STOP
    if not isinstance(op, ptx.InstructionOp):
        return _Risk.NONE
    if type(op) is ptx.MemoryOp and _may_fault(op, finals):
        return _Risk.STOP
    text, effect = ptx.template_of(op), effect_of(op)
    risk = _risk_by_name(text.opcode, effect)
    if risk not in (_Risk.WARP, _Risk.BLOCK):
        return risk
    return risk if text.guard is None and _names_everyone(op, text.opcode) else _Risk.WAIT


def _may_fault(op: Operation, finals: Finals) -> bool:
    """A check that is not final lets through what no table knows."""
    for value in editing.operands_of(op):
        if isinstance(pointer := value.owner, cucatch.AccessOp):
            if type(pointer) is not cucatch.PointerOp:
                if op not in finals:
                    return True
            elif checks.info_of(pointer).status is Status.UNCHECKED:
                return True
    return False


@lru_cache(maxsize=1024)
def _risk_by_name(opcode: str, effect: Effect) -> _Risk:
    name, *modifiers = opcode.split(".")
    if name in _STOPPING or name == "mbarrier" or "bulk" in modifiers:
        return _Risk.STOP
    if effect < Effect.CONVERGENT or name == "activemask":
        return _Risk.SIGNAL if effect is Effect.ORDERS else _Risk.NONE
    if name in _WHOLE_WARP or (name in _MASKED and "sync" in modifiers) or "warp" in modifiers:
        return _Risk.WARP
    # Threads may meet at a barrier that is not aligned while they run quite different code.
    is_aligned = name == "bar" or (name == "barrier" and "aligned" in modifiers)
    is_barrier = is_aligned and not {"cluster", "arrive"}.intersection(modifiers)
    if is_barrier:
        return _Risk.BLOCK
    return _Risk.WAIT if name in ("bar", "barrier") or name in _MASKED else _Risk.STOP


def _names_everyone(op: Operation, opcode: str) -> bool:
    """Whether it has the full mask of lanes, or is barrier 0 without a count of threads."""
    fields, name = ptx.template_of(op).fields, opcode.partition(".")[0]
    if name in _WHOLE_WARP:
        return True
    if name in _MASKED or ".warp" in opcode:
        mask = _constant(op, fields[-1])
        return mask is not None and mask & ALL_LANES == ALL_LANES
    inputs = fields[1:-1] if ".red" in opcode else fields
    return len(inputs) == 1 and _constant(op, inputs[0]) == 0


def _constant(op: Operation, field: str) -> int | None:
    index = operand_index(field)
    return integer(field) if index is None else constant_of(op.operands[index])
