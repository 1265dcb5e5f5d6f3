"""Writes the sizes that a tensor map in a kernel's parameters gives, as steps of a launch proof."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from cucatch import tensor_maps as maps
from cucatch.dialects.tensor_copies import TILE
from cucatch.manifest import Step
from cucatch.tensor_maps import TensorMap

LARGEST_SIZE = 1 << 80
# The reach of a map that is not understood. No allocation is as large.
_TOO_FAR = 1 << 47


class MapLeaf(NamedTuple):
    """The key of a leaf: how far any tile can reach from the map's base, or the box's bytes."""

    part: str  # as `Access.sized_by_map`
    start: int  # of the map, in the packed parameters
    rank: int
    writes: bool


class MapSteps:
    """Each method returns the index of a step."""

    def __init__(self, leaf: MapLeaf, step: Callable[[Step, int, int], int]) -> None:
        self._leaf, self._step = leaf, step

    def size(self) -> int:
        return self._reach() if self._leaf.part == TILE else self._box_bytes()

    def _reach(self) -> int:
        row = self._times(self._plus(self._last_index(0), self._number(1)), self._element_bytes())
        if self._leaf.writes:
            padded = self._plus(row, self._number(maps.MAP_PIECE_BYTES - 1))
            piece = self._number(maps.MAP_PIECE_BYTES)
            row = self._times(self._step(Step.DIVIDE, padded, piece), piece)
        outer = range(1, self._leaf.rank)
        reach = self._plus(row, *(self._times(self._last_index(i), self._stride(i)) for i in outer))
        return self._step(Step.MAXIMUM, reach, self._times(self._doubt(), self._number(_TOO_FAR)))

    def _box_bytes(self) -> int:
        counts = []
        for axis in range(self._leaf.rank):
            last = self._read(TensorMap.box_last.offset + axis, 1)
            if axis:
                steps = self._read(TensorMap.steps.offset, 2)
                gap = self._bits(steps, axis * maps.MAP_STEP_BITS, maps.MAP_STEP_BITS)
                last = self._step(Step.DIVIDE, last, self._plus(gap, self._number(1)))
            counts.append(self._plus(last, self._number(1)))
        return self._times(self._element_bytes(), *counts)

    def _doubt(self) -> int:
        """Positive if the map is not understood, and otherwise not."""
        rank = self._flag(maps.MAP_RANK_SHIFT, maps.MAP_RANK_BITS)
        excess = self._plus(rank, self._number(1 - self._leaf.rank))
        unsized = self._plus(self._number(1), self._times(self._element_bytes(), self._number(-1)))
        kind = (bit for bit in range(maps.MAP_RANK_SHIFT) if maps.MAP_KIND_MASK >> bit & 1)
        form = self._plus(
            *(self._flag(bit, 1) for bit in kind),
            self._flag(maps.MAP_INTERLEAVE_SHIFT, maps.MAP_INTERLEAVE_BITS),
            self._times(excess, excess),
        )
        return self._step(Step.MAXIMUM, form, unsized)

    def _element_bytes(self) -> int:
        """No step shifts by a variable, so the table is divided once for each bit of the code."""
        table = self._number(maps.MAP_ELEMENT_BYTES)
        for bit in range(maps.MAP_TYPE_BITS):
            factor = self._number(1 << (maps.MAP_ELEMENT_BYTES_BITS << bit))
            chosen = self._times(self._flag(maps.MAP_TYPE_SHIFT + bit, 1), factor)
            divisor = self._step(Step.MAXIMUM, chosen, self._number(1))
            table = self._step(Step.DIVIDE, table, divisor)
        return self._bits(table, 0, maps.MAP_ELEMENT_BYTES_BITS)

    def _stride(self, axis: int) -> int:
        low = self._read(TensorMap.strides.offset + 4 * (axis - 1), 4)
        tops, width = self._read(TensorMap.stride_tops.offset, 4), maps.MAP_STRIDE_TOP_BITS
        top = self._times(self._bits(tops, (axis - 1) * width, width), self._number(1 << 32))
        return self._times(self._plus(low, top), self._number(1 << maps.MAP_STRIDE_SHIFT))

    def _last_index(self, axis: int) -> int:
        return self._read(TensorMap.last_index.offset + 4 * axis, 4)

    def _flag(self, shift: int, count: int) -> int:
        return self._bits(self._read(TensorMap.flags.offset, 4), shift, count)

    def _read(self, offset: int, size: int) -> int:
        return self._step(Step.UNSIGNED, self._leaf.start + offset, size)

    def _bits(self, word: int, shift: int, count: int) -> int:
        shifted = self._step(Step.DIVIDE, word, self._number(1 << shift)) if shift else word
        return self._step(Step.WRAP_UNSIGNED, shifted, count)

    def _number(self, number: int) -> int:
        return self._step(Step.CONSTANT, number, 0)

    def _plus(self, *terms: int) -> int:
        return reduce(lambda a, b: self._step(Step.ADD, a, b), terms)

    def _times(self, *factors: int) -> int:
        return reduce(lambda a, b: self._step(Step.MULTIPLY, a, b), factors)
