"""READMETADATA: the common case inline, and a call for the rest."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.dialects import cucatch
from cucatch.dialects.traits import bits_of
from cucatch.lowering.frame import Metadata, TwinFrame
from cucatch.lowering.snippet import Item, Snippet, emit_before

_GRANULES = 1 << (abi.REGION_SHIFT - abi.GRANULE_SHIFT)
_STATE_SHIFT = abi.INFO_DEAD.bit_length() - 1  # leaves the origin, and whether it is dead
_POPPED = abi.Origin.BOUNDARY << abi.ORIGIN_SHIFT | abi.INFO_DEAD


def origin_bits(origin: abi.Origin) -> int:
    return origin << abi.ORIGIN_SHIFT


def tag_of(snippet: Snippet, root: Item) -> str:
    return snippet.compute(32, "shr.u32", snippet.halves(root)[1], abi.TAG_SHIFT - 32)


def walk_shadow_map(
    snippet: Snippet, frame: TwinFrame, root: Item, index: str, when: str = ""
) -> None:
    """Sets `index` to the BST entry that the root's address leads to."""
    region = snippet.compute(
        32, "cvt.u32.u64", snippet.compute(64, "shr.u64", root, abi.REGION_SHIFT)
    )
    snippet.emit("and.b32", region, region, abi.REGIONS - 1)
    first_level = snippet.compute(64, "add.s64", frame.context, abi.SHADOW_OFFSET)
    place = snippet.compute(64, "mad.wide.u32", region, 4, first_level)
    snippet.emit("ld.global.u32", index, snippet.at(place, 0), when=when)
    paged = snippet.compute(1, "setp.ge.u32", index, abi.SHADOW_PAGE_BIT)
    within = snippet.compute(32, "shr.u32", snippet.halves(root)[0], abi.GRANULE_SHIFT - 2)
    snippet.emit("and.b32", within, within, 4 * (_GRANULES - 1))
    # The high half takes back what the page bit adds to the product.
    excess = abi.SHADOW_PAGE_BIT << abi.SHADOW_PAGE_SHIFT >> 32
    snippet.emit("mov.b64", place, f"{{{within}, {snippet.compute(32, 'mov.b32', -excess)}}}")
    snippet.emit("mad.wide.u32", place, index, 1 << abi.SHADOW_PAGE_SHIFT, place)
    snippet.emit("ld.global.u32", index, snippet.at(place, 0), when=paged)


def read_entry(snippet: Snippet, frame: TwinFrame, index: Item, base: str, size: str) -> str:
    """Loads the tagged base and the size. Returns whether the entry is live."""
    near = snippet.compute(32, "min.u32", index, abi.BST_ENTRIES)  # the rest take the slow path
    place = snippet.compute(64, "mad.wide.u32", near, ctypes.sizeof(abi.Entry), frame.context)
    born, freed = snippet.temporary(64), snippet.temporary(64)
    for pair, field in (((base, size), abi.Entry.tagged_base), ((born, freed), abi.Entry.born)):
        where = snippet.at(place, abi.BST_OFFSET + field.offset)
        snippet.emit("ld.global.v2.u64", f"{{{pair[0]}, {pair[1]}}}", where)
    live = snippet.compute(1, "setp.le.u64", born, frame.launch)
    snippet.emit("setp.gt.and.u64", live, freed, frame.launch, live)
    return live


def probe(snippet: Snippet, frame: TwinFrame, root: Item, results: Sequence[str]) -> None:
    """Sets base, size and info, and a predicate if the root is inside a live allocation."""
    base, size, info, found = results
    index = tag_of(snippet, root)
    indirect = snippet.compute(1, "setp.lt.u32", index, abi.FIRST_DIRECT_TAG)
    walk_shadow_map(snippet, frame, root, index, indirect)
    live = read_entry(snippet, frame, index, base, size)
    offset = snippet.compute(64, "sub.s64", root, base)  # huge unless the tags match
    snippet.emit("setp.lt.and.u64", found, offset, size, live)
    snippet.emit("and.b64", base, base, abi.ADDRESS_MASK)
    untagged = snippet.compute(1, "setp.eq.u64", root, base)
    table = origin_bits(abi.Origin.TABLE)
    snippet.emit("selp.b32", info, table | abi.INFO_LOOSE, table, untagged)
    snippet.emit("or.b32", info, info, index)


