"""Several blocks that run side by side as one vector of lanes: their registers and memory."""

from __future__ import annotations

import zlib
from functools import cached_property

import numpy as np

from cucatch.device import DeviceError
from cucatch.simulator.launch import Launch
from cucatch.simulator.memory import STACK_TOP
from cucatch.simulator.register_file import Registers
from cucatch.simulator.routine import Routine
from cucatch.simulator.values import Array, round_up
from cucatch.simulator.waiting import Waiting

# The stacks of a batch are interleaved in granules, top first: only the depth in use is touched.
STACK_GRANULE = 16


class Batch:
    """Each block takes a whole number of warps, so lane // 32 is a warp."""

    def __init__(self, launch: Launch, first_block: int, blocks: int) -> None:
        self.launch = launch
        self.memory = launch.memory
        self.first_block = first_block
        self.blocks = blocks
        self.width = blocks * launch.block_lanes
        self.specials: dict[str, Array] = {}
        self.polls = 0  # reads of memory that another thread may be about to change
        self.stack_depth = 0  # the most bytes of local memory that a thread has used
        self.has_yielded = False
        self._registers: dict[tuple[int, int], Registers] = {}
        self._scratch: dict[str, int] = {}
        self.lanes = np.arange(self.width).reshape(blocks, -1)[:, : launch.block_threads].ravel()
        self.waiting = Waiting(launch, blocks, self.lanes)

    @cached_property
    def shared_starts(self) -> Array:
        stride = self.launch.shared_stride
        start = self._reserve("shared", self.blocks * stride)
        return (start + np.arange(self.blocks) * stride).repeat(self.launch.block_lanes)

    @cached_property
    def stack_starts(self) -> Array:
        start = self._reserve("local", self.width * self.launch.stack_bytes)
        return start + np.arange(self.width) * STACK_GRANULE

    @cached_property
    def stack_pointers(self) -> Array:
        return np.full(self.width, STACK_TOP)

    def registers(self, routine: Routine, depth: int) -> Registers:
        key = (routine.number, depth)
        if key not in self._registers:
            self._registers[key] = Registers(routine.views, self.width)
        return self._registers[key]

    def checksums(self) -> list[int]:
        """Of the threads' private state."""
        arrays = [array for file in self._registers.values() for array in file.storage.values()]
        if "local" in self._scratch:
            size = round_up(self.stack_depth, STACK_GRANULE) * self.width
            arrays.append(self.memory.bytes[self._scratch["local"] :][:size])
        return [zlib.crc32(array.data) for array in arrays]

    def close(self) -> None:
        for start in self._scratch.values():
            self.memory.scratch.release(start)
        self._scratch.clear()
        self._registers.clear()
        self.specials.clear()

    def _reserve(self, space: str, size: int) -> int:
        start = self.memory.scratch.allocate(size)
        if start is None:
            raise DeviceError(f"the simulator has run out of {space} memory")
        self._scratch[space] = start
        return start
