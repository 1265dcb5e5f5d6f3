"""Creating, copying and rewiring IR, several times faster than xDSL's general methods.

The steps that need xDSL's private fields are written in `internals`.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from cucatch.dialects import internals, ptx
from cucatch.dialects.internals import (
    OpT,
    add_argument,
    add_operands,
    after,
    append,
    arguments_of,
    blocks_of,
    copy_op,
    detach,
    erase,
    insert_before,
    make,
    new_block,
    operand_at,
    operands_of,
    ops_among,
    ops_of,
    other_blocks_using,
    set_operand,
    set_operands,
    successors_of,
    targets_of,
    terminator,
    user_and_index,
    users_of,
    uses_of,
)
from cucatch.dialects.nodes import Op, QuickArgument, QuickResult

__all__ = [
    "add_argument",
    "add_operands",
    "after",
    "append",
    "arguments_of",
    "block_of",
    "blocks_of",
    "branch",
    "collector_paused",
    "copy_blocks",
    "copy_op",
    "detach",
    "dispose",
    "erase",
    "extend_edges",
    "insert_before",
    "instruction",
    "make",
    "new_block",
    "new_block_after",
    "operand_at",
    "operands_of",
    "ops_among",
    "ops_of",
    "other_blocks_using",
    "replace",
    "replace_uses",
    "set_edges",
    "set_operand",
    "set_operands",
    "single",
    "split_before",
    "successors_of",
    "targets_of",
    "terminator",
    "user_and_index",
    "users_of",
    "uses_of",
]

Edge = tuple[Block, list[SSAValue]]


@contextmanager
def collector_paused() -> Iterator[None]:
    """IR is long-lived and full of cycles, so collecting while it grows only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def instruction(
    kind: type[OpT], text: str, operands: Sequence[SSAValue] = (), widths: Sequence[int] = ()
) -> OpT:
    types = map(ptx.INTEGERS.__getitem__, widths)
    return make(kind, operands, types, {"text": ptx.template_attr(text)})


def block_of(item: Operation | SSAValue) -> Block:
    if type(item) is QuickResult:
        block = item.op.parent
    elif isinstance(item, Op):
        block = item.parent
    elif type(item) is QuickArgument:
        block = item.block
    else:
        owner = item.owner if isinstance(item, SSAValue) else item
        block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    return block


def dispose(function: ptx.FuncOp) -> None:
    """Free a body that nothing will read again, in a fraction of the time the collector takes."""
    for block in blocks_of(function.body):
        internals.dispose_of_ops(block)


def replace_uses(old: SSAValue, new: SSAValue, keep: Operation | None = None) -> None:
    for user in dict.fromkeys(users_of(old)):
        if user is not keep:
            set_operands(user, [new if value is old else value for value in operands_of(user)])


def replace(old: Operation, new: OpT) -> OpT:
    insert_before(old, new)
    for before, now in zip(old.results, new.results, strict=True):
        replace_uses(before, now)
    erase(old)
    return new


def directive(text: str) -> ptx.DirectiveOp:
    return ptx.DirectiveOp.create(properties={"text": StringAttr(text)})


def branch(edges: Sequence[Edge], selector: SSAValue | None = None) -> ptx.BranchOp:
    op = make(ptx.BranchOp, (), (), {})
    set_edges(op, edges, selector)
    return op


def set_edges(op: Operation, edges: Sequence[Edge], selector: SSAValue | None) -> None:
    passed = [value for _, values in edges for value in values]
    set_operands(op, passed if selector is None else [selector, *passed])
    internals.set_successors(op, [target for target, _ in edges])


def new_block_after(block: Block, types: Iterable[Attribute] = ()) -> Block:
    assert block.parent is not None
    new = new_block(types)
    block.parent.insert_block_after(new, block)
    return new


def split_before(first_kept: Operation) -> Block:
    """End the block before an op, which moves with all that follows to a new block.

    Returns the new block. Splitting a block at many places is linear when done last to first.
    """
    head = block_of(first_kept)
    tail = new_block_after(head)
    internals.move_tail(first_kept, head, tail)
    append(head, branch([(tail, [])]))
    return tail


def copy_blocks(blocks: Sequence[Block], values: dict[SSAValue, SSAValue]) -> dict[Block, Block]:
    """Copy blocks, given in an order where definitions precede their uses.

    Branches between them go to the copies. Debug labels must be unique, so are left out.
    """
    return internals.copy_blocks(blocks, values, without=ptx.LabelOp)


def extend_edges(
    source: Block, counts: Mapping[Block, int], extra: Sequence[list[SSAValue]]
) -> None:
    """Pass more values along each edge, to targets that had `counts` arguments and have gained."""
    op = terminator(source)
    assert isinstance(op, ptx.BranchOp)
    selector, edges = op.selector, []
    rest = list(operands_of(op)[selector is not None :])
    for target, values in zip(targets_of(op), extra, strict=True):
        edges.append((target, rest[: counts[target]] + values))
        rest = rest[counts[target] :]
    set_edges(op, edges, selector)


def single(kind: type[OpT], bits: int, opcode: str, items: Sequence[SSAValue | int | str]) -> OpT:
    """An instruction with one result, from its inputs: values, literals or names."""
    values: list[Any] = []
    text = f"{opcode} #0"
    for item in items:
        if type(item) is not QuickResult and isinstance(item, (int, str)):
            text = f"{text}, {item}"
        else:
            text = f"{text}, %{len(values)}"
            values.append(item)
    return make(kind, values, (ptx.INTEGERS[bits],), {"text": ptx.template_attr(text)})
