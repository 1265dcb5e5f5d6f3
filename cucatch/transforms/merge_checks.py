"""The pass that gives a run of straight-line accesses one guard."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from cucatch.dialects import checks, cucatch, editing, state
from cucatch.dialects.checks import Checked
from cucatch.dialects.traits import (
    Effect,
    effect_of,
)
from cucatch.transforms import versioning
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.spans import Span, first_pointer, guard_before, span_of

# All of a run's addresses are live at its guard, so a longer run would cost registers.
_MOST_SPANS = 8
_MOST_MOVED = 24


class MergeChecks(CucatchPass):
    """Checks only the lowest and highest address of neighbouring accesses from one base.

    The tests of a run of accesses make one guard before the first, which picks the run without
    checks or a copy with them. So repeated checks go, and no branch stands between loads.
    A run ends at a barrier or warp-wide instruction, and where an address needs a checked load.
    """

    name = "cucatch-merge-checks"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        for function, _ in state.twins(module):
            hot = checks.hot_check_ops(editing.blocks_of(function.body))
            if hot[1:] and versioning.is_small_enough(function):
                counts = Counter(map(editing.block_of, hot))
                runs = [run for block, n in counts.items() if n > 1 for run in _runs(block)]
                guards = [run.cut_out() for run in reversed(runs)][::-1]
                regions = [run.region(guard) for run, guard in zip(runs, guards, strict=True)]
                versioning.version(function, regions)


@dataclass
class _Run:
    first: Operation
    last: Operation
    spans: list[Span] = field(default_factory=list)
    covered: list[cucatch.AccessOp] = field(default_factory=list)
    # The ops met since the first check, and whether each could go before the guard.
    movable: dict[Operation, bool] = field(default_factory=dict)
    moved: set[Operation] = field(default_factory=set)
    memory_unchanged: bool = True

    def meet(self, op: Operation, effect: Effect) -> None:
        self.memory_unchanged &= effect <= Effect.READS
        is_check = isinstance(op, cucatch.AccessOp) and not isinstance(op, cucatch.PointerOp)
        self.movable[op] = not is_check and (effect is Effect.NONE or self.memory_unchanged)

    def take(self, check: Checked, new: Span) -> bool:
        needed = self._needed_for(new)
        if needed is None:
            return False
        if not any(span.widen(new) for span in self.spans):
            if len(self.spans) == _MOST_SPANS:
                return False
            self.spans.append(new)
        self.moved |= needed
        self.covered.append(check.op)
        self.last = check.user
        return True

    def _needed_for(self, span: Span) -> set[Operation] | None:
        """The ops that must go before the guard for it to know this span."""
        needed, pending = set[Operation](), [span.base, span.metadata]
        while pending:
            value = pending.pop()
            if isinstance(value, OpResult) and value.op in self.movable:
                if not self.movable[value.op] or len(needed) > _MOST_MOVED:
                    return None
                if value.op not in needed and value.op not in self.moved:
                    needed.add(value.op)
                    pending += editing.operands_of(value.op)
        return needed

    def cut_out(self) -> SSAValue:
        """Give the run a block of its own, and return the guard that is computed before it."""
        for op in self.movable:
            if op in self.moved:
                editing.insert_before(self.first, editing.detach(op))
        guard = guard_before(self.first, self.spans)
        assert self.last.next_op is not None
        editing.split_before(self.last.next_op)
        editing.split_before(self.first)
        return guard

    def region(self, guard: SSAValue) -> versioning.Region:
        reason = "one guard covers it and its neighbours"
        body = editing.block_of(self.first)
        return versioning.Region(editing.block_of(guard), [body], guard, self.covered, reason)


def _runs(block: Block) -> list[_Run]:
    runs: list[_Run] = []
    current: _Run | None = None
    for op in editing.ops_of(block):
        effect = effect_of(op)
        if effect is Effect.CONVERGENT:
            current = None
        if isinstance(op, cucatch.AccessOp) and checks.is_hot_check(op):
            check = checks.checked_by(op)
            span = span_of(check)
            if span is not None and not (current and current.take(check, span)):
                # An instruction's checks stay with it, so a run cannot start between them.
                if current and current.last is check.user:
                    current.meet(op, effect)
                    continue
                current = _Run(first_pointer(op), check.user)
                current.take(check, span)
                runs.append(current)
        if current is not None:
            current.meet(op, effect)
    return [run for run in runs if len(run.covered) > 1]
