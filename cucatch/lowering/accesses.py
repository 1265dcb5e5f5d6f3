"""Lowers the checks of one memory instruction: record, skip, go on."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.dialects import checks, cucatch, editing, ptx, semantics
from cucatch.dialects.checks import Checked
from cucatch.dialects.traits import Condition, Effect, bits_of, effect_of
from cucatch.errors import CucatchError
from cucatch.lowering import bounds, indices, lookups, matrix_loads
from cucatch.lowering.frame import Metadata, TwinFrame
from cucatch.lowering.judged_bytes import (
    MOST_BYTES,
    Judged,
    constant_width,
    field_item,
    judged_bytes,
)
from cucatch.lowering.notes import Failure, Notes
from cucatch.lowering.snippet import ALL_LANES, Item, Snippet, emit_before
from cucatch.lowering.span_tests import SpanTests


def lower_access(
    op: Operation,
    pointers: list[cucatch.AccessOp],
    metadata: Mapping[SSAValue, Metadata],
    frame: TwinFrame,
    tests: SpanTests,
    notes: Notes,
) -> None:
    if not isinstance(op, ptx.MemoryOp):
        raise CucatchError(
            f"'{op.name}' must be converted to the ptx dialect before checks are lowered"
        )
    if verdicts := judge(op, pointers, metadata, frame, tests, notes):
        skip_unless(op, verdicts, frame)
    if _is_wait(op):
        _give_up_if_broken(op, frame)


def judge(
    op: Operation,
    pointers: list[cucatch.AccessOp],
    metadata: Mapping[SSAValue, Metadata],
    frame: TwinFrame,
    tests: SpanTests,
    notes: Notes,
) -> list[tuple[Checked, SSAValue]]:
    """Give an op plain addresses in place of these pointers. Returns each check's verdict."""
    verdicts: list[tuple[Checked, SSAValue]] = []
    for pointer in pointers:
        [result], address = pointer.results, pointer.address
        if type(pointer) is not cucatch.PointerOp:
            check = checks.checked_by(pointer)
            verdicts.append((check, verdict(check, metadata[check.metadata], frame, tests, notes)))
        if checks.info_of(pointer).tagged:
            address = emit_before(op, 64, "and.b64", address, abi.ADDRESS_MASK)
        editing.set_operand(op, editing.operands_of(op).index(result), address)
    return verdicts


def _width(snippet: Snippet, check: Checked) -> Item:
    access = check.access
    if access.length is None:
        return access.size - access.skipped
    length = bounds.narrowed(snippet, access.length)
    if access.scale == 1 and not access.size:
        return length
    wide = snippet.compute(64, "mad.wide.u32", length, access.scale, access.size)
    return snippet.compute(32, "cvt.u32.u64", snippet.compute(64, "min.u64", wide, MOST_BYTES))


def _holds(snippet: Snippet, condition: Condition, *, inverted: bool = False) -> str:
    name = snippet.text(condition.value)
    return snippet.compute(1, "not.pred", name) if condition.negated != inverted else name