def call_lookup(
    snippet: Snippet, frame: TwinFrame, root: Item, site: int, results: Sequence[str]
) -> None:
    own = root
    if frame.module.maps_shared:  # the table knows only this block's copy of a shared variable
        own = snippet.compute(64, "mov.b64", root)
        is_shared = snippet.compute(1, "isspacep.shared::cluster", root)
        rank = snippet.compute(32, "mov.u32", "%cluster_ctarank")
        snippet.emit("mapa.u64", own, root, rank, when=is_shared)
    snippet.declare(f".param .align 8 .b8 $bounds[{abi.BOUNDS_BYTES}]")
    arguments = (frame.context, frame.launch, frame.table, site, own)
    snippet.call(frame.routine("lookup"), *arguments, result="$bounds")
    for name, field in zip(
        results, (abi.Bounds.base, abi.Bounds.size, abi.Bounds.info), strict=True
    ):
        snippet.emit(f"ld.param.b{8 * field.size}", name, snippet.at("$bounds", field.offset))
    if frame.may_have_table:
        # A root that only looks out of scope has each access judged by its own address.
        state = snippet.compute(32, "shr.u32", results[2], _STATE_SHIFT)
        strayed = snippet.compute(1, "setp.eq.u32", state, _POPPED >> _STATE_SHIFT)
        snippet.emit("mov.b32", results[2], origin_bits(abi.Origin.MISSING), when=strayed)
    if own is not root:
        snippet.emit("add.s64", results[0], results[0], snippet.compute(64, "sub.s64", root, own))


def _call_unless_null(
    snippet: Snippet, frame: TwinFrame, root: Item, site: int, results: Sequence[str]
) -> None:
    """Null ends every list, so it is worth a short cut."""
    for name, bits in zip(results, (64, 64, 32), strict=True):
        snippet.emit(f"mov.b{bits}", name, 0)
    snippet.leave_if(snippet.compute(1, "setp.eq.u64", root, 0))
    call_lookup(snippet, frame, root, site, results)


def _results(snippet: Snippet) -> list[str]:
    return [snippet.result(64), snippet.result(64), snippet.result(32)]


def _generic_root(op: cucatch.ReadMetadataOp, anchor: Operation) -> SSAValue:
    root, space = op.pointer, op.info.data.space
    if bits_of(root) == 32:
        root = emit_before(anchor, 64, "cvt.u64.u32", root)
    return (
        root
        if space in ("global", "generic")
        else emit_before(anchor, 64, f"cvta.{space}.u64", root)
    )


def lower_lookups(ops: Sequence[cucatch.ReadMetadataOp], frame: TwinFrame) -> list[Metadata]:
    """Neighbouring lookups all probe before any branches, so that their loads overlap."""
    anchor, probes = ops[0], []
    for op in ops:
        root, snippet = _generic_root(op, anchor), Snippet()
        if op.info.data.space in ("global", "generic"):
            probe(snippet, frame, root, [*_results(snippet), snippet.result(1)])
            probes.append((root, snippet.insert_before(anchor)))
        else:
            probes.append((root, []))
    lowered = []
    for op, (root, probed) in zip(ops, probes, strict=True):
        snippet = Snippet()
        results = _results(snippet)
        if probed:
            for name, value in zip(results, probed, strict=False):
                snippet.emit(f"mov.b{bits_of(value)}", name, value)
            snippet.leave_if(snippet.text(probed[3]))
        _call_unless_null(snippet, frame, root, op.info.data.site, results)
        base, size, info = snippet.insert_before(anchor)
        lowered.append(Metadata(base, size, info))
    return lowered


class Memo(NamedTuple):
    """The last allocation found. Snippets overwrite these values: no pass runs after them."""

    tagged_base: SSAValue
    size: SSAValue
    info: SSAValue


def new_memo(anchor: Operation) -> Memo:
    return Memo(*(emit_before(anchor, bits, f"mov.b{bits}", 0) for bits in (64, 64, 32)))


def lower_repeated_lookup(op: cucatch.ReadMetadataOp, frame: TwinFrame, memo: Memo) -> Metadata:
    """In a loop, the next node is usually in the same allocation as the last: remember it."""
    root, (key, span, last_info) = _generic_root(op, op), memo
    snippet = Snippet()
    base, size, info = results = _results(snippet)
    snippet.emit("and.b64", base, key, abi.ADDRESS_MASK)
    snippet.emit("mov.b64", size, span)
    snippet.emit("mov.b32", info, last_info)
    offset = snippet.compute(64, "sub.s64", root, key)
    inside = snippet.compute(1, "setp.lt.u64", offset, span)
    snippet.emit("setp.ne.and.u64", inside, offset, 0, inside)  # a base may also be an end
    snippet.leave_if(inside)
    found = snippet.temporary(1)
    probe(snippet, frame, root, [*results, found])
    tag = snippet.compute(64, "and.b64", root, ~abi.ADDRESS_MASK)
    snippet.emit("or.b64", key, base, tag)
    snippet.emit("selp.b64", span, size, 0, found)
    snippet.emit("mov.b32", last_info, info)
    snippet.leave_if(found)
    _call_unless_null(snippet, frame, root, op.info.data.site, results)
    lowered = snippet.insert_before(op)
    return Metadata(lowered[0], lowered[1], lowered[2])
