"""Takes back what the optimising passes concluded, so that they can look at changed code."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from cucatch.analysis.cfg import Cfg, graph_of
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.manifest import Status

# Other reasons why an access is always safe come from someone else's pass, and are left to it.
INSIDE_ITS_OBJECT = "its range lies inside its object"
_GUARD_OPS = (ptx.ArithOp, ptx.ParamOp, cucatch.SpanOp)


def reopen(module: ModuleOp) -> None:
    """Drop proofs, partial twins and guards. What they covered awaits a check again."""
    for function, twin in state.twins(module):
        if twin.partial:
            editing.erase(function)
            continue
        state.record(function, twin._replace(proof=None, fixed=None))
        _remove_guards(function)
        for op in editing.ops_among(editing.blocks_of(function.body), cucatch.ACCESS_OPS):
            _reopen_access(op)


def drop_leftovers(function: ptx.FuncOp) -> None:
    """An edit may leave blocks that nothing reaches, and checks that have lost their access."""
    reached = set(graph_of(function.body).order)
    for block in editing.blocks_of(function.body):
        if block not in reached:
            for op in editing.ops_of(block):
                editing.erase(op)
            function.body.detach_block(block)
    for op in editing.ops_among(reached, cucatch.ACCESS_OPS):
        if op.result.first_use is None:
            editing.erase(op)


def _reopen_access(op: cucatch.AccessOp) -> None:
    info = checks.info_of(op)
    if reason := checks.checked_by(op).access.unchecked:
        checks.change(op, cucatch.PointerOp, status=Status.UNCHECKED, reason=reason)
    elif info.reason == INSIDE_ITS_OBJECT or info.status not in (Status.SAFE, Status.UNCHECKED):
        checks.change(op, cucatch.PointerOp, status=Status.UNCHECKED, reason="")


def _remove_guards(function: ptx.FuncOp) -> None:
    """Keep the first version of each region. A guard that lost its mark stays, and is harmless."""
    blocks = editing.blocks_of(function.body)
    guards = [
        op for op in editing.ops_among(blocks, {ptx.BranchOp}) if state.GUARD in op.attributes
    ]
    if not guards:
        return
    tests = [jump.selector for jump in guards if jump.selector is not None]
    for jump in guards:
        del jump.attributes[state.GUARD]
        editing.set_edges(jump, jump.edges()[:1], None)
    drop_leftovers(function)
    _erase_unused(tests)
    _bypass_joins(function)
    _join_blocks(function)


def _erase_unused(pending: list[SSAValue]) -> None:
    while pending:
        op = pending.pop().owner
        if not isinstance(op, _GUARD_OPS) or op.parent is None:
            continue
        if all(result.first_use is None for result in op.results):
            pending += op.operands
            editing.erase(op)


def _bypass_joins(function: ptx.FuncOp) -> None:
    """A block argument that joined two versions of a value is now only the first."""
    cfg = Cfg(function.body)
    replaced: dict[SSAValue, SSAValue] = {}
    for block in cfg.order:
        for argument in block.args:
            inputs = {replaced.get(value, value) for value in cfg.inputs(argument)} - {argument}
            if len(inputs) == 1:
                replaced[argument] = inputs.pop()
                editing.replace_uses(argument, replaced[argument])


def _join_blocks(function: ptx.FuncOp) -> None:
    """Guards cut blocks up, and checks are only merged within one."""
    for block in graph_of(function.body).order:
        while block.parent is not None and len(targets := editing.successors_of(block)) == 1:
            [following] = targets
            if not following.has_one_use():
                break
            editing.erase(editing.terminator(block))
            for op in editing.ops_of(following):
                editing.append(block, editing.detach(op))
            function.body.detach_block(following)
