"""Lets the host learn whether a kernel ran, and with which pointers, where the device decides."""

from __future__ import annotations

from cucatch import abi
from cucatch.dialects import editing, ptx
from cucatch.lowering.frame import EXTRA, TwinFrame
from cucatch.lowering.snippet import Snippet

_EXPECTED_DIGEST = abi.TWIN_HEADER_BYTES + abi.Bounds.unused.offset


def answer_watch(frame: TwinFrame, signature: ptx.Signature) -> None:
    """At a kernel's start, where few values are live across the call."""
    passed = [pointer for pointer in frame.twin.pointers if pointer.passed]
    if not passed:
        return
    snippet = Snippet()
    flag = snippet.compute(32, "and.b32", snippet.halves(frame.launch)[0], abi.LAUNCH_WATCHED)
    snippet.leave_if(snippet.compute(1, "setp.eq.u32", flag, 0))
    digest, value = snippet.compute(64, "mov.b64", 0), snippet.temporary(64)
    for pointer in passed:
        name, start = signature.params[pointer.parameter].name, signature.offsets[pointer.parameter]
        snippet.emit("ld.param.b64", value, snippet.at(name, pointer.offset - start))
        snippet.emit("add.u64", digest, digest, value)
        snippet.emit("mul.lo.u64", digest, digest, hex(abi.DIGEST_FACTOR))
    expected = snippet.compute(32, "ld.param.b32", snippet.at(EXTRA, _EXPECTED_DIGEST))
    difference = snippet.compute(32, "xor.b32", snippet.halves(digest)[1], expected)
    snippet.call(frame.routine("watch"), frame.context, frame.launch, difference)
    snippet.insert_before(editing.after(frame.launch))
