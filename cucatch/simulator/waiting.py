"""Which lanes may go on from a barrier or a warp-wide instruction.

Threads may meet at different instructions. So each leaves its contribution in an array of
the batch when it arrives, and an instruction's `finish` step reads only those arrays.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from cucatch.simulator.launch import Launch
from cucatch.simulator.values import WARP, Array

BARRIERS = 16
BLOCK_BARRIER = "block"
CLUSTER_BARRIER = "cluster"


class Waiting:
    def __init__(self, launch: Launch, blocks: int, lanes: Array) -> None:
        self._launch = launch
        self._blocks = blocks
        self._width = blocks * launch.block_lanes
        self.live_count = len(lanes)
        self.live = np.zeros(self._width, bool)
        self.live[lanes] = True
        self.released = self.live  # during `finish`: the lanes that are leaving with these
        self._arrived: dict[int, Array] = {}  # by barrier: lanes that arrived and did not wait

    @cached_property
    def offers(self) -> Array:
        """What each lane brings to the meeting."""
        return np.zeros(self._width, np.uint64)

    @cached_property
    def awaited(self) -> Array:
        """Each lane's member mask, or the number of its barrier."""
        return np.zeros(self._width, np.uint32)

    @cached_property
    def expected(self) -> Array:
        """By block and barrier, how many threads must arrive. Zero stands for all."""
        return np.zeros((self._blocks, BARRIERS), np.int64)

    @cached_property
    def cluster_phases(self) -> Array:
        """How often each lane has arrived at its cluster's barrier."""
        return np.zeros(self._width, np.int64)

    def arrive(self, lanes: Array, barriers: Array) -> None:
        for barrier in np.unique(barriers).tolist():
            arrived = self._arrived.setdefault(barrier, np.zeros(self._width, bool))
            arrived[lanes[barriers == barrier]] = True

    def release(self, kind: Hashable, present: Array) -> Array:
        """Those of the lanes present whose meetings are complete."""
        if kind == BLOCK_BARRIER:
            self.released = self._past_barriers(present)
        elif kind == CLUSTER_BARRIER:
            self.released = self._past_cluster_barrier(present)
        else:
            self.released = self._past_warp_meetings(present)
        return self.released

    def _past_warp_meetings(self, present: Array) -> Array:
        lanes = np.flatnonzero(present)
        masks = self.awaited[lanes].astype(np.int64)
        _, party = np.unique(lanes // WARP << WARP | masks, return_inverse=True)
        arrived = np.bincount(party, 1 << lanes % WARP).astype(np.int64)[party]
        released = np.zeros_like(present)
        released[lanes] = masks & warp_bits(self.live)[lanes // WARP] & ~arrived == 0
        return released

    def _past_barriers(self, present: Array) -> Array:
        """Hardware counts whole warps: one has arrived once all of its live threads have."""
        live = warp_bits(self.live).reshape(self._blocks, -1)
        released = np.zeros_like(present)
        for barrier in np.unique(self.awaited[present]).tolist():
            waiting = present & (self.awaited == barrier)
            passed = self._arrived.get(barrier)
            here = warp_bits(waiting if passed is None else waiting | passed).reshape(live.shape)
            whole = live & ~here == 0
            arrived = whole & (here != 0)
            expected = self.expected[:, barrier]
            needs_all = (expected == 0) | (expected >= self._launch.block_threads)
            complete = np.where(needs_all, whole.all(1), arrived.sum(1) * WARP >= expected)
            done = (arrived & complete[:, None]).repeat(WARP)
            released |= waiting & done
            if passed is not None:
                passed &= ~done
        return released

    def _past_cluster_barrier(self, present: Array) -> Array:
        size = self._launch.cluster_blocks * self._launch.block_lanes
        phases = np.where(self.live, self.cluster_phases, np.iinfo(np.int64).max)
        slowest = phases.reshape(-1, size).min(1).repeat(size)
        released: Array = present & (self.cluster_phases <= slowest)
        return released


def warp_bits(flags: Array) -> Array:
    """One 32-bit mask for each warp, from one flag for each lane."""
    return np.packbits(flags, bitorder="little").view(np.uint32)