def verdict(
    check: Checked, metadata: Metadata, frame: TwinFrame, tests: SpanTests, notes: Notes
) -> SSAValue:
    """True where the access may go ahead, or does not happen."""
    access, info = check.access, checks.info_of(check.op)
    is_final = check.user in notes.finals
    if info.freeable and not is_final:
        metadata = bounds.refreshed(check.user, metadata, frame)
    start = access.offset + access.skipped
    span = cucatch.Span(access.space, start, 0, access.align, access.offset, info.tagged)
    snippet = Snippet()
    passes = snippet.result(1)
    width = (is_final and constant_width(check)) or _width(snippet, check)
    if isinstance(width, int) and not (info.cold or info.freeable or notes.is_grouped(check)):
        quick = tests.indices.find(check.op, span._replace(end=start + width), metadata)
        if quick is not None:
            snippet.emit("setp.lt.u32", passes, *quick)
            snippet.leave_if(passes)
    if is_final and info.whole_word:  # it may stick out by all but one byte, at either end
        width = access.align
        margin = 0 if tests.has_whole_words(check.metadata, width) else width - 1
        span = span._replace(start=start + margin)
        metadata = bounds.grown(check.user, metadata, 2 * margin)
    if isinstance(check.op, cucatch.TagCheckOp):
        snippet.emit("setp.ne.u64", passes, metadata.size, 0)
        offset = bounds.offset_in(snippet, span, check.address, metadata) if is_final else ""
    else:
        offset = tests.check(snippet, passes, check.op, check.user, span, metadata, width)
    if not isinstance(width, int):
        snippet.emit("setp.eq.or.u32", passes, width, 0, passes)
    if access.mask is not None:
        snippet.emit("or.pred", passes, passes, _holds(snippet, access.mask, inverted=True))
    if access.unless is not None:
        snippet.emit("or.pred", passes, passes, _holds(snippet, access.unless))
    if access.lanes < 32:
        lane = snippet.compute(32, "mov.u32", "%laneid")
        snippet.emit("setp.ge.or.u32", passes, lane, access.lanes, passes)
    if is_final:
        noted = None if span.space in bounds.WIDE_SPACES else offset
        site = _site(check, span) | _align_flag(span.align) | abi.SITE_WHOLE_WORD * info.whole_word
        notes.note(snippet, passes, Failure(check, site, noted, span.start - access.offset, width))
    else:
        snippet.leave_if(passes)
        _ask(snippet, passes, check, span._replace(start=access.offset), metadata, frame)
    return snippet.insert_before(check.user)[0]


def _site(check: Checked, span: cucatch.Span) -> int:
    flags = abi.SITE_BARRIER * _strands(check)
    flags |= abi.SITE_UNTAGGED * (span.space in bounds.WIDE_SPACES and not span.tagged)
    return checks.info_of(check.op).site | flags


def _align_flag(align: int) -> int:
    return (align.bit_length() - 1) << abi.SITE_ALIGN_SHIFT


def _ask(
    snippet: Snippet,
    passes: str,
    check: Checked,
    span: cucatch.Span,
    metadata: Metadata,
    frame: TwinFrame,
) -> None:
    """The slow path has the last word: it knows of unbounded roots and ambiguous ones."""
    base = metadata.base_in(snippet, "generic")
    if span.space in bounds.WIDE_SPACES:
        address: Item = check.address
        if bits_of(check.address) == 32:
            address = snippet.compute(64, "cvt.u64.u32", address)
        if span.start:
            address = snippet.compute(64, "add.s64", address, span.start)
    else:
        offset = bounds.offset_in(snippet, span, check.address, metadata)
        address = snippet.compute(64, "add.s64", snippet.compute(64, "cvt.s64.s32", offset), base)
    known = (base, metadata.size, metadata.info)
    if metadata.deferred is not None:
        found = known = (snippet.temporary(64), snippet.temporary(64), snippet.temporary(32))
        lookups.call_lookup(snippet, frame, *metadata.deferred, found)
    judged = judged_bytes(snippet, check, address, _width(snippet, check), known[:2])
    flags, width = _site(check, span), judged.width
    if metadata.narrowings:
        flags |= abi.SITE_INDEXED
        width = indices.write_indexed(snippet, metadata, width, frame)
        known = (known[0], indices.narrowed_size(snippet, metadata, known[1]), known[2])
    address, site = _aimed(snippet, judged, address, span.align, flags)
    where = (frame.context, frame.launch, frame.table, site, frame.caller)
    what = (address, width, *known)
    allowed = snippet.temporary(32)
    snippet.call(frame.routine("fail"), *where, *what, result=allowed)
    snippet.emit("setp.ne.u32", passes, allowed, 0)


