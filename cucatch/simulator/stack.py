"""Each thread's stack of frames in local memory."""

from __future__ import annotations

import numpy as np

from cucatch.simulator.memory import LOCAL_END
from cucatch.simulator.routine import Routine
from cucatch.simulator.threads import Reader, Threads
from cucatch.simulator.values import Array, FaultError


def push_frame(threads: Threads) -> None:
    routine = threads.frame.routine
    if routine.stack_use:
        alignment, base, saved = routine.stack_use
        threads.registers[saved][threads.index] = threads.batch.stack_pointers[threads.index]
        threads.registers[base][threads.index] = push(threads, routine.frame_layout[1], alignment)


def pop_frame(threads: Threads) -> None:
    if stack_use := threads.frame.routine.stack_use:
        saved = threads.registers[stack_use[2]]
        threads.batch.stack_pointers[threads.index] = saved[threads.index]


def frame_address(routine: Routine, name: str) -> Reader:
    base, offset = routine.frame_view, routine.frame_layout[0][name]
    return lambda threads: threads.registers[base][threads.index] + offset


def push(threads: Threads, size: Array | int, alignment: int) -> Array:
    """Take room from each thread's stack, and return its local address."""
    batch = threads.batch
    pointers: Array = batch.stack_pointers[threads.index] - size
    pointers &= -alignment
    overflowing = (LOCAL_END - pointers).view(np.uint64) > batch.launch.stack_bytes
    if np.count_nonzero(overflowing):
        raise FaultError("stack overflow", int(overflowing.argmax()))
    batch.stack_pointers[threads.index] = pointers
    return pointers
