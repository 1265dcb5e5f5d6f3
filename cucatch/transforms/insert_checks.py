"""The pass that puts a check before every access."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cucatch.analysis.calls import CallGraph, calls_in
from cucatch.analysis.cfg import Cfg
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.dialects.traits import Effect, effect_of
from cucatch.manifest import Status
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.base_analysis import BaseAnalysis
from cucatch.transforms.strays import count_strays

_HARMLESS_CALLS = ("malloc", "vprintf", "__assertfail")
_HEAP_POINTERS = (cucatch.POINTERS["global"], cucatch.POINTERS["generic"])
_UNOPTIMISED = "no optimisation applies"


class InsertChecks(CucatchPass):
    """Turns each `cucatch.pointer` that can be checked into a check.

    That is an OOBCHECK where the object is a variable or this function's own, and otherwise a
    SAFETYCHECK. One that its thread may reach after seeing a `free` is marked `freeable`.
    """

    name = state.INSERTED
    prerequisite = BaseAnalysis

    def run(self, module: ModuleOp) -> None:
        functions = [function for function, _ in state.twins(module)]
        frees = bool(CallGraph(functions).callers_of("free"))
        if state.progress_of(module).relocatable:  # another object's function may free
            exported = {f.signature.data.name for f in functions if f.signature.data.linkage}
            frees |= any(c.call.data.callee in exported for f in functions for c in calls_in(f))
        for function in functions:
            after_free = _after_a_free(function) if frees else set()
            for op in editing.ops_among(function.body.blocks, {cucatch.PointerOp}):
                if not checks.info_of(op).reason:
                    _insert(op, function, after_free=op in after_free)
        count_strays(module)


def _insert(op: cucatch.PointerOp, function: ptx.FuncOp, *, after_free: bool) -> None:
    source = checks.metadata_source(op)
    is_static = isinstance(source, cucatch.ObjectMetadataOp)
    from_launcher = isinstance(source, cucatch.ParamMetadataOp) and function.signature.data.kernel
    may_be_heap = not (is_static or from_launcher) and op.results[0].type in _HEAP_POINTERS
    freeable = after_free and may_be_heap
    kind = cucatch.OobCheckOp if is_static else cucatch.SafetyCheckOp
    checks.change(op, kind, status=Status.CHECKED, reason=_UNOPTIMISED, freeable=freeable)


def _may_see_a_free(op: Operation) -> bool:
    if isinstance(op, ptx.CallOp):
        return op.call.data.callee not in _HARMLESS_CALLS
    return effect_of(op) >= Effect.ORDERS


def _after_a_free(function: ptx.FuncOp) -> set[Operation]:
    """The ops that can run after a free by this thread, or after it synchronised with others."""
    cfg, found = Cfg(function.body), set[Operation]()
    # A device function's caller may have freed what it passes bounds for.
    pending = [] if function.signature.data.kernel else [cfg.entry]
    for block in cfg.order:
        ops = editing.ops_of(block)
        first = next((index for index, op in enumerate(ops) if _may_see_a_free(op)), None)
        if first is not None:
            found.update(ops[first + 1 :])
            pending += cfg.successors[block]
    seen = set(pending)
    while pending:
        block = pending.pop()
        found.update(editing.ops_of(block))
        new = [target for target in cfg.successors[block] if target not in seen]
        seen.update(new)
        pending += new
    return found
