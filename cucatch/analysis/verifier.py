"""Verifies IR of any dialect in linear time.

xDSL's own `verify()` is quadratic in a function's blocks, and accepts a use before its definition.
Nor does it know that each access in checked code needs a check, or a reason for having none.
"""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import DiagnosticException

from cucatch.analysis.cfg import Graph
from cucatch.analysis.coverage import require_coverage
from cucatch.analysis.locations import error_at
from cucatch.dialects import ptx
from cucatch.errors import CucatchError

# xDSL's verifiers also fail with these on ops that are far from well formed.
_REJECTIONS = (DiagnosticException, ValueError, AssertionError, LookupError)


def verify(module: ModuleOp) -> None:
    """Raise a `CucatchError` for the first op that is wrong, with its location if it has one.

    Unlike `module.verify()`, it checks dominance and takes linear time.
    """
    header = module.attributes.get(ptx.HeaderAttr.name)
    current = ptx.Header._field_defaults["format"]
    if isinstance(header, ptx.HeaderAttr) and header.data.format != current:
        message = (
            f"this IR has format {header.data.format}, and this cucatch reads format {current}"
        )
        raise error_at(module, message)
    _Verifier().check_op(module)
    require_coverage(module)


def _error(op: Operation, message: str) -> CucatchError:
    return error_at(op, f"'{op.name}' op: {message}")


class _Verifier:
    def __init__(self) -> None:
        self._graphs: dict[Region, Graph] = {}
        self._defined: set[Operation] = set()  # those already passed, in textual order

    def check_op(self, op: Operation) -> None:
        for index, operand in enumerate(op.operands):
            if not self._dominates(operand, op):
                raise _error(op, f"operand {index} does not dominate this use")
        for region in op.regions:
            self._check_region(op, region)
        try:
            op.verify_()
        except _REJECTIONS as error:
            raise _error(op, " ".join(str(error).split()) or "it is malformed") from None
        self._defined.add(op)

    def _check_region(self, owner: Operation, region: Region) -> None:
        blocks = list(region.blocks)
        terminated = len(blocks) > 1 or not owner.has_trait(NoTerminator)
        for block in blocks:
            _check_block_shape(owner, block, terminated)
        if len(blocks) > 1:
            edges = {b: list(b.last_op.successors) if b.last_op else [] for b in blocks}
            self._graphs[region] = Graph(blocks[0], edges)
        for block in blocks:
            for op in block.ops:
                self.check_op(op)

    def _dominates(self, value: SSAValue, user: Operation) -> bool:
        definition = value.owner
        home = definition if isinstance(definition, Block) else definition.parent
        block = user.parent
        while home is not None and block is not None and block.parent is not home.parent:
            block = block.parent_block()
        if home is None or home.parent is None or block is None:
            return False
        graph = self._graphs.get(home.parent)
        if graph is not None and block not in graph.number:
            return True  # as in MLIR, anything goes in a block that cannot be reached
        if graph is not None and block is not home:
            return home in graph.number and graph.dominates(home, block)
        unordered = isinstance(home.parent_op(), ModuleOp)
        return definition is home or definition in self._defined or unordered


def _check_block_shape(owner: Operation, block: Block, terminated: bool) -> None:
    last = block.last_op
    if last is None and terminated:
        raise _error(owner, "a block is empty, but needs a terminator")
    for op in block.ops:
        if op is not last and (
            op.successors or op.has_trait(IsTerminator, value_if_unregistered=False)
        ):
            raise _error(op, "a terminator must be the last op of its block")
        if any(target.parent is not block.parent for target in op.successors):
            raise _error(op, "a target is in another region")
    if last is not None and terminated and not last.has_trait(IsTerminator):
        raise _error(last, "it ends a block, but is not a terminator")
