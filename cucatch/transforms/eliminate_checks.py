"""The pass that removes checks which can never fail."""

from __future__ import annotations

from functools import partial

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.ranges import safety
from cucatch.analysis.ranges.function import Ranges
from cucatch.analysis.ranges.integers import Scope
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.manifest import Status
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.reopening import INSIDE_ITS_OBJECT


class EliminateChecks(CucatchPass):
    """Removes checks that hold in every launch: the index has a range inside a known object."""

    name = "cucatch-eliminate-checks"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        variables = state.variables(module)
        for function, _ in state.twins(module):
            with Ranges(function, variables) as ranges:
                eliminate(function, ranges)


def eliminate(function: ptx.FuncOp, ranges: Ranges) -> None:
    found = list(filter(_has_fixed_size, checks.hot_check_ops(editing.blocks_of(function.body))))
    if not found:
        return
    values = ranges.within(Scope())
    for check in map(checks.checked_by, found):
        extent_of = partial(safety.object_extent, values, check)
        if safety.conditions(values, check, extent_of) == frozenset():
            checks.discharge(check.op, Status.SAFE, INSIDE_ITS_OBJECT)


def _has_fixed_size(check: cucatch.AccessOp) -> bool:
    source = checks.metadata_source(check)
    return isinstance(source, cucatch.ObjectMetadataOp) and source.info.data.size is not None
