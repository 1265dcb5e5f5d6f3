"""Versions regions: a guard picks the region without its checks, or a copy that has them all.

A guard never reports, so it may be as cautious as it likes: reports come from the copy, with
their exact line, thread and address.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from cucatch.analysis.calls import ops_in
from cucatch.analysis.cfg import graph_of
from cucatch.analysis.ssa import ReachingDefinitions, Variable
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.manifest import Status

# Copying and mending are linear, but ptxas is not: larger functions keep their plain checks.
#: A function with over {} ops gets no guards, as ptxas's time grows faster than the code.
MOST_VERSIONED_OPS = 20_000
#: A function with over {} loops gets no guards.
MOST_VERSIONED_LOOPS = 32  # few of so many can be hot


class Region(NamedTuple):
    """Blocks that are entered only at the first, and only from `before`, which just jumps."""

    before: Block
    blocks: Sequence[Block]  # definitions before their uses
    guard: SSAValue
    covered: Sequence[cucatch.AccessOp]
    reason: str


def is_small_enough(function: ptx.FuncOp) -> bool:
    if len(ops_in(function)) > MOST_VERSIONED_OPS:
        return False
    blocks = editing.blocks_of(function.body)
    if len(blocks) <= MOST_VERSIONED_LOOPS:
        return True
    # Loops that are an earlier guard's copies do not count against a function.
    has_guards = any(state.GUARD in editing.terminator(block).attributes for block in blocks)
    return has_guards or len(graph_of(function.body).loops) <= MOST_VERSIONED_LOOPS


def version(function: ptx.FuncOp, regions: Sequence[Region]) -> None:
    """The regions must not overlap."""
    copies: dict[SSAValue, SSAValue] = {}
    home: dict[Block | None, int] = {}  # the region that each block or copy belongs to
    for number, region in enumerate(regions):
        values: dict[SSAValue, SSAValue] = {}
        copied = editing.copy_blocks(region.blocks, values)
        copies |= values
        home |= dict.fromkeys([*copied, *copied.values()], number)
        function.body.add_block(copied.values())
        for op in editing.ops_among(copied.values(), cucatch.ACCESS_OPS):
            checks.amend(op, cold=True)
        jump = editing.terminator(region.before)
        assert isinstance(jump, ptx.BranchOp)
        [(first, passed)] = jump.edges()
        editing.set_edges(jump, [(first, passed), (copied[first], passed)], region.guard)
        jump.attributes[state.GUARD] = UnitAttr()
        for op in region.covered:
            checks.discharge(op, Status.GUARDED, region.reason)
    _mend(function, copies, home)


def _mend(
    function: ptx.FuncOp, copies: dict[SSAValue, SSAValue], home: dict[Block | None, int]
) -> None:
    """Uses after a region get the value of whichever version ran."""
    escaping: dict[SSAValue, list[Operation]] = {}
    for value in copies:
        block = editing.block_of(value)
        if editing.other_blocks_using(value, block):
            region = home[block]
            if outside := [u for u in editing.users_of(value) if home.get(u.parent) != region]:
                escaping[value] = list(dict.fromkeys(outside))
    if not escaping:
        return
    graph = graph_of(function.body)
    counts = {block: len(block.args) for block in graph.order}
    reaching = ReachingDefinitions(
        graph, editing.add_argument, lambda kind: _undefined(graph.entry, kind)
    )
    replaced: dict[Operation, dict[SSAValue, SSAValue]] = {}
    for value, users in escaping.items():
        at_end = {editing.block_of(version): version for version in (value, copies[value])}
        variable = Variable(value.type, list(at_end), at_end)
        for user in users:
            replaced.setdefault(user, {})[value] = reaching.at_start(
                variable, editing.block_of(user)
            )
    for user, mapping in replaced.items():
        editing.set_operands(
            user, [mapping.get(value, value) for value in editing.operands_of(user)]
        )
    passed = reaching.passed_values()
    for source in dict.fromkeys(source for source, _ in passed):
        targets = graph.successors[source]
        editing.extend_edges(
            source, counts, [passed.get((source, target), []) for target in targets]
        )


def _undefined(entry: Block, kind: Attribute) -> SSAValue:
    op_type = cucatch.NoMetadataOp if kind == cucatch.METADATA else ptx.UndefOp
    assert entry.first_op is not None
    return editing.insert_before(entry.first_op, editing.make(op_type, (), [kind], {})).results[0]
