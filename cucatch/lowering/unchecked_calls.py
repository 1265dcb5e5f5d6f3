"""Lowers a call that reaches code without checks: it is counted, and then made as it was."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.dialects import editing, ptx
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import bits_of
from cucatch.lowering import lookups
from cucatch.lowering.frame import TwinFrame
from cucatch.lowering.snippet import Snippet


def lower_unchecked_call(call: ptx.CallOp, site: int, frame: TwinFrame) -> None:
    snippet = Snippet()
    where = (frame.context, frame.launch, site, frame.caller, int(abi.Event.UNCHECKED))
    # The address is the context's, so that a later fault is not blamed on a wild pointer here.
    what = (frame.context, 0, 0, abi.UNBOUNDED, lookups.origin_bits(abi.Origin.UNKNOWN))
    snippet.call(frame.routine("record"), *where, *what)
    snippet.insert_before(call)
    if frame.module.global_tags:
        target = operand_index(call.call.data.callee)
        for index, value in enumerate(editing.operands_of(call)):
            if index != target and bits_of(value) == 64:
                editing.set_operand(call, index, _without_tag(value, call, frame))


def _without_tag(value: SSAValue, anchor: Operation, frame: TwinFrame) -> SSAValue:
    """Only the tables tell a tagged pointer from a number. An end pointer counts."""
    snippet = Snippet()
    result, base, size = snippet.result(64), snippet.temporary(64), snippet.temporary(64)
    snippet.emit("mov.b64", result, value)
    index = lookups.tag_of(snippet, value)
    snippet.leave_if(snippet.compute(1, "setp.eq.u32", index, 0))
    indirect = snippet.compute(1, "setp.lt.u32", index, abi.FIRST_DIRECT_TAG)
    lookups.walk_shadow_map(snippet, frame, value, index, indirect)
    is_ours = lookups.read_entry(snippet, frame, index, base, size)
    offset = snippet.compute(64, "sub.s64", value, base)
    snippet.emit("setp.le.and.u64", is_ours, offset, size, is_ours)
    snippet.emit("and.b64", result, value, abi.ADDRESS_MASK, when=is_ours)
    return snippet.insert_before(anchor)[0]
