"""The slow path of final checks, which keeps calls and branches out of them.

A failed one notes where its access went, with a predicated store, and sets a bit. One call then
reports a whole group of them, and finds all else in a table of `NoteRow`s.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.analysis.cfg import Cfg
from cucatch.dialects import checks, cucatch
from cucatch.dialects.checks import Checked
from cucatch.dialects.traits import bits_of
from cucatch.lowering.exactness import Finals
from cucatch.lowering.frame import EXTRA, NOTED, Metadata, TwinFrame
from cucatch.lowering.note_groups import Group, note_groups, slots_for
from cucatch.lowering.snippet import Item, Snippet, emit_before
from cucatch.lowering.support.constants import (
    NOTE_BYTES,
    NOTED_ROOT,
    ROOT_IN_FRAME,
    ROW_HAS_OFFSET,
    NoteRow,
)

# In a function's cold code. ptxas's time grows much faster than the number of predicated stores,
# so further checks fill their slots even if they pass. Only those whose bit is set are read.
#: Beyond {} checks in a function's cold code, each further one costs a store even if it passes.
MOST_PREDICATED_NOTES = 1024


class Failure(NamedTuple):
    """What the report of a check needs, should it fail."""

    check: Checked
    site: int  # with its SITE_* flags
    offset: str | None  # in its object, if its address is not generic
    lead: int  # how far that is past the start of the access
    width: Item


class _Batch:
    """The checks that one call reports."""

    def __init__(self, slots: int, mask: Item) -> None:
        self.mask = mask  # snippets overwrite this value: no pass runs after them
        self.rows = [NoteRow() for _ in range(slots)]
        self.roots: dict[SSAValue, int] = {}  # where the flush puts those that are not arguments'

    @property
    def size(self) -> int:
        return len(self.rows) * NOTE_BYTES + len(self.roots) * abi.BOUNDS_BYTES


class Notes:
    def __init__(
        self, cfg: Cfg, finals: Finals, frame: TwinFrame, metadata: Mapping[SSAValue, Metadata]
    ) -> None:
        self.finals, self._frame, self._metadata = finals, frame, metadata
        self._starts: dict[Operation, Group] = {}
        self._ends: dict[Operation, list[Group]] = {}
        self._places: dict[Operation, tuple[Group, int]] = {}
        self._batches: dict[Group, _Batch] = {}
        self._cold_notes = 0
        for group in note_groups(cfg, finals):
            self._starts[group.start] = group
            self._ends.setdefault(group.end, []).append(group)
            slot = 0
            for final in group.finals:
                self._places[final.op] = (group, slot)
                slot += slots_for(final)
        self.boundaries = self._starts.keys() | self._ends.keys()

    def reach(self, op: Operation) -> None:
        """Call this for each of the `boundaries`, before its own checks are lowered."""
        for group in self._ends.get(op, ()):
            batch, snippet = self._batches.pop(group), Snippet()
            snippet.leave_if(snippet.compute(1, "setp.eq.u32", batch.mask, 0))
            self._flush(snippet, batch)
            snippet.insert_before(op)
        if (started := self._starts.get(op)) is not None:
            self._batches[started] = _Batch(started.slots, emit_before(op, 32, "mov.b32", 0))

    def is_grouped(self, check: Checked) -> bool:
        return check.op in self._places

    def note(self, snippet: Snippet, passes: str, failure: Failure) -> None:
        if self.is_grouped(failure.check):
            group, slot = self._places[failure.check.op]
            batch = self._batches[group]
            is_cold = checks.info_of(failure.check.op).cold
            self._cold_notes += is_cold
            always = is_cold and self._cold_notes > MOST_PREDICATED_NOTES
            _store(snippet, batch, slot, failure, "" if always else f"!{passes}")
            snippet.emit("or.b32", batch.mask, batch.mask, 1 << slot, when=f"!{passes}")
        else:
            batch = _Batch(slots_for(failure.check), 1)
            snippet.leave_if(passes)
            _store(snippet, batch, 0, failure, "")
            self._flush(snippet, batch)

    def _flush(self, snippet: Snippet, batch: _Batch) -> None:
        frame = self._frame
        for root, place in batch.roots.items():
            metadata = self._metadata[root]
            values = (metadata.base_in(snippet, "generic"), metadata.size, metadata.info)
            for field, value in zip(
                (abi.Bounds.base, abi.Bounds.size, abi.Bounds.info), values, strict=True
            ):
                where = snippet.at(NOTED, place + field.offset)
                snippet.emit(f"st.local.b{8 * field.size}", where, value)
        frame.reserve_notes(batch.size)
        extra = snippet.compute(64, "cvta.param.u64", snippet.compute(64, "mov.u64", EXTRA))
        noted = snippet.compute(32, "mov.u32", NOTED)
        snippet.call(frame.routine("flush"), extra, noted, len(frame.module.rows), batch.mask)
        frame.module.rows.extend(batch.rows)


def _store(snippet: Snippet, batch: _Batch, slot: int, failure: Failure, when: str) -> None:
    check, site, offset, lead, width = failure
    row, where = batch.rows[slot], snippet.at(NOTED, slot * NOTE_BYTES)
    row.site, row.skipped = site, check.access.skipped
    if checks.is_chosen_argument(check.metadata):
        place = snippet.at(NOTED, slot * NOTE_BYTES + NOTED_ROOT)
        snippet.emit("st.local.b32", place, _chosen_root(snippet, check.metadata), when=when)
    else:
        row.root = _root(batch, check.metadata)
    if offset is None:
        address: Item = check.address
        if bits_of(check.address) == 32:
            address = snippet.compute(64, "cvt.u64.u32", address)
        snippet.emit("st.local.b64", where, address, when=when)
        row.start = check.access.offset
    else:
        snippet.emit("st.local.b32", where, offset, when=when)
        row.start, row.site = -lead, site | ROW_HAS_OFFSET
    if isinstance(width, int):
        row.width = width
    else:
        snippet.emit("st.local.b32", snippet.at(NOTED, (slot + 1) * NOTE_BYTES), width, when=when)


def _argument_root(source: cucatch.ParamMetadataOp) -> int:
    return abi.TWIN_HEADER_BYTES + source.info.data.index * abi.BOUNDS_BYTES


def _chosen_root(snippet: Snippet, metadata: SSAValue) -> Item:
    """Noting which it was frees the five registers that its bounds would keep until the call."""
    if isinstance(source := metadata.owner, cucatch.ParamMetadataOp):
        return _argument_root(source)
    assert isinstance(source, cucatch.SelectMetadataOp)
    options = _chosen_root(snippet, source.if_true), _chosen_root(snippet, source.if_false)
    return snippet.compute(32, "selp.b32", *options, source.condition)


def _root(batch: _Batch, metadata: SSAValue) -> int:
    if isinstance(source := metadata.owner, cucatch.ParamMetadataOp):
        return _argument_root(source)
    return ROOT_IN_FRAME | batch.roots.setdefault(metadata, batch.size)
