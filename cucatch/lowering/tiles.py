"""Lowers the checks of a tensor copy, whose sizes and global addresses are in its map.

No stride is negative, so a tile's first and last rows decide. Addresses wrap at 64 bits, and a map
that is too large is no error until a tile reaches the excess: Triton's ragged maps rely on both.

A copy has up to four accesses: the tile, clipped to the map's dimensions; the bytes of the map that
the hardware reads; the whole box in shared memory; and a load's mbarrier. A store or a reduction
writes each row up to a multiple of 16 bytes, and is skipped if it is refused.

A refused load is moved wholly outside its tensor, so the hardware fills the box and completes the
barrier, in every block of a multicast too. That faults on a null base, so a load with no live
allocation is skipped, and the twin completes its barrier. It cannot do so for a multicast or
`.cta_group::2`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.analysis.cfg import Cfg
from cucatch.dialects import checks, cucatch, editing, ptx
from cucatch.dialects.checks import Checked
from cucatch.dialects.tensor_copies import BOX, TILE, UNKNOWN_MAP_SITE, TensorCopy
from cucatch.dialects.traits import Condition
from cucatch.lowering import accesses, bounds, lookups
from cucatch.lowering.frame import Metadata, TwinFrame
from cucatch.lowering.judged_bytes import field_item
from cucatch.lowering.map_memos import MapMemo, MapMemos
from cucatch.lowering.map_reading import MapReader
from cucatch.lowering.notes import Notes
from cucatch.lowering.snippet import Item, Snippet, emit_before
from cucatch.lowering.span_tests import SpanTests

# No box is longer, so a tile that starts here is wholly outside its tensor.
_OUTSIDE = -256
_Value = TypeVar("_Value", str, SSAValue)


class _Verdict(NamedTuple, Generic[_Value]):
    allowed: _Value
    # False if it is refused and has no live allocation. A GPU faults on a load from a null base,
    # wherever its tile is.
    is_safe_outside: _Value


class Tiles:
    """For the tensor copies of one twin."""

    def __init__(
        self,
        cfg: Cfg,
        metadata: Mapping[SSAValue, Metadata],
        frame: TwinFrame,
        tests: SpanTests,
        notes: Notes,
    ) -> None:
        self._metadata, self._frame, self._tests, self._notes = metadata, frame, tests, notes
        self._memos = MapMemos(cfg, is_kernel=frame.is_kernel)
        self._box_sizes: dict[tuple[Operation, int], SSAValue] = {}

    def lower(self, op: ptx.MemoryOp, copy: TensorCopy, pointers: list[cucatch.AccessOp]) -> None:
        found = [checks.checked_by(pointer) for pointer in pointers]
        sized = {check.access.sized_by_map: check for check in found if check.access.sized_by_map}
        plain = [check.op for check in found if not check.access.sized_by_map]
        verdicts = accesses.judge(op, plain, self._metadata, self._frame, self._tests, self._notes)
        for check in sized.values():
            editing.set_operand(op, check.access.operand, check.address)
        editing.set_operands(op, editing.operands_of(op)[:-1])
        if any(map(_is_checked, sized.values())):
            runs = _all_hold(op, sized[TILE].access.mask, [passes for _, passes in verdicts])
            verdicts += self._judge(op, copy, sized[TILE], sized.get(BOX), runs)
        if verdicts:
            accesses.skip_unless(op, verdicts, self._frame)

    def _judge(
        self, op: Operation, copy: TensorCopy, tile: Checked, box: Checked | None, runs: SSAValue
    ) -> list[tuple[Checked, SSAValue]]:
        """Checks what the map gives the size of. Returns the verdicts that skip the copy."""
        verdict, size = self._read_map(op, copy, tile, runs)
        has_own_barrier = copy.barrier is not None and not (copy.is_multicast or copy.is_paired)
        verdicts = []
        if box is not None and _is_checked(box):
            box = replace(box, access=box.access._replace(length=size))
            metadata = self._metadata[box.metadata]
            passes = accesses.verdict(box, metadata, self._frame, self._tests, self._notes)
            verdicts.append((box, passes))
        if verdict is not None and copy.action != "read":
            verdicts.append((tile, verdict.allowed))
        elif verdict is not None:
            _load_nothing_unless(op, copy, verdict.allowed)
            if has_own_barrier:
                verdicts.append((tile, verdict.is_safe_outside))
        if has_own_barrier:
            passes = _all_hold(op, None, [passes for _, passes in verdicts])
            _complete_unless(op, passes, runs, size)
        return verdicts

    def _read_map(
        self, op: Operation, copy: TensorCopy, tile: Checked, runs: SSAValue
    ) -> tuple[_Verdict[SSAValue] | None, SSAValue]:
        """The tile's verdict, if it is checked; and the box's bytes."""
        snippet, source = Snippet(), tile.address.owner
        if isinstance(source, ptx.ParamOp):
            if not _is_checked(tile):
                return None, self._box_size(source, copy.rank)
            metadata = self._metadata[tile.metadata]
            if checks.info_of(tile.op).freeable:
                metadata = bounds.refreshed(op, metadata, self._frame)
            verdict = _start(snippet, runs)
            reader = MapReader.of_parameter(snippet, source, copy.rank)
            self._test(snippet, verdict, reader, copy, tile, metadata)
            return _Verdict(*snippet.insert_before(op)), self._box_size(source, copy.rank)
        size = snippet.result(32)
        snippet.emit("mov.b32", size, 0)
        verdict = _start(snippet, runs)
        address, writes = op.operands[int(copy.map.base)], copy.action != "read"
        memo = self._memos.for_copy(op, (address, copy.map.offset, copy.rank, writes))
        if memo is not None:
            _leave_if_remembered(snippet, memo, address, size)
        reader = MapReader.in_memory(snippet, address, copy.map.offset, copy.rank)
        snippet.emit("mov.b32", size, reader.box_bytes())
        if _is_checked(tile):
            metadata = self._look_up(snippet, reader.base)
            if memo is not None:
                fits = reader.fits(metadata.base, metadata.size, writes=writes)
                snippet.emit("mov.b64", memo.address, address)
                snippet.emit("selp.b32", memo.box_bytes, size, 0, fits)
            self._test(snippet, verdict, reader, copy, tile, metadata)
        box_bytes, *results = snippet.insert_before(op)
        return _Verdict(*results) if _is_checked(tile) else None, box_bytes

    def _box_size(self, base: ptx.ParamOp, rank: int) -> SSAValue:
        """It is worked out once, where the kernel starts."""
        if (base, rank) not in self._box_sizes:
            snippet = Snippet()
            size = MapReader.of_parameter(snippet, base, rank).box_bytes()
            snippet.emit("mov.b32", snippet.result(32), size)
            [self._box_sizes[base, rank]] = snippet.insert_before(base)
        return self._box_sizes[base, rank]

    def _look_up(self, snippet: Snippet, root: str) -> Metadata:
        """Anything but a live allocation is left for the slow path to find."""
        base, size, info, found = (snippet.temporary(bits) for bits in (*bounds.WIDTHS, 1))
        lookups.probe(snippet, self._frame, root, [base, size, info, found])
        snippet.emit("selp.b64", size, size, 0, found)
        snippet.emit("selp.b32", info, info, bounds.MISSING.info, found)
        return Metadata(base, size, info)

    def _test(
        self,
        snippet: Snippet,
        verdict: _Verdict[str],
        reader: MapReader,
        copy: TensorCopy,
        tile: Checked,
        metadata: Metadata,
    ) -> None:
        frame, compute = self._frame, snippet.compute
        coordinates = [field_item(tile.user, field) for field in copy.coordinates]
        first, last, width, is_empty = reader.rows(coordinates, writes=copy.action != "read")
        room = compute(64, "sub.s64", metadata.size, compute(64, "cvt.u64.u32", width))
        passes = compute(1, "setp.ge.s64", room, 0)
        for row in (first, last):
            offset = compute(64, "sub.s64", row, metadata.base)
            snippet.emit("setp.le.and.u64", passes, offset, room, passes)
        snippet.emit("or.pred", passes, passes, is_empty)
        snippet.leave_if(compute(1, "and.pred", passes, reader.is_understood))
        site = checks.info_of(tile.op).site
        sites = (site | abi.SITE_UNTAGGED, site + UNKNOWN_MAP_SITE)
        chosen = compute(32, "selp.b32", *sites, reader.is_understood)
        where = (frame.context, frame.launch, frame.table, chosen, frame.caller)
        what = (reader.base, first, last, compute(32, "selp.b32", width, 0, reader.is_understood))
        answer = snippet.temporary(32)
        known = (metadata.base, metadata.size, metadata.info)
        snippet.call(frame.routine("tile"), *where, *what, *known, result=answer)
        snippet.emit("setp.ne.u32", verdict.allowed, answer, 0)
        snippet.emit("setp.ne.or.u64", verdict.is_safe_outside, metadata.size, 0, verdict.allowed)


def _is_checked(check: Checked) -> bool:
    return type(check.op) is not cucatch.PointerOp


def _all_hold(anchor: Operation, mask: Condition | None, verdicts: list[SSAValue]) -> SSAValue:
    if mask is None:
        holds = emit_before(anchor, 1, "mov.pred", 1)
    else:
        holds = emit_before(anchor, 1, "not.pred", mask.value) if mask.negated else mask.value
    for passes in verdicts:
        holds = emit_before(anchor, 1, "and.pred", holds, passes)
    return holds


def _start(snippet: Snippet, runs: SSAValue) -> _Verdict[str]:
    """Returns the verdict, which is true so far. Most threads make no copy, and leave here."""
    verdict = _Verdict(snippet.result(1), snippet.result(1))
    for part in verdict:
        snippet.emit("mov.pred", part, 1)
    snippet.leave_unless(snippet.text(runs))
    return verdict


def _leave_if_remembered(snippet: Snippet, memo: MapMemo, address: Item, size: str) -> None:
    snippet.emit("mov.b32", size, memo.box_bytes)
    is_same = snippet.compute(1, "setp.eq.u64", memo.address, address)
    snippet.leave_if(snippet.compute(1, "setp.ne.and.u32", size, 0, is_same))


def _load_nothing_unless(op: Operation, copy: TensorCopy, allowed: SSAValue) -> None:
    """The hardware then fills the box, and completes the barrier in every block that waits."""
    text, (innermost, *others) = ptx.template_of(op), copy.coordinates
    start = emit_before(op, 32, "selp.b32", field_item(op, innermost), _OUTSIDE, allowed)
    old = text.fields[copy.map.field]
    coordinates = ", ".join([f"%{len(op.operands)}", *others])
    new = f"{old.partition(', ')[0]}, {{{coordinates}}}]"
    op.properties["text"] = ptx.template_attr(text.text.replace(old, new))
    editing.add_operands(op, [start])


def _complete_unless(op: Operation, passes: SSAValue, runs: SSAValue, size: SSAValue) -> None:
    snippet = Snippet()
    skipped = snippet.compute(1, "and.pred", snippet.compute(1, "not.pred", passes), runs)
    accesses.complete_barrier(op, snippet, skipped, size)
