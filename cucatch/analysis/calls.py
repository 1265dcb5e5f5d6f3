"""The call graph."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cucatch.analysis.closure import closure
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import arithmetic_of

_ALIAS = re.compile(r"\.alias\s+(\S+?)\s*,\s*(\S+?)\s*;")


def ops_in(function: ptx.FuncOp) -> list[Operation]:
    ops: list[Operation] = []
    for block in editing.blocks_of(function.body):
        ops += editing.ops_of(block)
    return ops


def calls_in(function: ptx.FuncOp) -> list[ptx.CallOp]:
    return editing.ops_among(editing.blocks_of(function.body), {ptx.CallOp})


def is_added(function: ptx.FuncOp) -> bool:
    """Whether the passes made it. Unlike `state.twin_of`, this holds after lowering too."""
    return "__cucatch" in function.signature.data.name


def is_indirect(call: ptx.CallOp) -> bool:
    return operand_index(call.call.data.callee) is not None


def addresses_taken(module: ModuleOp, functions: Iterable[ptx.FuncOp]) -> set[str]:
    """The names whose address is taken by these functions, or by a variable's initialiser."""
    taken = {name for variable in state.variables(module).values() for name in variable.refers}
    for function in functions:
        for op in editing.ops_among(editing.blocks_of(function.body), {ptx.ArithOp}):
            if not editing.operands_of(op) and (found := arithmetic_of(op.results[0])):
                taken.add(found.detail)
    return taken


def aliases_in(module: ModuleOp) -> dict[str, str]:
    """The function that each alias stands for."""
    texts = (op.text.data for op in module.ops if isinstance(op, ptx.DirectiveOp))
    return {found[1]: found[2] for found in map(_ALIAS.match, texts) if found}


def has_function_pointers(module: ModuleOp) -> bool:
    """Whether an original takes a device function's address, or calls through one."""
    plain = [function for function in state.functions(module) if not is_added(function)]
    names = {f.signature.data.name for f in plain if not f.signature.data.kernel}
    calls = (call for function in plain for call in calls_in(function))
    return any(map(is_indirect, calls)) or bool(names and names & addresses_taken(module, plain))


class CallGraph:
    def __init__(self, functions: Iterable[ptx.FuncOp]) -> None:
        self._callees: dict[str, dict[str, None]] = {}
        self._callers: dict[str, dict[str, None]] = {}
        for function in functions:
            for op in calls_in(function):
                caller, callee = function.signature.data.name, op.call.data.callee
                self._callees.setdefault(caller, {})[callee] = None
                self._callers.setdefault(callee, {})[caller] = None

    def reachable_from(self, name: str) -> list[str]:
        """The function itself and all that it may call, in a stable order."""
        reached = closure([name], lambda caller: self._callees.get(caller, ()))
        return [name, *sorted(reached - {name})]

    def leading_to(self, names: Iterable[str]) -> set[str]:
        """These functions and all that may call them."""
        return closure(names, self.callers_of)

    def cycles(self) -> dict[str, set[str]]:
        """For each recursive function, all that it may call and be called by, itself included."""
        try:
            graphlib.TopologicalSorter(self._callees).prepare()
        except graphlib.CycleError:
            import networkx  # a first launch would wait a tenth of a second for it

            calls = [(name, callee) for name in self._callees for callee in self._callees[name]]
            groups = networkx.strongly_connected_components(networkx.DiGraph(calls))
            return {
                name: group
                for group in groups
                for name in group
                if len(group) > 1 or name in self._callees.get(name, ())
            }
        return {}

    def callers_of(self, name: str) -> list[str]:
        return list(self._callers.get(name, ()))
