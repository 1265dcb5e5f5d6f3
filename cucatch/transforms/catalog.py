"""Numbers a module's sites and objects."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import BlockArgument, Operation

from cucatch.dialects import ptx, state
from cucatch.frontends.ptx.syntax import Position

_MOST_NEIGHBOURS = 16


class CatalogBuilder:
    def __init__(self) -> None:
        self._sites: list[state.SiteEntry] = []
        self._objects = {state.ObjectEntry("", ""): 0}
        self._instructions = 0

    def next_instruction(self) -> int:
        self._instructions += 1
        return self._instructions

    def site(self, entry: state.SiteEntry) -> int:
        self._sites.append(entry)
        return len(self._sites) - 1

    def object(self, entry: state.ObjectEntry) -> int:
        return self._objects.setdefault(entry, len(self._objects))

    def variable(self, variable: ptx.Declaration, function: str = "") -> int:
        return self.object(
            state.ObjectEntry(variable.name, variable.space, variable.size, function)
        )

    def finish(self) -> state.Catalog:
        return state.Catalog(tuple(self._sites), tuple(self._objects))


def place_of(op: Operation) -> Position | None:
    """An op of another dialect has only its MLIR location, taken to be in the input file."""
    if isinstance(op, ptx.InstructionOp | ptx.CallOp):
        position = ptx.position_of(op)
        return position if position is None or position.line else _nearest_line(op) or position
    if isinstance(op.location, FileLineColLoc):
        return Position(0, op.location.line.data, op.location.column.data)
    return None


def opcode_of(op: Operation) -> str:
    return ptx.template_of(op).opcode if isinstance(op, ptx.InstructionOp) else op.name


def _nearest_line(op: Operation) -> Position | None:
    """Compilers give line 0 to an access that they hoisted, or merged from two branches.

    Its address was usually computed on the right line, and failing that its result is used there.
    """
    neighbours: list[Operation] = []
    values = list(op.operands[:1])
    for value in values:  # grows as the loop runs, nearest first
        if isinstance(value, BlockArgument):
            branches = (use.operation for use in value.block.uses)
            edges = (e for b in branches if isinstance(b, ptx.BranchOp) for e in b.edges())
            values += [
                passed[value.index]
                for target, passed in edges
                if target is value.block and value.index < len(passed)
            ]
        elif isinstance(value.owner, ptx.ArithOp):
            neighbours.append(value.owner)
            values += reversed(value.owner.operands)
        if len(values) > _MOST_NEIGHBOURS:
            break
    users = [use.operation for result in op.results for use in result.uses][::-1]
    merged = any(isinstance(value, BlockArgument) for value in values[:3])
    for other in neighbours + users if merged else users + neighbours:
        position = ptx.position_of(other)
        if position is not None and position.line:
            return position
    return None
