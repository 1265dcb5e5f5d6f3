"""Gives a site to what may access memory without an address that base analysis could trace."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cucatch import gaps
from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.parameter_places import parameter_place
from cucatch.dialects import checks, cucatch, editing, ptx, semantics, state
from cucatch.dialects.memory_instructions import element_bytes
from cucatch.dialects.traits import Input
from cucatch.transforms.catalog import place_of

_KINDS = frozenset((ptx.ArithOp, ptx.InstOp, ptx.MemoryOp, ptx.CallOp))


def count_strays(module: ModuleOp) -> None:
    """None of them can be checked, but a kernel that has one must not be called safe."""
    found: dict[state.SiteEntry, None] = {}
    for function, twin in state.twins(module):
        signature = function.signature.data
        for op in editing.ops_among(editing.blocks_of(function.body), _KINDS):
            if (entry := _stray(op, signature)) is not None:
                found[entry._replace(function=twin.original, at=place_of(op))] = None
    if found:
        catalog = state.catalog_of(module)
        known = set(catalog.sites)
        added = [entry for entry in found if entry not in known]
        state.record(module, catalog._replace(sites=(*catalog.sites, *added)))


def _stray(op: Operation, signature: ptx.Signature) -> state.SiteEntry | None:
    if isinstance(op, ptx.CallOp):
        callee = op.call.data.callee
        if state.CALL_SITE in op.attributes or callee in SYSTEM_CALLS:
            return None
        return state.SiteEntry("", "call", "", callee, unchecked=gaps.LATE_CALL)
    text = ptx.template_of(op)
    if type(op) is ptx.ArithOp:
        if text.opcode.startswith("cvta.param") and _strays_from(op.results[0], signature):
            return state.SiteEntry(
                "", "read", "param", text.opcode, unchecked=gaps.INDEXED_PARAMETER
            )
        return None
    for touch in semantics.touches(text):
        if isinstance(touch.bracket.base, str):  # a texture or surface, by name
            reason = touch.unchecked or gaps.NAMED_ADDRESS
            return state.SiteEntry("", touch.action, touch.space, text.opcode, unchecked=reason)
    if text.opcode.startswith("wgmma.mma_async"):
        return state.SiteEntry("", "read", "shared", text.opcode, unchecked=gaps.MATRIX_DESCRIPTOR)
    if type(op) is ptx.InstOp and text.opcode.startswith("ld.") and ".param" in text.opcode:
        base, offset = text.brackets[0].base, text.brackets[0].offset
        size = element_bytes(tuple(text.opcode.split("."))) * len(op.results)
        if isinstance(base, int) and not _is_inside(op.operands[base], offset, size, signature):
            return state.SiteEntry(
                "", "read", "param", text.opcode, unchecked=gaps.INDEXED_PARAMETER
            )
    return None


def _strays_from(generic: SSAValue, signature: ptx.Signature) -> bool:
    """No table bounds a parameter, so a check lets any access through its address pass."""
    pending = [generic]
    for value in pending:  # grows as the loop runs
        for user in editing.users_of(value):
            if isinstance(user, cucatch.AccessOp):
                access = checks.checked_by(user).access
                is_inside = _is_inside(value, access.offset, access.size, signature)
                if not access.unchecked and (access.length is not None or not is_inside):
                    return True
            elif type(user) is ptx.ArithOp and _is_inside(user.results[0], 0, 0, signature):
                pending.append(user.results[0])
            elif not isinstance(user, cucatch.MetadataOp):
                return True
    return False


def _is_inside(address: Input, offset: int, size: int, signature: ptx.Signature) -> bool:
    return parameter_place(address, offset, size, signature) is not None
