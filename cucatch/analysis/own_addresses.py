"""Refuses a twin that could let an address be seen which its module has for itself.

A twin has its own copy of each kernel that it names, and in a link, of the string literals and
tables that the compiler made. Their addresses are not the original's, which cannot show while they
are only launched or read through.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import ExitStack

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from cucatch.analysis import calls
from cucatch.analysis.address_flow import UNCHANGED, AddressFlow, start_of
from cucatch.analysis.call_targets import SYSTEM_CALLS, CallShape
from cucatch.analysis.closure import closure
from cucatch.analysis.private_memory import CODE, LITERAL, OTHER, Fact
from cucatch.analysis.ranges.function import Ranges
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import arithmetic_of, without_copies

_LITERAL = re.compile(r"\$str|__unnamed")


def refuse_visible_addresses(
    module: ModuleOp, own: Collection[str], slots: Mapping[str, Set[int]]
) -> None:
    """`module` has just been built from a `Slice` with these `slots`. Its twin will keep its `own`
    global variables."""
    variables = state.variables(module)
    functions = {f.signature.data.name: f for f in state.functions(module) if f.body.first_block}
    named = {name: LITERAL for name in own if _LITERAL.match(name)}
    named |= {name: start_of("", variables[name]) for name in own if variables[name].refers}
    named |= {name: CODE for name, f in functions.items() if f.signature.data.kernel}
    naming = {name for name, function in functions.items() if _takes_any(function, named)}
    if not naming:
        return
    callees = _callees(module, functions, slots)
    called = {
        caller: {name for call in calls.calls_in(function) for name in callees[call]}
        for caller, function in functions.items()
    }
    callers = defaultdict[str, set[str]](set)
    for caller, names in called.items():
        for name in names:
            callers[name].add(caller)
    needed = closure(closure(naming, callers.__getitem__), called.__getitem__)
    with ExitStack() as stack:
        ranges = {name: stack.enter_context(Ranges(functions[name], variables)) for name in needed}
        flow = AddressFlow(
            {name: functions[name] for name in sorted(needed)}, callees, ranges, named
        )
        for name in own:
            for held in variables[name].refers:
                address = named.get(held, OTHER) if held in variables else CODE
                flow.memory.write(named[name].anywhere, {address, OTHER})
        flow.settle()


def _takes_any(function: ptx.FuncOp, named: Mapping[str, Fact]) -> bool:
    """Most literals go straight to printf or a failed assertion, and need no analysis."""

    def copies(value: SSAValue) -> Iterator[SSAValue]:
        for user in editing.users_of(value):
            yield from (r for r in user.results if (a := arithmetic_of(r)) and a.kind in UNCHANGED)

    for op in editing.ops_among(editing.blocks_of(function.body), {ptx.ArithOp}):
        found = None if editing.operands_of(op) else arithmetic_of(op.results[0])
        if found and found.detail in named:
            same = closure(op.results, copies)
            if named[found.detail] != LITERAL or not all(
                user.call.data.callee in SYSTEM_CALLS
                if isinstance(user, ptx.CallOp)
                else not same.isdisjoint(user.results)
                for value in same
                for user in editing.users_of(value)
            ):
                return True
    return False


def _callees(
    module: ModuleOp, functions: Mapping[str, ptx.FuncOp], slots: Mapping[str, Set[int]]
) -> dict[ptx.CallOp, list[str]]:
    """Those with bodies that each call may reach."""
    aliases = calls.aliases_in(module)
    defined = {
        name: functions[real].signature.data
        for name in (*functions, *aliases)
        if (real := aliases.get(name, name)) in functions
    }
    taken = calls.addresses_taken(module, functions.values())
    targets = sorted(name for name in taken & defined.keys() if not defined[name].kernel)

    def reached_by(call: ptx.CallOp) -> list[str]:
        if not calls.is_indirect(call):
            callee = defined.get(call.call.data.callee)
            return [callee.name] if callee else []
        shape, slot = CallShape.of(call), _slot_of(call)
        found = (n for n in targets if slot is None or n not in slots or slot in slots[n])
        return [defined[name].name for name in found if shape.fits(defined[name])]

    return {call: reached_by(call) for f in functions.values() for call in calls.calls_in(f)}


def _slot_of(call: ptx.CallOp) -> int | None:
    """Where its target stands in a table, if it loads both that and the table's address."""
    index = operand_index(call.call.data.callee)
    target = None if index is None else _loaded_from(call.operands[index])
    return target[1] if target and _loaded_from(target[0]) else None


def _loaded_from(value: SSAValue) -> tuple[SSAValue, int] | None:
    op = getattr(without_copies(value), "op", None)
    if type(op) is ptx.MemoryOp and len(op.results) == len(op.operands) == 1:
        return op.operands[0], ptx.template_of(op).brackets[0].offset
    return None
