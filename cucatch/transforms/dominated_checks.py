"""The pass that lets one check speak for those that it dominates."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.dialects.checks import Checked
from cucatch.dialects.traits import Effect, effect_of
from cucatch.transforms import versioning
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.spans import Span, first_pointer, guard_before, span_of

_MOST_BLOCKS = 96
# Copying more ops than this for each check that goes costs more than it saves.
_OPS_A_CHECK = 24
_REASON = "a guard at an access that dominates it covers it"

_Candidate = tuple[Checked, Span]


class _Group(NamedTuple):
    first: Operation
    blocks: list[Block]  # those after the first op's own
    spans: list[Span]
    covered: list[cucatch.AccessOp]


class RemoveDominatedChecks(CucatchPass):
    """Removes checks in later blocks that a check from the same base address dominates.

    A failed check skips only its own access, so they cannot just be dropped. The dominating
    check becomes a guard over all of their bytes, and picks the blocks without them or a copy.
    """

    name = "cucatch-remove-dominated-checks"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        for function, _ in state.twins(module):
            groups = _groups(function)
            if groups and versioning.is_small_enough(function):
                versioning.version(function, [_cut_out(group) for group in groups])


def _cut_out(group: _Group) -> versioning.Region:
    guard = guard_before(group.first, group.spans)
    blocks = [editing.split_before(group.first), *group.blocks]
    return versioning.Region(editing.block_of(guard), blocks, guard, group.covered, _REASON)


def _groups(function: ptx.FuncOp) -> list[_Group]:
    candidates: dict[Block, list[_Candidate]] = {}
    homes: dict[SSAValue, set[Block]] = {}
    for check in checks.hot_checks(function.body.blocks):
        if (span := span_of(check)) is not None:
            candidates.setdefault(editing.block_of(check.op), []).append((check, span))
            homes.setdefault(span.base, set()).add(editing.block_of(check.op))
    if all(len(blocks) == 1 for blocks in homes.values()):
        return []
    cfg, groups, claimed = Cfg(function.body), [], set[Block]()
    for block in cfg.order:
        shared = (c for c, span in candidates.get(block, ()) if len(homes[span.base]) > 1)
        start = None if block in claimed else next(shared, None)
        group = start and _group(cfg, first_pointer(start.op), candidates, claimed)
        if group:
            groups.append(group)
            claimed.update(group.blocks)
    return groups


def _group(
    cfg: Cfg, first: Operation, candidates: dict[Block, list[_Candidate]], claimed: set[Block]
) -> _Group | None:
    head = editing.block_of(first)
    ops = editing.ops_of(head)
    tail = set(ops[ops.index(first) :])
    if any(effect_of(op) is Effect.CONVERGENT for op in tail):
        return None
    following = _entered_only_from(cfg, head, claimed)
    members: list[tuple[Span, list[Checked]]] = []
    for block in (head, *following):
        for check, span in candidates.get(block, ()):
            inputs = (span.base, span.metadata)
            if any(v.owner in tail or editing.block_of(v) in following for v in inputs):
                continue
            joined = next((found for whole, found in members if whole.widen(span)), None)
            if joined is not None:
                joined.append(check)
            elif check.op in tail:
                members.append((replace(span), [check]))
    members = [(span, found) for span, found in members if found[-1].op not in tail]
    covered = [check.op for _, found in members for check in found]
    needed = {editing.block_of(op) for op in covered}
    for block in reversed(following):
        if block in needed:
            needed.update(cfg.predecessors[block])
    blocks = [block for block in following if block in needed]
    size = len(tail) + sum(len(editing.ops_of(block)) for block in blocks)
    if size > _OPS_A_CHECK * len(covered):
        return None
    return _Group(first, blocks, [span for span, _ in members], covered)


def _entered_only_from(cfg: Cfg, head: Block, claimed: set[Block]) -> dict[Block, None]:
    """Blocks of the same loop trip that a thread can take by itself, each after its sources."""
    found: dict[Block, None] = {}
    pending = list(cfg.successors[head])
    while pending and len(found) < _MOST_BLOCKS:
        block = pending.pop(0)
        if block is head or block in found or block in claimed:
            continue
        is_enclosed = all(source is head or source in found for source in cfg.predecessors[block])
        if is_enclosed and all(effect_of(op) < Effect.CONVERGENT for op in editing.ops_of(block)):
            found[block] = None
            pending += cfg.successors[block]
    return found
