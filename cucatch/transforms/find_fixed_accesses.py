"""The pass that finds the accesses which one clean launch settles for all launches like it."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.calls import CallGraph
from cucatch.analysis.cfg import Cfg
from cucatch.analysis.fixed_accesses import fixed_accesses
from cucatch.analysis.launch_key import launch_key
from cucatch.dialects import checks, editing, ptx, state
from cucatch.manifest import Fixed, Status
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.prove_launches import is_self_contained, open_accesses

#: A launch is not remembered if it takes over {} words to tell it from others.
_MOST_KEY_WORDS = 256  # which bounds the memory that remembered launches take
_REMEMBERED = "a launch just like this one was clean"


class FindFixedAccesses(CucatchPass):
    """Notes each kernel's accesses that do not depend on data, and what they do depend on.

    It changes no check. `cucatch run` leaves those checks out of a launch once one with the same
    shape, the same values in the arguments that matter, and the same room in its buffers was clean.
    """

    name = "cucatch-find-fixed-accesses"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        twins = state.twins(module)
        diverged = (state.seal_of(module) or state.Seal()).diverged
        graph = CallGraph(function for function, _ in twins)
        # Nothing that these do keeps the rest of a kernel from running.
        harmless = {f.signature.data.name for f, _ in twins if not _may_stop_threads(f)}
        for function, twin in twins:
            signature = function.signature.data
            if signature.kernel and not twin.partial and twin.original not in diverged:
                functions = graph.reachable_from(signature.name)
                if harmless.union(SYSTEM_CALLS).issuperset(functions):
                    state.record(function, twin._replace(fixed=_find(function, twin)))


def _may_stop_threads(function: ptx.FuncOp) -> bool:
    """Other than by a kernel's own branches. Which blocks are cancelled is down to scheduling."""
    blocks = editing.blocks_of(function.body)
    if not function.signature.data.kernel and editing.ops_among(blocks, {ptx.ExitOp}):
        return True
    instructions = editing.ops_among(blocks, {ptx.MemoryOp, ptx.InstOp})
    return any(ptx.template_of(op).opcode.startswith("clusterlaunchcontrol") for op in instructions)


def _find(function: ptx.FuncOp, twin: state.Twin) -> Fixed | None:
    found = list(map(checks.checked_by, open_accesses(function)))
    if not found:
        return None
    cfg = Cfg(function.body)
    fixed = fixed_accesses(cfg, found)
    if not fixed.checks:
        return None
    key = launch_key(function.signature.data, cfg, twin.pointers, fixed)
    if len(key.sums) + 3 * len(key.buffers) > _MOST_KEY_WORDS:
        return None
    sites = {checks.info_of(check.op).site for check in fixed.checks}
    others = {checks.info_of(check.op).site for check in found} - sites
    rest = tuple(sorted(others)) if is_self_contained(function) else None
    return Fixed(tuple(sorted(sites)), rest, *key)


def drop_fixed_checks(function: ptx.FuncOp) -> None:
    """Turn a twin into the one for remembered launches."""
    twin = state.twin_of(function)
    assert twin is not None and twin.fixed is not None
    sites = set(twin.fixed.sites)
    for op in open_accesses(function):
        if checks.info_of(op).site in sites:
            checks.discharge(op, Status.LAUNCH, _REMEMBERED)