def _aimed(
    snippet: Snippet, judged: Judged, address: Item, align: int, flags: int
) -> tuple[Item, Item]:
    """The address and the site to ask with. A misaligned access is asked about where it starts."""
    flags |= abi.SITE_WHOLE_WORD * (judged.may_stick_out is True)
    site: Item = (aligned := flags | _align_flag(align))
    if judged.skipped != 0:
        low = snippet.compute(32, "and.b32", bounds.narrowed(snippet, address), align - 1)
        is_aligned = snippet.compute(1, "setp.eq.u32", low, 0)
        skipped = snippet.compute(32, "selp.b32", judged.skipped, 0, is_aligned)
        address = snippet.compute(64, "mad.wide.s32", skipped, 1, address)
        site = snippet.compute(32, "selp.b32", flags, aligned, is_aligned)
    if isinstance(judged.may_stick_out, str):
        lenient = snippet.compute(32, "selp.b32", abi.SITE_WHOLE_WORD, 0, judged.may_stick_out)
        site = snippet.compute(32, "or.b32", lenient, site)
    return address, site


def _strands(check: Checked) -> bool:
    """Whether skipping the access leaves a barrier that can never complete."""
    return check.access.barrier and (_promised_bytes(check.user) is None or check.access.size == 8)


def _promised_bytes(op: Operation) -> str | None:
    """The size field of a bulk copy whose one barrier can be told that the bytes arrived."""
    text = ptx.template_of(op)
    is_copy = text.opcode.startswith("cp.") and "mbarrier::complete_tx" in text.opcode
    is_plain = "multicast" not in text.opcode and ".tensor" not in text.opcode
    return text.fields[2] if is_copy and is_plain else None


def _is_wait(op: Operation) -> bool:
    opcode = ptx.template_of(op).opcode
    return opcode.startswith(("mbarrier.try_wait", "mbarrier.test_wait")) and bool(op.results)


def skip_unless(
    op: ptx.MemoryOp, verdicts: list[tuple[Checked, SSAValue]], frame: TwinFrame
) -> None:
    text = ptx.template_of(op)
    if text.opcode.startswith("cp.async.c"):
        verdicts = _zero_fill(op, verdicts)
        if not verdicts:
            return
        text = ptx.template_of(op)
    passes = verdicts[0][1]
    for _, other in verdicts[1:]:
        passes = emit_before(op, 1, "and.pred", passes, other)
    if effect_of(op) is Effect.CONVERGENT:  # a lane cannot skip it alone, so the warp does
        passes = emit_before(op, 1, "vote.sync.all.pred", passes, ALL_LANES)
        if matrix_loads.redirect_unless(op, verdicts[0][0], passes, frame.module):
            return
    count = text.counts[0]
    given = list(editing.operands_of(op))
    operands, earlier = given[:count], given[count:]
    runs, mask = passes, None
    if text.guard is not None:
        mask = operands[text.guard]
        mask = emit_before(op, 1, "not.pred", mask) if text.negated else mask
        runs = emit_before(op, 1, "and.pred", passes, mask)
    if _promised_bytes(op) is not None:
        _complete_skipped_copy(op, verdicts, passes, mask)
    fallback = [
        _skipped_result(op, value, passes, earlier[i] if earlier else None)
        for i, value in enumerate(op.results)
    ]
    bare = text.text if text.guard is None else text.text.partition(" ")[2]
    op.properties["text"] = ptx.template_attr(f"@%{count} {bare}")
    editing.set_operands(op, [*operands, runs, *fallback])


