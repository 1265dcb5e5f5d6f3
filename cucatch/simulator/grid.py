"""Runs a launch's blocks, in batches."""

from __future__ import annotations

import math
import sys

import numpy as np

from cucatch.simulator.batch import Batch
from cucatch.simulator.launch import MAX_RESIDENT_LANES, Launch
from cucatch.simulator.scheduler import Code, Scheduler

# A round runs each resident batch until all its threads give way. In an idle one no memory changed.
_IDLE_ROUNDS_BEFORE_ADMITTING = 16
_ROUNDS_BEFORE_ADMITTING = 256
_IDLE_ROUNDS_BEFORE_GIVING_UP = 1 << 18  # for threads that count their turns while they wait


def run_grid(launch: Launch, code: Code) -> None:
    resident: list[Scheduler] = []
    try:
        with np.errstate(all="ignore"):
            _run_batches(launch, code, resident)
    finally:
        for scheduler in resident:
            scheduler.batch.close()
        if launch.output:
            print("".join(launch.output), end="", file=sys.stdout, flush=True)


def _run_batches(launch: Launch, code: Code, resident: list[Scheduler]) -> None:
    """One batch at a time, and more only while it may be waiting for later blocks."""
    total = math.prod(launch.grid)
    started = rounds = idle_rounds = 0
    states: set[tuple[int, ...]] = set()
    while resident or started < total:
        has_room = started < total and sum(s.batch.width for s in resident) < MAX_RESIDENT_LANES
        stalled = idle_rounds >= _IDLE_ROUNDS_BEFORE_ADMITTING or rounds >= _ROUNDS_BEFORE_ADMITTING
        if not resident or (has_room and stalled):
            batch = Batch(launch, started, min(launch.batch_blocks, total - started))
            resident.append(Scheduler(batch, code))
            started += batch.blocks
            rounds = idle_rounds = 0
        rounds += 1
        if _run_round(launch, resident):
            idle_rounds = 0
            states.clear()
            continue
        idle_rounds += 1
        if not has_room and idle_rounds.bit_count() == 1 and idle_rounds > 1:
            state = tuple(scheduler.fingerprint() for scheduler in resident)
            if state in states or idle_rounds >= _IDLE_ROUNDS_BEFORE_GIVING_UP:
                raise resident[0].deadlock()
            states.add(state)


def _run_round(launch: Launch, resident: list[Scheduler]) -> bool:
    """Says whether memory changed or a batch ended."""
    before = (launch.memory.changes, len(resident))
    for scheduler in list(resident):
        scheduler.advance()
        if not scheduler.is_spinning:
            scheduler.batch.close()
            resident.remove(scheduler)
    return (launch.memory.changes, len(resident)) != before
