"""Keeps recursion that fits the plain program's stack from overflowing a checked one.

A twin's frame can be several times its original's. The host enlarges the stack, and once checked
frames have used up what it added, a recursive call goes to the original function instead.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import CallGraph, calls_in
from cucatch.dialects import cucatch, editing, ptx, state
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.dispatch import call_instead
from cucatch.transforms.redirect_calls import RedirectCalls
from cucatch.transforms.twins import defined_originals, twin_functions


class LimitRecursion(CucatchPass):
    """Lets recursion go on in the originals once twins have spent the stack that was added."""

    name = "cucatch-limit-recursion"
    prerequisite = RedirectCalls
    implied_by = state.ANALYSED

    def run(self, module: ModuleOp) -> None:
        _limit_recursion(twin_functions(module), defined_originals(module))


def _limit_recursion(twins: Sequence[ptx.FuncOp], originals: Container[str]) -> None:
    """`originals` names the functions that the module defines."""
    cycles = CallGraph(twins).cycles()
    names = {f.signature.data.name: twin.original for f in twins if (twin := state.twin_of(f))}
    for function in twins:
        cycle = cycles.get(function.signature.data.name, ())
        for call in reversed(calls_in(function)) if cycle else ():
            callee = call.call.data.callee
            if callee in cycle and names[callee] in originals:
                test = editing.make(cucatch.StackSpentOp, (), [ptx.INTEGERS[1]], {})
                call_instead(call, [(names[callee], [test])])


def is_way_out(call: ptx.CallOp) -> bool:
    """Whether `LimitRecursion` added this call."""
    edge = editing.block_of(call).first_use
    branch = edge and edge.operation
    test = branch.selector if isinstance(branch, ptx.BranchOp) else None
    return test is not None and isinstance(test.owner, cucatch.StackSpentOp)
