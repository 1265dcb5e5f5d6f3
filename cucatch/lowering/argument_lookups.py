"""READMETADATA for a kernel's arguments, which every thread pays for as it starts.

There is no call here: anything unusual gets size 0, and is sorted out when a check fails.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.analysis.cfg import Cfg
from cucatch.dialects import cucatch, editing, ptx
from cucatch.lowering import lookups
from cucatch.lowering.bounds import MISSING
from cucatch.lowering.frame import Metadata, TwinFrame
from cucatch.lowering.snippet import ALL_LANES, Snippet, emit_before

_TAG_BITS = 0xFF << abi.TAG_SHIFT - 32


def lower_argument_lookups(cfg: Cfg, frame: TwinFrame) -> dict[SSAValue, Metadata]:
    """Lowers them all in the place of the first, so that their loads overlap."""
    ops = editing.ops_among([cfg.entry], {cucatch.ReadMetadataOp}) if frame.is_kernel else []
    ops = [op for op in ops if _can_defer(op)]
    if not ops:
        return {}
    anchor = ops[0]
    roots = [_read_again(op.pointer, anchor) for op in ops]
    # Four registers for each argument would push a loop's own values out.
    is_tight = any(user.parent in cfg.loop_of for op in ops for user in _hot_users(op))
    lowered = {}
    for op, root, index in zip(ops, roots, _indices(roots, frame, anchor), strict=True):
        base, size = _bounds(root, index, frame, anchor)
        is_kept = any(user.parent is not cfg.entry for user in _hot_users(op))
        if is_tight and is_kept and frame.module.has_redux:
            base, size = _uniform(base, anchor), _uniform(size, anchor)
        lowered[op.result] = Metadata(base, size, MISSING.info, deferred=(root, op.info.data.site))
    return lowered


def _can_defer(op: cucatch.ReadMetadataOp) -> bool:
    """Whether it is of an argument, and only checks and guards use it."""
    source = op.pointer.owner
    return (
        isinstance(source, ptx.ParamOp)
        and not source.operands
        and op.info.data.space in ("global", "generic")
        and all(
            isinstance(user, cucatch.SpanOp)
            or (isinstance(user, cucatch.AccessOp) and not user.info.data.freeable)
            for user in editing.users_of(op.result)
        )
    )


def _read_again(root: SSAValue, anchor: Operation) -> SSAValue:
    source = root.owner
    assert isinstance(source, Operation)
    return editing.insert_before(anchor, source.clone()).results[source.results.index(root)]


def _indices(roots: Sequence[SSAValue], frame: TwinFrame, anchor: Operation) -> list[SSAValue]:
    snippet = Snippet()
    indices = [snippet.result(32) for _ in roots]
    indirect = [""] * len(roots)
    if frame.module.global_tags:
        any_indirect = snippet.compute(1, "mov.pred", 0)
        for i, root in enumerate(roots):
            snippet.emit("mov.b32", indices[i], lookups.tag_of(snippet, root))
            indirect[i] = snippet.compute(1, "setp.lt.u32", indices[i], abi.FIRST_DIRECT_TAG)
            snippet.emit("or.pred", any_indirect, any_indirect, indirect[i])
        snippet.leave_unless(any_indirect)
    for root, index, when in zip(roots, indices, indirect, strict=True):
        lookups.walk_shadow_map(snippet, frame, root, index, when)
    return snippet.insert_before(anchor)


def _bounds(root: SSAValue, index: SSAValue, frame: TwinFrame, anchor: Operation) -> list[SSAValue]:
    snippet = Snippet()
    base, size = snippet.result(64), snippet.result(64)
    usable = lookups.read_entry(snippet, frame, index, base, size)
    tags = snippet.compute(32, "xor.b32", snippet.halves(root)[1], snippet.halves(base)[1])
    snippet.emit("and.b32", tags, tags, _TAG_BITS)
    snippet.emit("setp.eq.and.u32", usable, tags, 0, usable)
    snippet.emit("and.b64", base, base, abi.ADDRESS_MASK)
    snippet.emit("selp.b64", size, size, 0, usable)
    return snippet.insert_before(anchor)


def _hot_users(op: cucatch.ReadMetadataOp) -> list[Operation]:
    users = editing.users_of(op.result)
    return [u for u in users if not (isinstance(u, cucatch.AccessOp) and u.info.data.cold)]


def _uniform(value: SSAValue, anchor: Operation) -> SSAValue:
    """The same value, as all lanes have it. But ptxas now keeps it in the warp's registers."""
    snippet = Snippet()
    snippet.emit("mov.b64", f"{{{snippet.result(32)}, {snippet.result(32)}}}", value)
    halves = [
        emit_before(anchor, 32, "redux.sync.or.b32", half, ALL_LANES)
        for half in snippet.insert_before(anchor)
    ]
    pack = editing.instruction(ptx.InstOp, "mov.b64 #0, {%0, %1}", halves, [64])
    return editing.insert_before(anchor, pack).results[0]
