"""Copies every kernel and device function, so that checks go into the copy.

The originals stay as they are: they keep their signatures for vtables and linking, and a
launch that is proved safe runs them at full speed. Checked code calls only checked copies.

There is no module-level state to set, so streams and graphs cannot disturb each other's, and a
launch that cucatch does not see is still correct.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from cucatch import abi
from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.calls import addresses_taken, aliases_in
from cucatch.analysis.cfg import graph_of
from cucatch.dialects import editing, ptx, state
from cucatch.errors import InputError
from cucatch.ptx_heads import isa_version
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.forwarders import can_forward

SUFFIX = "__cucatch"
_DRIVER_PREFIXES = ("cuda", "__cuda", "cnp", "__nv", "__ray")


@dataclass(frozen=True)
class CopyFunctions(CucatchPass):
    """Gives each function a twin: a copy that will get the checks, while the original stays.

    `relocatable` is for modules that will be linked with others.
    """

    name = "cucatch-copy-functions"
    implied_by = state.ANALYSED
    relocatable: bool = False

    def run(self, module: ModuleOp) -> None:
        _refuse_unsuitable(module)
        header = state.header_of(module)
        for name, function in defined_originals(module).items():
            signature = function.signature.data
            if signature.kernel and spare_parameter_bytes(signature, header) < 0:
                continue
            shared = signature.kernel or (self.relocatable and is_exported(signature))
            renamed = signature._replace(name=name + SUFFIX, linkage=signature.linkage * shared)
            make = _hollow_out if state.UNWANTED in function.attributes else copy_function
            editing.append(module.body.block, make(function, renamed, state.Twin(name)))
        state.record(module, state.progress_of(module)._replace(relocatable=self.relocatable))


def require_twins_of_kernels(module: ModuleOp) -> None:
    """A kernel may be without one only if it has no room for another parameter."""
    header, copied = state.header_of(module), {twin.original for _, twin in state.twins(module)}
    for name, function in defined_originals(module).items():
        found = function.signature.data
        if found.kernel and name not in copied and spare_parameter_bytes(found, header) >= 0:
            message = f"{name} has no twin: add kernels before {CopyFunctions.name} runs"
            raise InputError(message, header.source, found.line)


def twin_functions(module: ModuleOp) -> list[ptx.FuncOp]:
    return [function for function, _ in state.twins(module)]


def defined_originals(module: ModuleOp) -> dict[str, ptx.FuncOp]:
    plain = (function for function in state.functions(module) if not state.twin_of(function))
    return {f.signature.data.name: f for f in plain if f.body.first_block is not None}


def linked_functions(module: ModuleOp) -> dict[str, ptx.Signature]:
    """Those that another object defines, perhaps with a twin."""
    if not state.progress_of(module).relocatable:
        return {}
    functions = state.functions(module)
    defined = {f.signature.data.name for f in functions if f.body.first_block is not None}
    declared = (f.signature.data for f in functions if f.signature.data.name not in defined)
    return {signature.name: signature for signature in declared if _may_have_a_twin(signature)}


def pointed_to(module: ModuleOp) -> set[str]:
    """The names whose address the program takes, directly or by an alias."""
    taken = addresses_taken(module, defined_originals(module).values())
    return taken | {name for alias, name in aliases_in(module).items() if alias in taken}


def spare_parameter_bytes(signature: ptx.Signature, header: ptx.Header) -> int:
    """The room for bounds that a twin has, after its own header. Negative if there is none."""
    limit = 32764 if isa_version(header.version) >= (8, 1) else 4096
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


def as_twin(function: ptx.FuncOp) -> ptx.FuncOp:
    """For a function that the passes made, and so has no original."""
    signature = function.signature.data
    state.record(function, state.Twin(signature.name))
    renamed = signature._replace(name=signature.name + SUFFIX)
    function.properties["signature"] = ptx.SignatureAttr(renamed)
    return function
