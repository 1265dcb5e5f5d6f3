"""Finds the loads and stores that plainly mean every one of their bytes.

`vectors[i / 4]` may be a way to reach element i, or the last vector of a loop that forgot its tail.
What becomes of the data tells the two apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import dropwhile

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import Access, accesses_of, arithmetic_of, bits_of, constant_of

_MIXES = ("add", "sub", "mul", "mad", "fma", "div", "min", "max", "neg", "abs")
_CHOOSES = ("selp", "slct", "set")
_MERGES = ("and", "or", "xor", "lop3", "bfi", "prmt")
_MOST_VALUES = 64
_MOST_DEPTH = 8
_MOST_BLOCKS = 16


def means_every_byte(cfg: Cfg, op: Operation, access: Access) -> bool:
    if _name(op) == "ld":
        return _is_used_whole(op.results)
    if _name(op) != "st":
        return False
    address = op.operands[access.operand]
    if not all(_is_used_whole(load.results) for load in _loads_of_block(op, address)):
        return False
    values = [value for value in op.operands if value is not address and bits_of(value) > 1]
    return len(values) != 1 or not _is_merged(cfg, values[0])


def is_of_a_split_vector(op: Operation, access: Access) -> bool:
    """Whether it is one word of a vector from which the program takes or changes only a part."""
    if _name(op) == "st":
        loads = _loads_of_block(op, op.operands[access.operand])
        return any(is_of_a_split_vector(load, read) for load in loads for read in accesses_of(load))
    if _name(op) != "ld":
        return False
    users = editing.users_of(op.operands[access.operand])
    pieces = [u for u in users if _name(u) == "ld" and u.parent is op.parent and accesses_of(u)]
    pieces.sort(key=lambda load: accesses_of(load)[0].offset)
    words = [word for load in pieces for word in load.results]
    is_part = len(pieces) > 1 and all(map(_is_kept_or_chosen, op.results))
    return is_part and not _is_used_whole(words)


def _is_kept_or_chosen(word: SSAValue) -> bool:
    """Neighbours that the source loads one by one are compared or computed with instead."""
    for user in editing.users_of(word):
        base = arithmetic_of(user.operands[0]) if _name(user) == "st" else None
        is_kept = base is not None and (base.kind, base.detail) == ("to_generic", "local")
        if not is_kept and _name(user) != "selp":
            return False
    return True


def _loads_of_block(store: Operation, address: SSAValue) -> Iterator[Operation]:
    """A part is changed by loading the block, and storing the rest back as it was."""
    for load in (*editing.users_of(address), *editing.block_of(store).ops):
        if _name(load) == "ld" and any(_is_same(value, address) for value in load.operands):
            yield load


def _name(op: Operation | Block) -> str:
    if not isinstance(op, ptx.InstructionOp):
        return ""
    return ptx.template_of(op).opcode.partition(".")[0]


def _is_same(one: SSAValue, other: SSAValue, depth: int = _MOST_DEPTH) -> bool:
    """A debug build computes an address again each time that it is written."""
    a, b = one.owner, other.owner
    if one is other or not (depth and type(a) is ptx.ArithOp and type(b) is ptx.ArithOp):
        return one is other
    return ptx.template_of(a).text == ptx.template_of(b).text and all(
        _is_same(x, y, depth - 1) for x, y in zip(a.operands, b.operands, strict=True)
    )


def _is_used_whole(elements: Sequence[SSAValue]) -> bool:
    """The last goes to global memory or is mixed with the first, with no condition."""
    if not elements:
        return False
    first, last = _mixed_into(elements[0]), _mixed_into(elements[-1])
    users = [(user, value) for value in last for user in _users_beside(value)]
    if any(_name(user) in _CHOOSES for user, _ in users):
        return False
    is_mixed = len(elements) > 1 and not set(first).isdisjoint(last)
    return is_mixed or any(_stores_globally(user, value) for user, value in users)


def _users_beside(value: SSAValue) -> Iterator[Operation]:
    """Those that run whenever the value is made."""
    owner = value.owner
    blocks = list(_straight_on(owner if isinstance(owner, Block) else editing.block_of(owner)))
    for user in editing.users_of(value):
        is_beside = isinstance(user, ptx.InstructionOp) and user.parent in blocks
        if is_beside and ptx.template_of(user).guard is None:
            yield user


def _straight_on(block: Block) -> Iterator[Block]:
    """A block and those that only continue it, as a debug build has a label for each scope."""
    for _ in range(_MOST_BLOCKS):
        yield block
        targets = list(block.last_op.successors) if block.last_op else []
        if len(targets) != 1 or len(targets[0].predecessors()) != 1:
            return
        block = targets[0]


def _mixed_into(start: SSAValue) -> list[SSAValue]:
    values = [start]
    for value in values:  # grows as the loop runs
        for user in _users_beside(value) if len(values) < _MOST_VALUES else ():
            if _name(user) in _MIXES and not any(map(_is_chosen, user.operands)):
                values += [result for result in user.results if result not in values]
            elif _name(user) == "st":
                values += [result for result in _reloaded(user, value) if result not in values]
    return values


def _reloaded(store: Operation, value: SSAValue) -> Iterator[SSAValue]:
    """A debug build keeps a vector on the stack, and loads its elements one by one."""
    if not accesses_of(store) or value not in store.operands[1:]:
        return
    size, base = bits_of(value) // 8, store.operands[0]
    start = accesses_of(store)[0].offset + size * store.operands[1:].index(value)
    ops = (op for block in _straight_on(editing.block_of(store)) for op in block.ops)
    for op in dropwhile(lambda op: op is not store, ops):
        if isinstance(op, ptx.CallOp):
            return
        for access in accesses_of(op) if op is not store else ():
            is_beside = op.operands[access.operand] is base
            if access.action == "read":
                if is_beside and (access.offset, access.size) == (start, size):
                    yield from op.results
            elif not is_beside or -size < start - access.offset < access.size:
                return


def _is_chosen(value: SSAValue) -> bool:
    """Such a factor may be a mask, and such an addend may be meant for one part."""
    while _name(value.owner) == "cvt" and _inputs(value):
        value = _inputs(value)[0]
    op = arithmetic_of(value)
    is_placed = op is not None and op.kind == "shl" and constant_of(op.inputs[1]) is None
    return is_placed or _name(value.owner) in _CHOOSES


def _inputs(value: SSAValue) -> list[SSAValue]:
    return list(value.owner.operands) if isinstance(value.owner, Operation) else []


def _stores_globally(op: Operation, value: SSAValue) -> bool:
    return any(
        access.space == "global"
        and op.operands[access.operand] is not value
        and 8 * access.size >= bits_of(value)
        for access in accesses_of(op)
    )


def _is_merged(cfg: Cfg, start: SSAValue) -> bool:
    values = [start]
    for value in values:  # grows as the loop runs
        if isinstance(value, BlockArgument):
            sources = cfg.inputs(value)
        elif _name(value.owner) in _MERGES:
            return True
        else:
            sources = _inputs(value) if _name(value.owner) in ("mov", "selp") else []
        values += [source for source in sources if source not in values and bits_of(source) > 1]
    return False
