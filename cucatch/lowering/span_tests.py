"""The inline test of a check or a guard: whether bytes are inside their object, and aligned."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import checks, cucatch, editing, ptx
from cucatch.lowering import bounds
from cucatch.lowering.alignment import Residue, Residues
from cucatch.lowering.frame import Metadata
from cucatch.lowering.index_tests import IndexTests
from cucatch.lowering.snippet import Item, Snippet, emit_before

_FIXED = (cucatch.ParamMetadataOp, cucatch.ObjectMetadataOp)
_MOST_EARLY_LIMITS = 8  # each takes two of a warp's own registers


class _Test(NamedTuple):
    """What a limit is needed for."""

    anchor: Operation
    span: cucatch.Span
    width: int
    low_bits: Residue | None  # of a parameter, if the limit is to stand for their test too
    is_cold: bool


class SpanTests:
    def __init__(
        self,
        cfg: Cfg,
        variables: Mapping[str, ptx.Declaration],
        metadata: Mapping[SSAValue, Metadata],
    ) -> None:
        self._cfg, self._metadata = cfg, metadata
        self._residues = Residues(cfg, variables)
        self._limits: dict[tuple[object, ...], SSAValue] = {}
        self._early = 0
        self.indices = IndexTests(cfg)

    def guard(self, op: cucatch.InBoundsOp, metadata: Metadata) -> list[SSAValue]:
        span, snippet = op.info.data, Snippet()
        if (quick := self.indices.find(op, span, metadata)) is not None:
            snippet.emit("setp.lt.u32", snippet.result(1), *quick)
        else:
            self.check(snippet, snippet.result(1), op, op, span, metadata, span.end - span.start)
        return snippet.insert_before(op)

    def check(
        self,
        snippet: Snippet,
        passes: str,
        op: cucatch.AccessOp | cucatch.InBoundsOp,
        anchor: Operation,
        span: cucatch.Span,
        metadata: Metadata,
        width: Item,
    ) -> str:
        """As `bounds.test_span`, in a snippet that will stand before `anchor`."""
        address, root = op.address, op.metadata
        if (low_bits := self._low_bits(span, address)) == (None, 0):
            span = span._replace(align=1)
        is_chosen = checks.is_chosen_argument(root) and metadata is self._metadata[root]
        is_shared = isinstance(root.owner, _FIXED) and not isinstance(metadata.size, int)
        if not (is_shared or is_chosen) or not isinstance(width, int):
            return bounds.test_span(snippet, passes, span, address, metadata, width)
        # The bounds of an argument or a variable serve many checks, as the low bits of a root do.
        load = low_bits.source and low_bits.source.owner
        folds = isinstance(load, ptx.ParamOp) and not load.operands
        is_cold = isinstance(op, cucatch.AccessOp) and checks.info_of(op).cold
        test = _Test(anchor, span, width, low_bits if folds else None, is_cold)
        limit = self._limit_for(test, root, metadata)
        offset = bounds.offset_in(snippet, span, address, metadata)
        snippet.emit(f"setp.lt.u{bounds.offset_bits(span)}", passes, offset, limit)
        if not folds:
            bounds.test_alignment(snippet, passes, address, span.align, span.aligned)
        return offset

    def has_whole_words(self, root: SSAValue, word: int) -> bool:
        """Whether an object starts and ends at multiples of `word`, so that none sticks out."""
        source = root.owner
        if not isinstance(source, cucatch.ObjectMetadataOp) or source.info.data.size is None:
            return False
        is_aligned = self._residues.of(source.address, word) == (None, 0)
        return is_aligned and source.info.data.size % word == 0

    def _limit_for(self, test: _Test, root: SSAValue, metadata: Metadata) -> SSAValue:
        bits = bounds.offset_bits(test.span)
        if isinstance(source := root.owner, cucatch.SelectMetadataOp):
            options, which = (source.if_true, source.if_false), source.condition
            limits = [self._limit_for(test, option, self._metadata[option]) for option in options]
            return emit_before(test.anchor, bits, f"selp.b{bits}", *limits, which)
        key = (metadata.size, bits, test.width, test.low_bits and (test.low_bits, test.span.align))
        limit, here = self._limits.get(key), editing.block_of(test.anchor)
        if limit is None or not self._cfg.dominates(editing.block_of(limit), here):
            place = self._place_for_limit(test, root, metadata.size)
            folded = test.low_bits and _read_again(test.low_bits, place)
            limit = self._limits[key] = _limit(place, test.span, metadata, test.width, folded)
        return limit

    def _place_for_limit(self, test: _Test, root: SSAValue, size: Item) -> Operation:
        """At the start, where a warp is together, ptxas works it out once for the warp."""
        entry = self._cfg.entry
        is_known = isinstance(size, SSAValue) and editing.block_of(size) is entry
        is_passed = is_known and isinstance(root.owner, cucatch.ParamMetadataOp)
        is_wanted = not test.is_cold and test.anchor.parent is not entry
        if not (is_passed and is_wanted) or self._early >= _MOST_EARLY_LIMITS:
            return test.anchor
        self._early += 1
        return editing.terminator(entry)

    def _low_bits(self, span: cucatch.Span, address: SSAValue) -> Residue:
        """Of the byte that must be aligned."""
        source, number = self._residues.of(address, span.align)
        return Residue(source, (number + span.aligned) % span.align)


def _read_again(low_bits: Residue, anchor: Operation) -> Residue:
    """Its source is a parameter, which may not have been loaded yet."""
    source = low_bits.source
    assert isinstance(source, OpResult)
    load = editing.insert_before(anchor, editing.copy_op(source.op, {}))
    return low_bits._replace(source=load.results[source.index])


def _limit(
    anchor: Operation, span: cucatch.Span, metadata: Metadata, width: int, low_bits: Residue | None
) -> SSAValue:
    """How many offsets an access may start at: none if the low bits are not zero."""
    snippet, bits = Snippet(), bounds.offset_bits(span)
    size = metadata.size if bits == 64 else bounds.narrowed(snippet, metadata.size)
    fits = snippet.compute(1, f"setp.ge.u{bits}", size, width)
    if low_bits is not None and low_bits.source is not None:
        bounds.test_alignment(snippet, fits, low_bits.source, span.align, low_bits.number)
    count = snippet.compute(bits, f"sub.s{bits}", size, width - 1) if width > 1 else size
    snippet.emit(f"selp.b{bits}", snippet.result(bits), count, 0, fits)
    return snippet.insert_before(anchor)[0]
