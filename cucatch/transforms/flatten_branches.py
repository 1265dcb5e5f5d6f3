"""The pass that turns short branches round checked accesses into masks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from cucatch.analysis.cfg import graph_of
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.dialects.traits import Effect, bits_of, effect_of
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.spans import first_pointer

_MOST_OPS = 8  # on one side, much as ptxas allows
_DEAR = ("div", "rem")
_SELECTS = {16: "selp.b16", 32: "selp.b32", 64: "selp.b64"}


class _Side(NamedTuple):
    blocks: list[Block]
    ops: list[Operation]
    join: Block
    passed: list[SSAValue]


@dataclass(frozen=True)
class FlattenBranches(CucatchPass):
    """Predicates the few loads and stores on the sides of a branch, and drops the branch.

    ptxas does that to the original, but not once the checks have made the sides longer. A warp
    whose lanes disagree would then take each side in turn.
    """

    name = "cucatch-flatten-branches"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        for function, _ in state.twins(module):
            blocks = editing.blocks_of(function.body)
            if checks.hot_check_ops(blocks) and not _has_packed_floats(blocks):
                for head in graph_of(function.body).order:
                    while head.parent is not None and _flatten(head):
                        _take_in_successor(head)


def _has_packed_floats(blocks: list[Block]) -> bool:
    """Nothing keeps ptxas from fusing those, once they are in one block."""
    ops = editing.ops_among(blocks, {ptx.InstOp})
    return any(ptx.template_of(op).opcode.endswith("f32x2") for op in ops)


def _flatten(head: Block) -> bool:
    branch = editing.terminator(head)
    if not isinstance(branch, ptx.BranchOp) or state.GUARD in branch.attributes:
        return False
    test = branch.selector
    if test is None or bits_of(test) != 1:
        return False
    taken, other = sides = [_side(*edge) for edge in branch.edges()]
    pairs = list(zip(taken.passed, other.passed, strict=False))
    if taken.join is not other.join or any(
        a is not b and bits_of(a) not in _SELECTS for a, b in pairs
    ):
        return False
    if not any(checks.is_hot_check(op) for side in sides for op in side.ops):
        return False
    editing.set_edges(branch, [(taken.join, [])], None)
    for side in sides:
        for block in side.blocks:
            editing.erase(editing.terminator(block))
        for op in side.ops:
            editing.insert_before(branch, editing.detach(op))
            if type(op) is ptx.MemoryOp:
                _mask(op, test, negated=side is other)
        for block in side.blocks:
            assert block.parent is not None
            block.parent.detach_block(block)
    made, counts = {op for side in sides for op in side.ops}, Counter(chain(*pairs))
    spare = {v for v, n in counts.items() if n == 1 and v.owner in made and v.first_use is None}
    merged = [_either(pair, test, branch, made, spare) for pair in pairs]
    editing.set_edges(branch, [(taken.join, merged)], None)
    return True


def _side(block: Block, passed: list[SSAValue]) -> _Side:
    """The blocks along an edge that nothing else enters, as far as all of them can be masked."""
    blocks, ops = list[Block](), list[Operation]()
    while block.has_one_use() and not block.args and len(editing.successors_of(block)) == 1:
        *own, jump = editing.ops_of(block)
        size = sum(not isinstance(op, cucatch.AccessOp) for op in (*ops, *own))
        if size > _MOST_OPS or not all(map(_can_be_masked, own)):
            break
        assert isinstance(jump, ptx.BranchOp)
        blocks.append(block)
        ops += own
        [(block, passed)] = jump.edges()
    return _Side(blocks, ops, block, passed)


def _can_be_masked(op: Operation) -> bool:
    if isinstance(op, cucatch.AccessOp):
        return not checks.info_of(op).cold
    if type(op) is ptx.ParamOp:
        return True
    if not isinstance(op, ptx.ArithOp | ptx.MemoryOp):
        return False
    text = ptx.template_of(op)
    if type(op) is ptx.ArithOp:
        return not text.opcode.startswith(_DEAR)
    is_plain = text.opcode.startswith(("ld.", "st.")) and effect_of(op) <= Effect.WRITES
    return is_plain and text.guard is None and len(op.operands) == text.counts[0]


def _mask(op: Operation, test: SSAValue, *, negated: bool) -> None:
    text = f"@{'!' * negated}%{len(op.operands)} {ptx.template_of(op).text}"
    op.properties["text"] = ptx.template_attr(text)
    earlier = [editing.make(ptx.UndefOp, (), [value.type], {}) for value in op.results]
    for undefined in earlier:
        editing.insert_before(first_pointer(op), undefined)
    editing.add_operands(op, [test, *(undefined.results[0] for undefined in earlier)])


def _either(
    pair: tuple[SSAValue, SSAValue],
    test: SSAValue,
    anchor: Operation,
    made: set[Operation],
    spare: set[SSAValue],
) -> SSAValue:
    """The first if `test`, else the second. `spare` are the results that nothing else uses."""
    first, second = pair
    if first is second:
        return first
    for loaded, other in (pair, pair[::-1]):
        is_load = isinstance(loaded, OpResult) and type(loaded.op) is ptx.MemoryOp
        if is_load and loaded in spare and other.owner not in made:
            assert isinstance(loaded, OpResult)
            place = len(loaded.op.operands) - len(loaded.op.results) + loaded.index
            editing.set_operand(loaded.op, place, other)  # which a masked load leaves there
            return loaded
    bits = bits_of(first)
    select = editing.single(ptx.ArithOp, bits, _SELECTS[bits], (first, second, test))
    return editing.insert_before(anchor, select).results[0]


def _take_in_successor(head: Block) -> None:
    jump = editing.terminator(head)
    assert isinstance(jump, ptx.BranchOp)
    [(join, passed)] = jump.edges()
    if not join.has_one_use() or head.parent is None:
        return
    editing.erase(jump)
    for argument, value in zip(join.args, passed, strict=True):
        editing.replace_uses(argument, value)
    for op in editing.ops_of(join):
        editing.append(head, editing.detach(op))
    head.parent.detach_block(join)
