"""Cut a function into basic blocks, in the order in which diverged threads should run them.

The scheduler always runs the earliest block that has threads. So that they meet again, every
block comes after its predecessors, a loop's blocks are together, and all of a loop's back edges
pass through one latch at its end.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from cucatch.frontends.ptx.syntax import Function, Instruction, Label, Symbol

_LEAVING = frozenset(("bra", "brx", "ret", "exit"))
# After these, threads may be elsewhere or waiting, so each ends its block.
TRANSFERS = _LEAVING | {
    *("call", "bar", "barrier", "shfl", "vote", "match", "redux", "elect"),
    *("ldmatrix", "stmatrix", "movmatrix", "mma", "wmma"),
}


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    following: Block | None = None  # None where the function ends, or control never falls through
    targets: list[Block] = field(default_factory=list)  # of a final bra or brx
    is_latch: bool = False  # then `following` is the loop's header
    rank: int = 0

    @property
    def successors(self) -> list[Block]:
        return [*self.targets, self.following] if self.following else self.targets


def mnemonic(instruction: Instruction) -> str:
    return instruction.opcode.partition(".")[0]


def ordered_blocks(function: Function) -> list[Block]:
    """The reachable blocks, entry first, each with its index as `rank`."""
    blocks = _reverse_post_order(_cut(function))
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for rank, block in enumerate(blocks):
        block.rank = rank
        for successor in block.successors:
            predecessors[successor].append(block)
    # A block's key is the ranks of the headers of the loops around it, then its own.
    keys: dict[Block, list[int]] = {block: [] for block in blocks}
    for header in blocks:
        sources = [block for block in predecessors[header] if block.rank >= header.rank]
        if sources:
            for member in _loop_members(header, sources, predecessors):
                keys[member].append(header.rank)
            keys[_add_latch(header, sources)] = [*keys[header], len(blocks)]
        keys[header].append(header.rank)
    blocks = sorted(keys, key=keys.__getitem__)
    for rank, block in enumerate(blocks):
        block.rank = rank
    return blocks


def _cut(function: Function) -> Block:
    body = function.body or []
    labelled = {statement.name: Block() for statement in body if isinstance(statement, Label)}
    targeted = {
        name
        for statement in body
        if isinstance(statement, Instruction) and statement.opcode.startswith(("bra", "brx"))
        for name in _target_names(function, statement)
    }
    entry = block = Block()
    for statement in body:
        if isinstance(statement, Label) and statement.name in targeted:
            block.following = labelled[statement.name]
            block = block.following
        elif isinstance(statement, Instruction):
            block.instructions.append(statement)
            name = mnemonic(statement)
            if name in TRANSFERS:
                names = _target_names(function, statement) if name in ("bra", "brx") else []
                block.targets = [labelled[target] for target in names if target in labelled]
                following = Block()
                if statement.guard or name not in _LEAVING:
                    block.following = following
                block = following
    return entry


def _target_names(function: Function, branch: Instruction) -> list[str]:
    target = branch.operands[-1] if branch.operands else None
    if not isinstance(target, Symbol):
        return []
    return function.branch_targets.get(target.name, [target.name])


def _reverse_post_order(entry: Block) -> list[Block]:
    order = []
    seen = {entry}
    stack = [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        unseen = next((successor for successor in successors if successor not in seen), None)
        if unseen:
            seen.add(unseen)
            stack.append((unseen, iter(unseen.successors)))
        else:
            order.append(block)
            stack.pop()
    return order[::-1]


def _loop_members(
    header: Block, sources: list[Block], predecessors: dict[Block, list[Block]]
) -> set[Block]:
    members = {header}
    pending = list(sources)
    while pending:
        block = pending.pop()
        if block not in members and block.rank > header.rank:
            members.add(block)
            pending += predecessors[block]
    return members


def _add_latch(header: Block, sources: list[Block]) -> Block:
    latch = Block(following=header, is_latch=True)
    for source in sources:
        source.targets = [latch if target is header else target for target in source.targets]
        if source.following is header:
            source.following = latch
    return latch
