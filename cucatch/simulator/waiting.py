"""Threads that wait for each other: at barriers, and at warp-wide instructions.

Threads may meet at different instructions. So each leaves its contribution in an array of
the batch when it arrives, and an instruction's `finish` step reads only those arrays.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cucatch.simulator.threads import Step, Threads, merged
from cucatch.simulator.values import WARP, Array

if TYPE_CHECKING:
    from cucatch.simulator.batch import Batch

BARRIERS = 16
BLOCK_BARRIER = "block"
CLUSTER_BARRIER = "cluster"


class Meeting(NamedTuple):
    """An instruction at which threads wait."""

    kind: Hashable  # threads at instructions of the same kind can meet
    block: int
    following: int
    finish: Step


class Waiting:
    def __init__(self, batch: Batch, lanes: Array) -> None:
        self.live_count = len(lanes)
        self.live = np.zeros(batch.width, bool)
        self.live[lanes] = True
        self.released = self.live  # during `finish`: the lanes that are leaving with these
        self._batch = batch
        self._groups: dict[tuple[Meeting, tuple[int, ...]], list[Threads]] = {}
        self._arrived: dict[int, Array] = {}  # by barrier: lanes that arrived and did not wait

    @cached_property
    def offers(self) -> Array:
        """What each lane brings to the meeting."""
        return np.zeros(self._batch.width, np.uint64)

    @cached_property
    def awaited(self) -> Array:
        """Each lane's member mask, or the number of its barrier."""
        return np.zeros(self._batch.width, np.uint32)

    @cached_property
    def expected(self) -> Array:
        """By block and barrier, how many threads must arrive. Zero stands for all."""
        return np.zeros((self._batch.blocks, BARRIERS), np.int64)

    @cached_property
    def cluster_phases(self) -> Array:
        """How often each lane has arrived at its cluster's barrier."""
        return np.zeros(self._batch.width, np.int64)

    def exit(self, threads: Threads) -> None:
        self.live_count -= threads.count
        self.live[threads.index] = False

    def arrive(self, lanes: Array, barriers: Array) -> None:
        for barrier in np.unique(barriers).tolist():
            arrived = self._arrived.setdefault(barrier, np.zeros(self._batch.width, bool))
            arrived[lanes[barriers == barrier]] = True

    def meet(self, threads: Threads, meeting: Meeting, *, complete: bool) -> None:
        """Wait, unless the caller knows that nobody is missing."""
        if complete:
            self.released = self.live
            meeting.finish(threads)
            self._batch.jump(threads, meeting.following)
        else:
            self._groups.setdefault((meeting, threads.frame.path), []).append(threads)

    def first(self) -> tuple[Threads, int]:
        (meeting, _), groups = next(iter(self._groups.items()))
        return groups[0], meeting.block

    def release(self) -> bool:
        """Let go of the threads whose meetings are complete. Says whether there were any."""
        kinds = dict.fromkeys(meeting.kind for meeting, _ in self._groups)
        return any([self._release_kind(kind) for kind in kinds])

    def _release_kind(self, kind: Hashable) -> bool:
        groups = {key: merged(parts) for key, parts in self._groups.items() if key[0].kind == kind}
        present = np.zeros(self._batch.width, bool)
        for threads in groups.values():
            present[threads.index] = True
        if kind == BLOCK_BARRIER:
            self.released = self._past_barriers(present)
        elif kind == CLUSTER_BARRIER:
            self.released = self._past_cluster_barrier(present)
        else:
            self.released = self._past_warp_meetings(present)
        for key, threads in groups.items():
            leaving = self.released[threads.index]
            del self._groups[key]
            if not leaving.all():
                self._groups[key] = [threads.subset(~leaving)]
            if leaving.any():
                threads = threads.subset(leaving)
                key[0].finish(threads)
                self._batch.jump(threads, key[0].following)
        return bool(self.released.any())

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
        batch = self._batch
        live = warp_bits(self.live).reshape(batch.blocks, -1)
        released = np.zeros_like(present)
        for barrier in np.unique(self.awaited[present]).tolist():
            waiting = present & (self.awaited == barrier)
            passed = self._arrived.get(barrier)
            here = warp_bits(waiting if passed is None else waiting | passed).reshape(live.shape)
            whole = live & ~here == 0
            arrived = whole & (here != 0)
            expected = self.expected[:, barrier]
            needs_all = (expected == 0) | (expected >= batch.launch.block_threads)
            complete = np.where(needs_all, whole.all(1), arrived.sum(1) * WARP >= expected)
            done = (arrived & complete[:, None]).repeat(WARP)
            released |= waiting & done
            if passed is not None:
                passed &= ~done
        return released

    def _past_cluster_barrier(self, present: Array) -> Array:
        launch = self._batch.launch
        size = launch.cluster_blocks * launch.block_lanes
        phases = np.where(self.live, self.cluster_phases, np.iinfo(np.int64).max)
        slowest = phases.reshape(-1, size).min(1).repeat(size)
        released: Array = present & (self.cluster_phases <= slowest)
        return released


def warp_bits(flags: Array) -> Array:
    """One 32-bit mask for each warp, from one flag for each lane."""
    return np.packbits(flags, bitorder="little").view(np.uint32)


def member_bits(threads: Threads) -> Array:
    """For each warp of the batch, the mask of its lanes that are in a group."""
    flags = np.zeros(threads.batch.width, bool)
    flags[threads.index] = True
    return warp_bits(flags)
