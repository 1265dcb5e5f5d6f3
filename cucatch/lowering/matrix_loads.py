"""Skips a bad `wmma.load` without a branch: it reads a matrix of zeros instead.

ptxas expands a predicated one behind a branch, and its time grows with the square of their number.
This way loses `ldmatrix`, so it is kept for cold code that has many of them.
"""

from __future__ import annotations

import re

from xdsl.ir import SSAValue

from cucatch.dialects import checks, editing, ptx
from cucatch.dialects.checks import Checked
from cucatch.lowering.bounds import widened
from cucatch.lowering.frame import Surroundings
from cucatch.lowering.judged_bytes import constant_width
from cucatch.lowering.snippet import Item, Snippet

#: The first {} `wmma.load`s in a module's cold code are skipped by a branch if they are bad.
#: Further bad ones read a matrix of zeros.
MOST_PREDICATED = 64  # in the cold code of one module
_ZEROS, _ZERO_BYTES = "__cucatch_zeros", 1 << 14
_SPACE = re.compile(r"\.(?:global|shared(?:::cta)?)(?=\.)")


def declaration(module: Surroundings) -> str:
    """What the module needs, once all of its twins are lowered."""
    return f".global .align 256 .b8 {_ZEROS}[{_ZERO_BYTES}];\n" * _is_past_limit(module)


def redirect_unless(
    op: ptx.MemoryOp, check: Checked, passes: SSAValue, module: Surroundings
) -> bool:
    """False if the instruction is left to be predicated. `passes` is the whole warp's."""
    text, access = ptx.template_of(op), check.access
    if not text.opcode.startswith("wmma.load.") or text.guard is not None:
        return False
    width = constant_width(check)
    if width is None or width > _ZERO_BYTES or not checks.info_of(check.op).cold:
        return False
    module.cold_matrix_loads.append(op)
    if not _is_past_limit(module):
        return False
    snippet, operand = Snippet(), access.operand
    address: Item = widened(op, op.operands[operand])
    if access.offset:
        address = snippet.compute(64, "add.s64", address, access.offset)
    if access.space != "generic":
        address = snippet.compute(64, f"cvta.{access.space}.u64", address)
    zeros = snippet.compute(64, "cvta.global.u64", _ZEROS)
    snippet.emit("selp.b64", snippet.result(64), address, zeros, passes)
    editing.set_operand(op, operand, *snippet.insert_before(op))
    fields = text.fields.copy()
    fields[text.brackets[0].field] = f"[%{operand}]"
    generic = f"{_SPACE.sub('', text.opcode)} {', '.join(fields)}"
    op.properties["text"] = ptx.template_attr(generic)
    return True


def _is_past_limit(module: Surroundings) -> bool:
    return len(module.cold_matrix_loads) > MOST_PREDICATED
