"""What passes from other packages are written with. docs/passes.md shows how."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from cucatch.analysis import locations
from cucatch.dialects import checks, cucatch, editing, ptx, semantics, state
from cucatch.dialects.checks import Checked
from cucatch.dialects.nodes import Op
from cucatch.dialects.state import functions, twin_of
from cucatch.dialects.templates import Template
from cucatch.dialects.traits import accesses_of, arithmetic_of, constant_of, effect_of
from cucatch.errors import CucatchError, InputError
from cucatch.frontends.ptx.syntax import Position
from cucatch.lowering.module import manifest_of
from cucatch.manifest import Frame, Site, Status
from cucatch.transforms.base import Pass
from cucatch.transforms.catalog import place_of
from cucatch.transforms.lower_checks import LowerChecks

__all__ = [
    "Checked",
    "Frame",
    "Pass",
    "Site",
    "Status",
    "accesses_of",
    "arithmetic_of",
    "checks_of",
    "constant_of",
    "discharge",
    "effect_of",
    "error_at",
    "functions",
    "instruction",
    "sites_of",
    "source_of",
    "twin_of",
]

_OPCODE = re.compile(r"[\w.:]+")
_NAME = re.compile(r"[A-Za-z_$][\w$]*")


def source_of(op: Operation) -> Frame | None:
    """Where an instruction or a call was written: for inlined code, in the inlined function."""
    position, module = _position_of(op), op.get_toplevel_object()
    if position is None or not isinstance(module, ModuleOp):
        return None
    header = state.header_of(module)
    if 0 < position.file <= len(header.files):
        return Frame(header.files[position.file - 1], position.line, position.column)
    # Among code with line info, the rest is the compiler's own.
    return None if header.files else Frame(header.source, position.line, position.column)


def _position_of(op: Operation) -> Position | None:
    if isinstance(op, cucatch.AccessOp) and (use := op.result.first_use) is not None:
        op = use.operation
    has_none = isinstance(op, Op) and not isinstance(op, ptx.InstructionOp | ptx.CallOp)
    return None if has_none else place_of(op)


def error_at(op: Operation, message: str) -> CucatchError:
    """An error at the op's line in textual IR, or else at its line in the source."""
    source = None if isinstance(op.location, FileLineColLoc) else source_of(op)
    if source is None:
        return locations.error_at(op, message)
    return InputError(message, source.file, source.line)


def instruction(
    text: str,
    operands: Sequence[SSAValue] = (),
    widths: Sequence[int] = (),
    *,
    at: Operation | None = None,
) -> ptx.InstructionOp:
    """A new op of the class that `text` calls for, with the source position of `at`.

    `widths` are the results' bits: `[1]` for a predicate, and `[]` for none.
    """
    template = ptx.template_attr(text).data
    try:
        _require_usual_spelling(template)
        if not set(widths) <= ptx.INTEGERS.keys():
            raise VerifyException(f"a width must be one of {list(ptx.INTEGERS)}")
        op = editing.instruction(_class_for(template, widths), text, operands, widths)
        op.verify_()
    except VerifyException as error:
        raise CucatchError(f"cannot build the instruction {text!r}: {error}") from None
    if at is not None and (position := _position_of(at)) is not None:
        op.at = ptx.PositionAttr(position)
    return op


def _require_usual_spelling(template: Template) -> None:
    """An access that a template does not recognise would go without a check, and uncounted."""
    if ";" in template.text or not _OPCODE.fullmatch(template.opcode):
        raise VerifyException("write one instruction, without ';', and a guard as @%0 or @!%0")
    understood = [
        b for b in template.brackets if isinstance(b.base, int) or _NAME.fullmatch(b.base)
    ]
    if template.text.count("[") != len(understood):
        raise VerifyException("write an address as [%0], [%0+16] or [%0+-16]")


def _class_for(template: Template, widths: Sequence[int]) -> type[ptx.InstructionOp]:
    if semantics.touches(template):
        return ptx.MemoryOp
    if template.guard is not None:
        return ptx.InstOp
    by_name = any(isinstance(bracket.base, str) for bracket in template.brackets)
    if by_name and template.opcode.startswith("ld.param"):
        return ptx.ParamOp
    formula = semantics.formula(template)
    return ptx.ArithOp if formula is not None and [formula.bits] == list(widths) else ptx.InstOp


def checks_of(root: Operation) -> list[Checked]:
    """The accesses in a module or a twin, each with its check or `cucatch.pointer`.

    Cold copies and partial twins are left out: after an edit, lowering makes them again.
    """
    found = []
    for function in root.walk():
        twin = twin_of(function)
        if isinstance(function, ptx.FuncOp) and twin is not None and not twin.partial:
            for op in editing.ops_among(function.body.blocks, cucatch.ACCESS_OPS):
                if op.result.first_use is not None and not checks.info_of(op).cold:
                    found.append(checks.checked_by(op))
    return found


def discharge(check: Checked, status: Status, reason: str) -> None:
    """Drop a check of bounds, because the access is safe or is to go unchecked.

    Later passes leave that access alone.
    """
    if status not in (Status.SAFE, Status.UNCHECKED) or not reason:
        message = "a check can only be discharged as Status.SAFE or Status.UNCHECKED, with a reason"
        raise error_at(check.user, message)
    checks.discharge(check.op, Status(status), reason)


def sites_of(module: ModuleOp) -> tuple[Site, ...]:
    """What the manifest would say if the module were lowered now. This lowers a copy.

    A check's `op.info.data.site` indexes the result. Calls and lookups are sites too, with
    `is_access` false, as are accesses that can have no check op, such as a texture's.
    """
    copy = module.clone()
    LowerChecks().apply(Context(), copy)
    return manifest_of(copy).sites
