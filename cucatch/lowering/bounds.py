"""Lowers the ops that make metadata, other than lookups, and the guards that read it."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.dialects import cucatch
from cucatch.dialects.traits import bits_of
from cucatch.lowering.frame import Metadata, TwinFrame
from cucatch.lowering.lookups import origin_bits
from cucatch.lowering.snippet import Item, Snippet, emit_before

MISSING = Metadata(0, 0, origin_bits(abi.Origin.MISSING))
WIDTHS = (64, 64, 32)
WIDE_SPACES = ("global", "generic")


def widened(anchor: Operation, value: SSAValue) -> SSAValue:
    return value if bits_of(value) == 64 else emit_before(anchor, 64, "cvt.u64.u32", value)


def narrowed(snippet: Snippet, item: Item) -> Item:
    if isinstance(item, int):
        return item & 0xFFFFFFFF
    is_narrow = isinstance(item, SSAValue) and bits_of(item) == 32
    return item if is_narrow else snippet.compute(32, "cvt.u32.u64", item)


def object_metadata(op: cucatch.ObjectMetadataOp, frame: TwinFrame) -> Metadata:
    source, window = op.info.data, widened(op, op.address)
    base = emit_before(op, 64, f"cvta.{source.space}.u64", window)
    size = source.size if op.size is None else widened(op, op.size)
    assert size is not None
    info: Item = origin_bits(abi.Origin.OBJECT) | source.index
    if source.escapes and (frame.twin.thread_table or not frame.is_kernel):
        snippet = Snippet()
        arguments = (frame.table, base, narrowed(snippet, size), source.index)
        snippet.call(frame.routine("push"), *arguments, result=snippet.result(32))
        [info] = snippet.insert_before(op)
    return Metadata(base, size, info, source.space, window)


def select_metadata(
    anchor: Operation, first: Metadata, second: Metadata, test: SSAValue
) -> Metadata:
    base, size, info = (
        a if a == b else emit_before(anchor, bits, f"selp.b{bits}", a, b, test)
        for a, b, bits in zip(first[:3], second[:3], WIDTHS, strict=True)
    )
    return Metadata(base, size, info)


def choose_metadata(op: Operation, operands: Sequence[Metadata]) -> Metadata:
    first, second, *subtracted = operands
    snippet = Snippet()

    def is_none(metadata: Metadata, *origins: abi.Origin) -> str:
        origin = snippet.compute(32, "shr.u32", metadata.info, abi.ORIGIN_SHIFT)
        test = snippet.compute(1, "setp.eq.u32", origin, int(origins[0]))
        for other in origins[1:]:
            snippet.emit("setp.eq.or.u32", test, origin, int(other), test)
        return test

    no_pointer = (abi.Origin.MISSING, abi.Origin.FOREIGN)
    pass_over = snippet.result(1)
    snippet.emit("mov.pred", pass_over, 0)
    for other in subtracted:
        snippet.emit("setp.eq.or.u64", pass_over, first.base, other.base, pass_over)
    # Cancelling proves nothing if the first is unbounded, or the second is no pointer.
    for reason in (is_none(first, abi.Origin.UNKNOWN), is_none(second, *no_pointer)):
        snippet.emit("and.pred", pass_over, pass_over, snippet.compute(1, "not.pred", reason))
    snippet.emit("or.pred", pass_over, pass_over, is_none(first, *no_pointer))
    return select_metadata(op, second, first, snippet.insert_before(op)[0])


def map_metadata(op: cucatch.MapMetadataOp, metadata: Metadata) -> Metadata:
    snippet = Snippet()
    base = snippet.result(64)
    snippet.emit("mov.b64", base, metadata.base)
    is_shared = snippet.compute(1, "isspacep.shared::cluster", base)
    snippet.emit("mapa.u64", base, base, op.rank, when=is_shared)
    return Metadata(snippet.insert_before(op)[0], metadata.size, metadata.info)


def aim_metadata(op: cucatch.AimMetadataOp, metadata: Metadata) -> Metadata:
    word, unrounded, size = op.address, op.unrounded, op.info.data.size
    assert size is not None
    snippet = Snippet()
    byte = snippet.compute(32, "and.b32", narrowed(snippet, unrounded), size - 1)
    offset = offset_in(snippet, cucatch.Span("generic", tagged=True), word, metadata)
    snippet.emit("mad.wide.u32", offset, byte, 1, offset)
    is_outside = snippet.compute(1, "setp.ge.u64", offset, metadata.size)
    flag = snippet.compute(32, "selp.b32", abi.INFO_MISAIMED, 0, is_outside)
    snippet.emit("or.b32", snippet.result(32), flag, metadata.info)
    return metadata._replace(info=snippet.insert_before(op)[0])


def tagged(op: Operation, pointer: SSAValue, metadata: Metadata) -> SSAValue:
    if isinstance(metadata.info, int):
        return pointer
    snippet = Snippet()
    tag = snippet.compute(32, "bfe.u32", metadata.info, abi.INFO_TAG_SHIFT, 8)
    top = snippet.compute(64, "shl.b64", snippet.compute(64, "cvt.u64.u32", tag), abi.TAG_SHIFT)
    snippet.emit("or.b64", snippet.result(64), pointer, top)
    return snippet.insert_before(op)[0]


def refreshed(anchor: Operation, metadata: Metadata, frame: TwinFrame) -> Metadata:
    """The same metadata, dead if it is of a heap block that has been freed since."""
    snippet = Snippet()
    size, info = snippet.result(64), snippet.result(32)
    snippet.emit("mov.b64", size, metadata.size)
    snippet.emit("mov.b32", info, metadata.info)
    origin = snippet.compute(32, "shr.u32", info, abi.ORIGIN_SHIFT)
    snippet.leave_unless(snippet.compute(1, "setp.eq.u32", origin, int(abi.Origin.HEAP)))
    snippet.call(frame.routine("recheck"), frame.context, metadata.base, metadata.info, result=info)
    dead = snippet.compute(1, "setp.ne.u32", snippet.compute(32, "and.b32", info, abi.INFO_DEAD), 0)
    snippet.emit("selp.b64", size, 0, size, dead)
    new_size, new_info = snippet.insert_before(anchor)
    return metadata._replace(size=new_size, info=new_info)


def grown(anchor: Operation, metadata: Metadata, more: int) -> Metadata:
    """The same metadata with so many more bytes, unless it has none."""
    if isinstance(metadata.size, int):
        return metadata._replace(size=metadata.size and metadata.size + more)
    snippet = Snippet()
    is_empty = snippet.compute(1, "setp.eq.u64", metadata.size, 0)
    size = snippet.compute(64, "add.s64", metadata.size, more)
    snippet.emit("selp.b64", snippet.result(64), 0, size, is_empty)
    return metadata._replace(size=snippet.insert_before(anchor)[0])


def offset_bits(span: cucatch.Span) -> int:
    return 64 if span.space in WIDE_SPACES else 32


def offset_in(snippet: Snippet, span: cucatch.Span, address: SSAValue, metadata: Metadata) -> str:
    """How far byte `span.start` is from the base: 64 bits in wide spaces, else 32."""
    base = metadata.base_in(snippet, span.space)
    bits = offset_bits(span)
    start: Item = narrowed(snippet, address) if bits == 32 else address
    if bits > bits_of(address):
        start = snippet.compute(64, "cvt.u64.u32", address)
    if span.tagged:
        start = snippet.compute(64, "and.b64", start, abi.ADDRESS_MASK)
    offset = snippet.compute(bits, f"sub.s{bits}", start, base)
    if span.start:
        snippet.emit(f"add.s{bits}", offset, offset, span.start)
    return offset


def test_span(
    snippet: Snippet,
    passes: str,
    span: cucatch.Span,
    address: SSAValue,
    metadata: Metadata,
    width: Item,
) -> str:
    """Sets `passes` if `width` bytes from `span.start` are inside the object, and aligned.

    Returns their offset.
    """
    offset = offset_in(snippet, span, address, metadata)
    if isinstance(metadata.size, int) and isinstance(width, int):
        limit = max(metadata.size - width + 1, 0)
        snippet.emit(f"setp.lt.u{offset_bits(span)}", passes, offset, limit)
    elif span.space in WIDE_SPACES:
        wide = width if isinstance(width, int) else snippet.compute(64, "cvt.u64.u32", width)
        last = snippet.compute(64, "sub.s64", metadata.size, wide)
        snippet.emit("setp.le.s64", passes, offset, last)
        snippet.emit("setp.ge.and.s32", passes, snippet.halves(offset)[1], 0, passes)
    else:
        size = narrowed(snippet, metadata.size)
        snippet.emit("setp.le.u32", passes, offset, snippet.compute(32, "sub.s32", size, width))
        snippet.emit("setp.ge.and.u32", passes, size, width, passes)
    test_alignment(snippet, passes, address, span.align, span.aligned)
    return offset


def test_alignment(snippet: Snippet, passes: str, value: SSAValue, align: int, added: int) -> None:
    """Clears `passes` unless `value + added` is a multiple of `align`."""
    if align > 1:
        low = snippet.compute(32, "and.b32", narrowed(snippet, value), align - 1)
        snippet.emit("setp.eq.and.u32", passes, low, -added % align, passes)


def extent(op: cucatch.ExtentOp, metadata: Metadata) -> list[SSAValue]:
    span, snippet = op.info.data, Snippet()
    offset = offset_in(snippet, span, op.address, metadata)
    snippet.emit(
        "mov.b64" if span.space in WIDE_SPACES else "cvt.s64.s32", snippet.result(64), offset
    )
    # Guards are built for sizes that real objects have, which an unbounded one exceeds.
    most = (1 << (abi.TAG_SHIFT if span.space in WIDE_SPACES else 31)) - 1
    snippet.emit("and.b64", snippet.result(64), metadata.size, most)
    return snippet.insert_before(op)
