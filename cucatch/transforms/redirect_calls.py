"""The pass that keeps checked code from calling code without checks."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import aliases_in, calls_in
from cucatch.dialects import editing, state
from cucatch.transforms import twins
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.dispatch import DevirtualizeCalls, retarget
from cucatch.transforms.forwarders import forwarder


class RedirectCalls(CucatchPass):
    """Makes each direct call in a twin go to a twin, where there can be one.

    Another object's twin gets a weak definition, in case that object has none.
    """

    name = "cucatch-redirect-calls"
    prerequisite = DevirtualizeCalls
    implied_by = state.ANALYSED

    def run(self, module: ModuleOp) -> None:
        aliases, linked = aliases_in(module), twins.linked_functions(module)
        # Another pass may have added a function since the others were copied.
        have_twins = {*(twin.original for _, twin in state.twins(module)), *linked}
        called: dict[str, None] = {}
        for call in (call for twin in twins.twin_functions(module) for call in calls_in(twin)):
            callee = aliases.get(call.call.data.callee, call.call.data.callee)
            if callee in have_twins:
                called[callee] = None
                retarget(call, callee + twins.SUFFIX)
        for name in filter(linked.__contains__, called):
            stand_in = forwarder(linked[name]._replace(linkage="weak"), name)
            editing.append(module.body.block, twins.as_twin(stand_in))
