"""Cuts a function's statements into basic blocks."""

from __future__ import annotations

from dataclasses import dataclass, field

from cucatch.frontends.ptx import syntax
from cucatch.frontends.ptx.builder_calls import FoldedCall, Statement, UnsupportedCall
from cucatch.frontends.ptx.syntax import Instruction, Label, Register, Symbol

_TRANSFERS = ("bra", "brx", "ret", "exit", "call")


@dataclass(eq=False)
class RawBlock:
    statements: list[Statement] = field(default_factory=list)
    ending: str = "ret"  # or "exit", if there are no targets
    targets: list[RawBlock] = field(default_factory=list)
    selector: Register | None = None


def cut_blocks(function: syntax.Function, statements: list[Statement]) -> list[RawBlock]:
    """The first block is an entry that nothing branches to."""
    labelled = {
        name: RawBlock()
        for statement in statements
        if type(statement) is Instruction and statement.opcode.startswith("br")
        for name in _target_names(function, statement)
    }
    blocks = [RawBlock()]

    def fall_into(block: RawBlock) -> None:
        blocks[-1].targets = [block]
        blocks.append(block)

    def only_if(guard: Register, block: RawBlock) -> RawBlock:
        """Branch to a block under a guard, and else to the block that is returned."""
        rest = RawBlock()
        blocks[-1].selector = guard
        blocks[-1].targets = [rest, block] if guard.negated else [block, rest]
        return rest

    for statement in statements:
        if type(statement) is Instruction and not statement.opcode.startswith(_TRANSFERS):
            blocks[-1].statements.append(statement)
            continue
        inner = statement.instruction if isinstance(statement, FoldedCall) else statement
        if isinstance(inner, Label) and inner.name in labelled:
            fall_into(labelled[inner.name])
        name = inner.opcode.partition(".")[0] if isinstance(inner, Instruction) else ""
        if not isinstance(inner, Instruction) or name not in _TRANSFERS:
            blocks[-1].statements.append(statement)
            continue
        targets = [labelled[label] for label in _target_names(function, inner)]
        if name == "bra" and inner.guard is not None:
            blocks.append(only_if(inner.guard, targets[0]))
            continue
        rest = RawBlock()
        if inner.guard is not None:
            taken = RawBlock()
            rest = only_if(inner.guard, taken)
            blocks.append(taken)
        if name == "call":
            blocks[-1].statements.append(statement)
            if inner.guard is not None:
                fall_into(rest)
            continue
        blocks[-1].ending, blocks[-1].targets = name, targets
        if len(targets) > 1:
            _select(blocks[-1], inner)
        blocks.append(rest)
    return blocks


def _select(block: RawBlock, jump: Instruction) -> None:
    match jump.operands[0]:
        case Register(bits=32) as index:
            block.selector = index
        case syntax.Immediate(value=int(number)) if 0 <= number < len(block.targets):
            block.targets = [block.targets[number]]
        case _:
            raise UnsupportedCall("brx.idx needs a 32-bit index into its targets", jump.line)


def _target_names(function: syntax.Function, statement: Instruction) -> list[str]:
    name = statement.opcode.partition(".")[0]
    if name not in ("bra", "brx"):
        return []
    label = statement.operands[-1] if statement.operands else None
    if isinstance(label, Symbol):
        names = [label.name] if name == "bra" else function.branch_targets.get(label.name)
        if names:
            return names
    raise UnsupportedCall(f"{name} needs a label to go to", statement.line)
