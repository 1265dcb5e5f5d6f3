"""The device code that reads a tensor map, and works out which bytes a tile touches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from cucatch import abi
from cucatch import tensor_maps as maps
from cucatch.dialects import ptx
from cucatch.lowering.snippet import Item, Snippet
from cucatch.tensor_maps import TensorMap

_WORDS = TensorMap.rest.offset // 4


class Rows(NamedTuple):
    """What is left of a tile once it is clipped. No stride is negative, so these are its ends."""

    first: str  # the addresses of two rows
    last: str
    width: str  # of each, in 32 bits
    is_empty: str


class MapReader:
    """It leaves what a caller does not use for ptxas to remove."""

    def __init__(self, snippet: Snippet, words: Sequence[str], rank: int) -> None:
        self._snippet, self._words, self._rank = snippet, words, rank
        compute, flags = snippet.compute, self._word(TensorMap.flags.offset)
        self.base = self._pair(*words[TensorMap.base.offset // 4 :][:2])
        code = compute(32, "bfe.u32", flags, maps.MAP_TYPE_SHIFT, maps.MAP_TYPE_BITS)
        place = compute(32, "mul.lo.u32", code, maps.MAP_ELEMENT_BYTES_BITS)
        entry = compute(32, "cvt.u32.u64", compute(64, "shr.u64", maps.MAP_ELEMENT_BYTES, place))
        self._element = compute(32, "and.b32", entry, (1 << maps.MAP_ELEMENT_BYTES_BITS) - 1)
        form = compute(32, "and.b32", flags, maps.MAP_FORM_MASK)
        self.is_understood = compute(1, "setp.eq.u32", form, rank - 1 << maps.MAP_RANK_SHIFT)
        snippet.emit("setp.ne.and.u32", self.is_understood, self._element, 0, self.is_understood)

    @classmethod
    def of_parameter(cls, snippet: Snippet, base: ptx.ParamOp, rank: int) -> MapReader:
        """`base` loads the map's base."""
        _, name, offset = ptx.template_of(base).brackets[0]
        start = offset - TensorMap.base.offset
        places = (snippet.at(str(name), start + 4 * index) for index in range(_WORDS))
        return cls(snippet, [snippet.compute(32, "ld.param.u32", at) for at in places], rank)

    @classmethod
    def in_memory(cls, snippet: Snippet, address: SSAValue, offset: int, rank: int) -> MapReader:
        """The loads are volatile, as a tensor map's fence leaves stale lines in the L1 cache."""
        words: list[str] = []
        while len(words) < _WORDS:
            four = [snippet.temporary(32) for _ in range(4)]
            where = snippet.at(address, offset + 4 * len(words))
            snippet.emit("ld.volatile.v4.u32", f"{{{', '.join(four)}}}", where)
            words += four
        return cls(snippet, words, rank)

    def box_bytes(self) -> str:
        """What a copy moves in shared memory, or 0 if the map is not understood."""
        snippet, lasts = self._snippet, [self._box_last(axis) for axis in range(self._rank)]
        if self._rank > 1:
            with snippet.only_if(self._skips_elements()):
                for axis in range(1, self._rank):
                    snippet.emit("div.u32", lasts[axis], lasts[axis], self._step(axis))
        size = snippet.compute(32, "selp.b32", self._element, 0, self.is_understood)
        for last in lasts:
            snippet.emit("mad.lo.u32", size, size, last, size)
        return size

    def fits(self, base: Item, size: Item, *, writes: bool) -> str:
        """Whether it is understood, and every tile of it is inside these bounds."""
        snippet, compute = self._snippet, self._snippet.compute
        end = compute(64, "sub.s64", self.base, base)
        fits = compute(1, "setp.le.and.u64", end, size, self.is_understood)
        snippet.emit("add.s64", end, end, self._row_end(self._last_index(0), writes=writes))
        for axis in range(1, self._rank):
            factors = (compute(64, "cvt.u64.u32", self._last_index(axis)), self._stride(axis))
            snippet.emit("setp.eq.and.u64", fits, compute(64, "mul.hi.u64", *factors), 0, fits)
            reach = compute(64, "min.u64", compute(64, "mul.lo.u64", *factors), abi.ADDRESS_MASK)
            snippet.emit("add.s64", end, end, reach)
        return compute(1, "setp.le.and.u64", end, size, fits)

    def rows(self, coordinates: Sequence[Item], *, writes: bool) -> Rows:
        """Addresses wrap, as they do in the hardware: Triton's ragged maps rely on that."""
        snippet, compute = self._snippet, self._snippet.compute
        starts = [compute(32, "mov.b32", coordinate) for coordinate in coordinates]
        # By how many indices each dimension of the box starts before the tensor.
        clipped = [compute(32, "neg.s32", compute(32, "min.s32", start, 0)) for start in starts]
        is_empty = compute(1, "mov.pred", 0)
        if self._rank > 1:
            with snippet.only_if(self._skips_elements()):
                for axis in range(1, self._rank):
                    step = self._step(axis)
                    more = compute(32, "sub.u32", step, 1)
                    snippet.emit("add.u32", clipped[axis], clipped[axis], more)
                    self._round_down(clipped[axis], step)
        lows, spans = [], []
        for axis, (start, before) in enumerate(zip(starts, clipped, strict=True)):
            low = compute(32, "add.u32", start, before)
            box_last, last_index = self._box_last(axis), self._last_index(axis)
            snippet.emit("setp.gt.or.u32", is_empty, before, box_last, is_empty)
            snippet.emit("setp.gt.or.u32", is_empty, low, last_index, is_empty)
            rooms = (
                compute(32, "sub.u32", *pair) for pair in ((box_last, before), (last_index, low))
            )
            lows.append(low)
            spans.append(compute(32, "min.u32", *rooms))
        if self._rank > 1:
            with snippet.only_if(self._skips_elements()):
                for axis in range(1, self._rank):
                    self._round_down(spans[axis], self._step(axis))
        row_start = compute(64, "mul.wide.u32", lows[0], self._element)
        row_end = self._row_end(compute(32, "add.u32", lows[0], spans[0]), writes=writes)
        width = compute(32, "cvt.u32.u64", compute(64, "sub.s64", row_end, row_start))
        first, apart = compute(64, "add.s64", self.base, row_start), compute(64, "mov.b64", 0)
        for axis in range(1, self._rank):
            stride = self._stride(axis)
            for total, count in ((first, lows[axis]), (apart, spans[axis])):
                snippet.emit("mad.lo.u64", total, compute(64, "cvt.u64.u32", count), stride, total)
        return Rows(first, compute(64, "add.s64", first, apart), width, is_empty)

    def _row_end(self, last_index: str, *, writes: bool) -> str:
        snippet = self._snippet
        element = snippet.compute(64, "cvt.u64.u32", self._element)
        end = snippet.compute(64, "mad.wide.u32", last_index, self._element, element)
        if writes:
            snippet.emit("add.s64", end, end, maps.MAP_PIECE_BYTES - 1)
            snippet.emit("and.b64", end, end, -maps.MAP_PIECE_BYTES)
        return end

    def _round_down(self, value: str, step: str) -> None:
        remainder = self._snippet.compute(32, "rem.u32", value, step)
        self._snippet.emit("sub.u32", value, value, remainder)

    def _skips_elements(self) -> str:
        """Few maps do, so the divisions are behind a branch. Dimension 0 never skips any."""
        bits = maps.MAP_STEP_BITS
        gaps = self._bits(TensorMap.steps.offset, bits, (self._rank - 1) * bits)
        return self._snippet.compute(1, "setp.ne.u32", gaps, 0)

    def _step(self, axis: int) -> str:
        gap = self._bits(TensorMap.steps.offset, axis * maps.MAP_STEP_BITS, maps.MAP_STEP_BITS)
        return self._snippet.compute(32, "add.u32", gap, 1)

    def _stride(self, axis: int) -> str:
        bits = maps.MAP_STRIDE_TOP_BITS
        low = self._word(TensorMap.strides.offset + 4 * (axis - 1))
        top = self._bits(TensorMap.stride_tops.offset, (axis - 1) * bits, bits)
        return self._snippet.compute(64, "shl.b64", self._pair(low, top), maps.MAP_STRIDE_SHIFT)

    def _last_index(self, axis: int) -> str:
        return self._word(TensorMap.last_index.offset + 4 * axis)

    def _box_last(self, axis: int) -> str:
        return self._bits(TensorMap.box_last.offset + axis, 0, 8)

    def _bits(self, offset: int, shift: int, count: int) -> str:
        start = 8 * (offset % 4) + shift
        return self._snippet.compute(32, "bfe.u32", self._word(offset), start, count)

    def _word(self, offset: int) -> str:
        return self._words[offset // 4]

    def _pair(self, low: str, high: str) -> str:
        return self._snippet.compute(64, "mov.b64", f"{{{low}, {high}}}")
