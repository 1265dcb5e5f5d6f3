"""Finds the functions whose stack the assembler cannot measure."""

from __future__ import annotations

import contextlib
import graphlib
from collections.abc import Iterable
from functools import cache

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.closure import closure
from cucatch.dialects import editing, ptx, state


def with_unbounded_stack(module: ModuleOp, names: Iterable[str]) -> set[str]:
    """Of these functions and all that they call, those that may recurse, allocate on the stack or
    call through a pointer, themselves or in a callee."""
    functions = state.functions(module)
    defined = {f.signature.data.name: f for f in functions if f.body.first_block is not None}

    @cache
    def callees(name: str) -> set[str]:
        blocks = editing.blocks_of(defined[name].body) if name in defined else []
        found = set()
        for op in editing.ops_among(blocks, {ptx.CallOp, ptx.InstOp, ptx.SlotOp}):
            # What has no known depth counts as recursive.
            if type(op) is ptx.CallOp:
                found.add(
                    name if ".callprototype" in op.call.data.prototype else op.call.data.callee
                )
            elif ptx.template_of(op).opcode.startswith("alloca"):
                found.add(name)
        return found

    unbounded = closure(names, callees)
    calls = graphlib.TopologicalSorter({name: callees(name) for name in unbounded})
    with contextlib.suppress(graphlib.CycleError):
        calls.prepare()
    while leaves := calls.get_ready():
        unbounded.difference_update(leaves)
        calls.done(*leaves)
    return unbounded
