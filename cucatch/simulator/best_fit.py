"""A best-fit allocator that, like the driver's, packs blocks and reuses them at once."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort

from cucatch.simulator.values import round_up


class BestFit:
    def __init__(self, start: int, size: int, alignment: int) -> None:
        self.high_water = start
        self._alignment = alignment
        self._starts: list[int] = []  # of live blocks, sorted
        self._sizes: dict[int, int] = {}  # as requested
        self._gaps: list[tuple[int, int]] = []  # size and start, sorted
        self._gap_ends: dict[int, int] = {}  # by start
        self._gap_starts: dict[int, int] = {}  # by end
        self._add_gap(start, start + size)

    def allocate(self, size: int) -> int | None:
        needed = self._rounded(size)
        index = bisect_left(self._gaps, (needed, 0))
        if index == len(self._gaps):
            return None
        start = self._gaps[index][1]
        end = self._remove_gap(start)
        if start + needed < end:
            self._add_gap(start + needed, end)
        insort(self._starts, start)
        self._sizes[start] = size
        self.high_water = max(self.high_water, start + needed)
        return start

    def release(self, start: int) -> int | None:
        """Free a block and return its size, or None if no block starts there."""
        size = self._sizes.pop(start, None)
        if size is None:
            return None
        del self._starts[bisect_left(self._starts, start)]
        end = start + self._rounded(size)
        if end in self._gap_ends:
            end = self._remove_gap(end)
        if start in self._gap_starts:
            start = self._gap_starts[start]
            self._remove_gap(start)
        self._add_gap(start, end)
        return size

    def find(self, address: int) -> tuple[int, int] | None:
        """The start and size of the live block that holds an address."""
        index = bisect_right(self._starts, address)
        if not index:
            return None
        start = self._starts[index - 1]
        size = self._sizes[start]
        return (start, size) if address < start + max(size, 1) else None

    def _rounded(self, size: int) -> int:
        return round_up(max(size, 1), self._alignment)

    def _add_gap(self, start: int, end: int) -> None:
        insort(self._gaps, (end - start, start))
        self._gap_ends[start] = end
        self._gap_starts[end] = start

    def _remove_gap(self, start: int) -> int:
        end = self._gap_ends.pop(start)
        del self._gap_starts[end]
        del self._gaps[bisect_left(self._gaps, (end - start, start))]
        return end
