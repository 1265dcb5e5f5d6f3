"""Finds the integers that are computed from data, and not only from a launch's own values."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import editing, ptx


def made_from_data(cfg: Cfg) -> set[SSAValue]:
    """The results of loads, calls and instructions that are not arithmetic, and all they feed."""
    sources = editing.ops_among(cfg.order, {ptx.MemoryOp, ptx.InstOp, ptx.CallOp})
    found = set(pending := [value for op in sources for value in op.results])
    receivers: dict[SSAValue, list[SSAValue]] = {}
    for block, edges in cfg.incoming.items():
        for edge in edges:
            for value, argument in zip(edge.values, editing.arguments_of(block), strict=True):
                receivers.setdefault(value, []).append(argument)
    for value in pending:  # grows as the loop runs
        made = receivers.get(value, [])
        for user in editing.users_of(value):
            if type(user) is ptx.ArithOp:
                made += user.results
        for result in made:
            if result not in found:
                found.add(result)
                pending.append(result)
    return found
