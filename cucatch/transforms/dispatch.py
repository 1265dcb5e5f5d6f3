"""Turns indirect calls into direct ones, which can go to checked copies.

A pointer is compared with the address of each function that it may lead to. If it is none of
them, the indirect call is made as it was.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cucatch.analysis.call_targets import CallShape
from cucatch.analysis.calls import aliases_in, calls_in, is_indirect
from cucatch.dialects import editing, ptx, state
from cucatch.transforms import twins
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.forwarders import can_forward, forwarder
from cucatch.transforms.fusion import FixFusion

# Comparisons beyond one for each call and each target. With more, the calls share a dispatcher.
_MOST_REPEATS = 4


class DevirtualizeCalls(CucatchPass):
    """Makes a twin's call through a pointer a direct one, for each function that it may reach."""

    name = "cucatch-devirtualize-calls"
    prerequisite = FixFusion
    implied_by = state.ANALYSED

    def run(self, module: ModuleOp) -> None:
        taken = twins.pointed_to(module) - aliases_in(module).keys()
        defined = (function.signature.data for function in twins.defined_originals(module).values())
        known = (*defined, *twins.linked_functions(module).values())
        targets = [target for target in known if target.name in taken and not target.kernel]
        for dispatcher in _dispatch_calls(twins.twin_functions(module), targets):
            editing.append(module.body.block, twins.as_twin(dispatcher))


def retarget(call: ptx.CallOp, callee: str) -> None:
    call.properties["call"] = ptx.CallAttr(call.call.data._replace(callee=callee, prototype=""))


def _dispatch_calls(
    functions: Iterable[ptx.FuncOp], targets: Sequence[ptx.Signature]
) -> list[ptx.FuncOp]:
    """Returns the dispatchers: new functions that make the comparisons for several calls."""

    @cache
    def fitting(shape: CallShape) -> tuple[int, ...]:
        return tuple(index for index, target in enumerate(targets) if shape.fits(target))

    groups: dict[tuple[str, tuple[int, ...]], list[ptx.CallOp]] = {}
    for function in functions:
        for call in filter(is_indirect, reversed(calls_in(function))):
            key = call.call.data.prototype, fitting(CallShape.of(call))
            groups.setdefault(key, []).append(call)
    dispatchers: list[ptx.FuncOp] = []
    for (prototype, indices), calls in groups.items():
        names = [targets[index].name for index in indices]
        if (len(calls) - 1) * (len(names) - 1) > _MOST_REPEATS:
            name = f"__cucatch_dispatch{len(dispatchers)}"
            if can_forward(signature := _with_pointer(targets[indices[0]], name)):
                dispatchers.append(forwarder(signature, prototype=prototype))
                for call in calls:
                    _call_through(call, name + twins.SUFFIX)
                calls = calls_in(dispatchers[-1])
        for call in calls:
            _compare_and_call(call, names)
    return dispatchers


def _with_pointer(model: ptx.Signature, name: str) -> ptx.Signature:
    params = [_in_memory(p, f"{name}_param_{i}") for i, p in enumerate(model.params)]
    results = [_in_memory(r, f"{name}_result_{i}") for i, r in enumerate(model.results)]
    pointer = ptx.Declaration(f"{name}_target", ".param .b64", size=8, align=8)
    return ptx.Signature(name, params=(*params, pointer), results=tuple(results))


def _in_memory(param: ptx.Declaration, name: str) -> ptx.Declaration:
    """A call may pass a whole word either way, whichever way its target declares it."""
    if param.space == "reg" and param.size in (4, 8):
        param = param._replace(prefix=param.prefix.replace(".reg", ".param"), space="param")
    return param._replace(name=name)


def _call_through(call: ptx.CallOp, dispatcher: str) -> None:
    layout = call.call.data
    pointer = ptx.Argument((ptx.Transfer("st.param.b64", 0, (layout.callee,)),), ".param .b64")
    call.properties["call"] = ptx.CallAttr(layout._replace(arguments=(*layout.arguments, pointer)))
    retarget(call, dispatcher)


def _compare_and_call(call: ptx.CallOp, targets: Sequence[str]) -> None:
    pointer = call.operands[int(call.call.data.callee[1:])]

    def comparison(target: str) -> list[Operation]:
        address = editing.instruction(ptx.ArithOp, f"mov.u64 #0, {target}", (), [64])
        operands = [pointer, address.results[0]]
        return [address, editing.instruction(ptx.ArithOp, "setp.eq.u64 #0, %0, %1", operands, [1])]

    if targets:
        call_instead(call, [(target, comparison(target)) for target in targets])


def call_instead(call: ptx.CallOp, choices: Iterable[tuple[str, Sequence[Operation]]]) -> None:
    """Call the first of these functions whose ops end in a true test, or else as before."""
    assert call.next_op is not None
    block, rest = editing.block_of(call), editing.split_before(call.next_op)
    for result in call.results:
        editing.replace_uses(result, editing.add_argument(rest, result.type))
    editing.erase(editing.terminator(block))
    editing.detach(call)
    for callee, ops in choices:
        direct = editing.new_block_after(block)
        otherwise = editing.new_block_after(direct)
        for op in ops:
            editing.append(block, op)
        editing.append(block, editing.branch([(direct, []), (otherwise, [])], ops[-1].results[0]))
        copy = editing.append(direct, editing.copy_op(call, {}))
        retarget(copy, callee)
        editing.append(direct, editing.branch([(rest, list(copy.results))]))
        block = otherwise
    editing.append(block, call)
    editing.append(block, editing.branch([(rest, list(call.results))]))
