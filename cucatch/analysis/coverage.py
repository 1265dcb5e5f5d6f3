"""The rule of checked code: each access has a check, or a recorded reason for having none."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cucatch.analysis.locations import error_at, file_location
from cucatch.dialects import checks, cucatch, instructions, ptx, semantics, state
from cucatch.dialects.traits import Access, accesses_of
from cucatch.errors import CucatchError, InputError
from cucatch.manifest import Status

_NO_CHECK = "it has neither a check nor a recorded reason for having none"


def require_coverage(module: ModuleOp) -> None:
    """Raise a `CucatchError` for the first access that breaks the rule."""
    passes = state.progress_of(module).passes
    if passes and state.ANALYSED not in passes:  # its twins are still being prepared
        return
    sites = state.catalog_of(module).sites
    awaits_checks = state.INSERTED not in passes
    excused: dict[str, set[state.SiteEntry]] = {}
    for entry in sites:
        if entry.unchecked:
            excused.setdefault(entry.function, set()).add(entry._replace(at=None, instruction=0))
    for function, twin in state.twins(module):
        for op in function.walk():
            if _hides_an_access(op):
                raise _refusal(module, twin, op, "it must be a 'ptx.memory', to be checked")
            for access in accesses_of(op):
                pointer = op.operands[access.operand].owner
                if isinstance(pointer, cucatch.AccessOp):
                    flaw = _flaw(pointer, len(sites), awaits_checks=awaits_checks)
                else:
                    entries = excused.get(twin.original, ())
                    flaw = "" if any(_excuses(e, op, access) for e in entries) else _NO_CHECK
                if flaw:
                    raise _refusal(module, twin, op, flaw)


def _hides_an_access(op: Operation) -> bool:
    if not isinstance(op, ptx.InstructionOp) or isinstance(op, ptx.MemoryOp):
        return False
    return bool(semantics.touches(ptx.template_of(op)))


def _flaw(pointer: cucatch.AccessOp, sites: int, *, awaits_checks: bool) -> str:
    info = checks.info_of(pointer)
    if not pointer.result.has_one_use():
        return "it shares its check with another access"
    if not 0 <= info.site < sites:
        return f"its site, {info.site}, is not in the module's catalog"
    if isinstance(pointer, cucatch.OobCheckOp | cucatch.SafetyCheckOp):
        return ""
    if not info.reason:
        return "" if awaits_checks and isinstance(pointer, cucatch.PointerOp) else _NO_CHECK
    return _NO_CHECK if info.status is Status.CHECKED else ""


def _excuses(entry: state.SiteEntry, op: Operation, access: Access) -> bool:
    """Whether a site that cannot be checked stands for an access without a `!cucatch.ptr`."""
    if isinstance(op, ptx.InstructionOp) and instructions.is_known(entry.opcode.partition(".")[0]):
        return entry.opcode == ptx.template_of(op).opcode
    # An op of another dialect has another name once it is lowered.
    return (entry.action, entry.space) == (access.action, access.space.removesuffix("::cluster"))


def _refusal(module: ModuleOp, twin: state.Twin, op: Operation, flaw: str) -> CucatchError:
    name = ptx.template_of(op).opcode if isinstance(op, ptx.InstructionOp) else op.name
    message = f"'{name}' in the checked copy of {twin.original}: {flaw}"
    header, at = state.header_of(module), ptx.position_of(op)
    if file_location(op) is None and at is not None and 0 <= at.file <= len(header.files):
        return InputError(message, (header.source, *header.files)[at.file], at.line)
    return error_at(op, message)