def _skipped_result(
    op: Operation, result: SSAValue, passes: SSAValue, earlier: SSAValue | None
) -> SSAValue:
    """A bad load gives zero, and a bad wait is over. A masked one keeps what was there."""
    bits, is_first = bits_of(result), result is op.results[0]  # a wait's others are its report
    if earlier is not None and not isinstance(earlier.owner, ptx.UndefOp):
        if bits == 1 and not is_first:
            return emit_before(op, 1, "and.pred", earlier, passes)
        if bits == 1:
            return emit_before(op, 1, "or.pred", earlier, emit_before(op, 1, "not.pred", passes))
        return (
            emit_before(op, bits, f"selp.b{bits}", earlier, 0, passes)
            if 16 <= bits <= 64
            else earlier
        )
    if bits == 128:
        zero = emit_before(op, 64, "mov.b64", 0)
        pack = editing.instruction(ptx.InstOp, "mov.b128 #0, {%0, %0}", [zero], [128])
        return editing.insert_before(op, pack).results[0]
    opcode = {1: "mov.pred", 8: "cvt.u8.u16"}.get(bits, f"mov.b{bits}")
    return emit_before(op, bits, opcode, int(bits == 1 and is_first))


def _zero_fill(
    op: ptx.MemoryOp, verdicts: list[tuple[Checked, SSAValue]]
) -> list[tuple[Checked, SSAValue]]:
    """A `cp.async` from a bad source copies zeros. Returns the verdicts that are left."""
    source = next((pair for pair in verdicts if pair[0].access.action == "read"), None)
    if source is None:
        return verdicts
    (check, passes), text = source, ptx.template_of(op)
    access = check.access
    size: Item = access.size if access.length is None else access.length
    if access.unless is not None:
        pair = (size, 0) if access.unless.negated else (0, size)
        size = emit_before(op, 32, "selp.b32", *pair, access.unless.value)
    size = emit_before(op, 32, "selp.b32", size, 0, passes)
    hint = text.fields[-1:] if "L2::cache_hint" in text.opcode else []
    fields = ", ".join([*text.fields[:3], f"%{len(op.operands)}", *hint])
    guard = "" if text.guard is None else text.text.partition(" ")[0] + " "
    op.properties["text"] = ptx.template_attr(f"{guard}{text.opcode} {fields}")
    editing.add_operands(op, [size])
    return [pair for pair in verdicts if pair is not source]


def _complete_skipped_copy(
    op: Operation, verdicts: list[tuple[Checked, SSAValue]], passes: SSAValue, mask: SSAValue | None
) -> None:
    text, snippet = ptx.template_of(op), Snippet()
    barrier = semantics.touches(text)[2]
    skipped = snippet.compute(1, "not.pred", passes)
    usable = [v for check, v in verdicts if check.access.operand == barrier.bracket.base]
    for condition in usable + ([] if mask is None else [mask]):
        snippet.emit("and.pred", skipped, skipped, condition)
    complete_barrier(op, snippet, skipped, field_item(op, text.fields[2]))


def complete_barrier(op: Operation, snippet: Snippet, skipped: str, size: Item) -> None:
    """Ends and inserts a snippet: a skipped copy's barrier is told that the bytes arrived."""
    barrier = semantics.touches(ptx.template_of(op))[2]
    where = snippet.at(op.operands[int(barrier.bracket.base)], barrier.bracket.offset)
    opcode = f"mbarrier.complete_tx.relaxed.cluster.{barrier.space}.b64"
    snippet.emit(opcode, where, size, when=skipped)
    snippet.insert_before(op)


def _give_up_if_broken(op: Operation, frame: TwinFrame) -> None:
    """Once a barrier operation of this launch has been skipped, no wait goes on for ever."""
    done, snippet = op.results[0], Snippet()
    users = editing.users_of(done)
    over = snippet.result(1)
    snippet.emit("mov.pred", over, done)
    snippet.leave_if(over)
    where = snippet.at(frame.context, abi.Context.broken_launch.offset)
    snippet.emit(
        "setp.eq.u64", over, snippet.compute(64, "ld.volatile.global.u64", where), frame.launch
    )
    [patched] = snippet.insert_before(editing.after(done))
    for user in dict.fromkeys(users):
        editing.set_operands(user, [patched if value is done else value for value in user.operands])
