"""The pass that keeps an original and its twin from having a shared variable each."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import CallGraph, calls_in
from cucatch.dialects import originals, state
from cucatch.transforms import twins
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.recursion import LimitRecursion


class UnifySharedVariables(CucatchPass):
    """Makes an original that checked code may reach use its twin's shared variables.

    Its text would declare others, so that is dropped, and it is printed.
    """

    name = "cucatch-unify-shared-variables"
    prerequisite = LimitRecursion
    implied_by = state.ANALYSED

    def run(self, module: ModuleOp) -> None:
        kept, defined = originals.originals_of(module), twins.defined_originals(module)
        functions = {name: f for name, f in defined.items() if not f.signature.data.kernel}
        owners = [name for name in functions if name in kept and kept[name].own]
        if not owners:
            return
        calls = (call for twin in twins.twin_functions(module) for call in calls_in(twin))
        entered = twins.pointed_to(module) | {call.call.data.callee for call in calls}
        if state.progress_of(module).relocatable:
            entered |= {name for name, f in defined.items() if twins.is_exported(f.signature.data)}
        graph = CallGraph(functions.values())
        reached = {name for name in owners if graph.leading_to([name]) & entered}
        originals.record(module, {name: kept[name] for name in kept if name not in reached})
