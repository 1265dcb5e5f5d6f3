"""Copies every kernel and device function, so that checks go into the copy.

The originals stay as they are: they keep their signatures for vtables and linking, and a
launch that is proved safe runs them at full speed. Checked code calls only checked copies.
"""

from __future__ import annotations

from collections.abc import Container

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from cucatch import abi, gaps
from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.calls import CallGraph, addresses_taken, aliases_in, calls_in, is_indirect
from cucatch.analysis.cfg import graph_of
from cucatch.dialects import editing, originals, ptx, state
from cucatch.errors import InputError
from cucatch.transforms.dispatch import dispatch_calls, retarget
from cucatch.transforms.forwarders import can_forward, forwarder
from cucatch.transforms.fusion import fix_fusion
from cucatch.transforms.inlining import inline_small_functions
from cucatch.transforms.recursion import is_way_out, limit_recursion

SUFFIX = "__cucatch"
_DRIVER_PREFIXES = ("cuda", "__cuda", "cnp", "__nv", "__ray")


def spare_parameter_bytes(signature: ptx.Signature, header: ptx.Header) -> int:
    """The room for bounds that a twin has, after its own header. Negative if there is none."""
    limit = 32764 if tuple(map(int, header.version.split("."))) >= (8, 1) else 4096
    return limit - -(-signature.offsets[-1] // 8) * 8 - abi.TWIN_HEADER_BYTES


def is_exported(signature: ptx.Signature) -> bool:
    return signature.linkage in ("visible", "weak")


def copy_function(function: ptx.FuncOp, signature: ptx.Signature, twin: state.Twin) -> ptx.FuncOp:
    copies = editing.copy_blocks(graph_of(function.body).order, {})
    body = Region([copies[block] for block in function.body.blocks if block in copies])
    return _twin_with(body, signature, twin)


def _hollow_out(function: ptx.FuncOp, signature: ptx.Signature, twin: state.Twin) -> ptx.FuncOp:
    """As `copy_function`, but the original is left with a body that only returns."""
    body, empty = Region(), editing.new_block()
    function.body.move_blocks(body)
    editing.append(empty, editing.make(ptx.ReturnOp, (), (), {}))
    function.body.add_block(empty)
    for label in editing.ops_among(editing.blocks_of(body), {ptx.LabelOp}):
        editing.erase(label)
    return _twin_with(body, signature, twin)


def _twin_with(body: Region, signature: ptx.Signature, twin: state.Twin) -> ptx.FuncOp:
    copy = ptx.FuncOp.create(properties={"signature": ptx.SignatureAttr(signature)}, regions=[body])
    state.record(copy, twin)
    return copy


def add_twins(module: ModuleOp, *, relocatable: bool) -> None:
    header, functions = state.header_of(module), state.functions(module)
    defined = {f.signature.data.name: f for f in functions if f.body.first_block is not None}
    _refuse_unsuitable(module)
    aliases = aliases_in(module)
    taken = addresses_taken(module, defined.values())
    twins = []
    for name, function in defined.items():
        signature = function.signature.data
        if signature.kernel and spare_parameter_bytes(signature, header) < 0:
            continue
        shared = signature.kernel or (relocatable and is_exported(signature))
        renamed = signature._replace(name=name + SUFFIX, linkage=signature.linkage * shared)
        make = _hollow_out if state.UNWANTED in function.attributes else copy_function
        twins.append(make(function, renamed, state.Twin(name)))
    external = {
        signature.name: signature
        for signature in (function.signature.data for function in functions)
        if relocatable and signature.name not in defined and _may_have_a_twin(signature)
    }
    is_optimised = "debug" not in header.target  # otherwise ptxas neither inlines nor fuses
    for twin in twins if is_optimised else ():
        fix_fusion(twin)
    taken |= {function for alias, function in aliases.items() if alias in taken}
    signatures = [*(function.signature.data for function in defined.values()), *external.values()]
    targets = [s for s in signatures if s.name in taken and not s.kernel and s.name not in aliases]
    dispatchers = dispatch_calls(twins, targets)
    checked = {*defined, *external, *(function.signature.data.name for function in dispatchers)}
    twins += map(_as_twin, dispatchers)
    called: dict[str, None] = {}
    for call in (call for twin in twins for call in calls_in(twin)):
        callee = aliases.get(call.call.data.callee, call.call.data.callee)
        if callee in checked:
            called[callee] = None
            retarget(call, callee + SUFFIX)
    limit_recursion(twins, defined)
    exported = {n for n, f in defined.items() if relocatable and is_exported(f.signature.data)}
    _share_variables(module, defined, twins, taken | exported)
    twins += [_stand_in(external[name]) for name in called if name in external]
    module.body.block.add_ops(inline_small_functions(twins) if is_optimised else twins)


def why_unchecked(call: ptx.CallOp, checked: Container[str]) -> str:
    """Why a call in a twin reaches code without checks, if it does. `checked` names the twins."""
    callee = call.call.data.callee
    if callee in checked or callee in SYSTEM_CALLS:
        return ""
    if is_way_out(call):
        return gaps.DEEP_RECURSION
    if is_indirect(call):
        return gaps.FOREIGN_POINTER_CALL
    return gaps.FOREIGN_CALL


def _share_variables(
    module: ModuleOp, defined: dict[str, ptx.FuncOp], twins: list[ptx.FuncOp], exposed: set[str]
) -> None:
    """An original that checked code may reach must use its twin's shared variables.

    Its text would declare others, so it is printed. `exposed` may be called from anywhere.
    """
    kept = originals.originals_of(module)
    functions = {name: f for name, f in defined.items() if not f.signature.data.kernel}
    owners = [name for name in functions if name in kept and kept[name].own]
    if owners:
        entered = exposed | {call.call.data.callee for twin in twins for call in calls_in(twin)}
        graph = CallGraph(functions.values())
        reached = {name for name in owners if graph.leading_to([name]) & entered}
        originals.record(module, {name: kept[name] for name in kept if name not in reached})


def _refuse_unsuitable(module: ModuleOp) -> None:
    functions = state.functions(module)
    names = {*state.variables(module), *(f.signature.data.name for f in functions)}
    for signature in (f.signature.data for f in functions if f.body.first_block is not None):
        if signature.name + SUFFIX in names:
            reason = f"{signature.name}{SUFFIX} exists, so this PTX has been checked already"
        elif any(param.size is None for param in signature.params):
            reason = "it has a parameter without a size"
        else:
            continue
        source = state.header_of(module).source
        raise InputError(f"cannot check {signature.name}: {reason}", source, signature.line)


def _may_have_a_twin(signature: ptx.Signature) -> bool:
    """Whether another object may define a checked copy of this function."""
    if signature.kernel or signature.name in SYSTEM_CALLS:
        return False
    return can_forward(signature) and not signature.name.startswith(_DRIVER_PREFIXES)


def _stand_in(signature: ptx.Signature) -> ptx.FuncOp:
    """A weak definition of another object's checked function, in case that object has none."""
    return _as_twin(forwarder(signature._replace(linkage="weak"), signature.name))


def _as_twin(function: ptx.FuncOp) -> ptx.FuncOp:
    signature = function.signature.data
    state.record(function, state.Twin(signature.name))
    renamed = signature._replace(name=signature.name + SUFFIX)
    function.properties["signature"] = ptx.SignatureAttr(renamed)
    return function
