"""Several blocks that run side by side as one vector of lanes, and their scheduler."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from typing import TYPE_CHECKING

import numpy as np

from cucatch import manifest
from cucatch.device import DeviceError, DeviceFault
from cucatch.frontends.ptx.syntax import Instruction, Module
from cucatch.runtime.sources import users_frame
from cucatch.simulator.addressing import STACK_GRANULE
from cucatch.simulator.instructions import compile_block
from cucatch.simulator.memory import STACK_TOP
from cucatch.simulator.routine import Routine
from cucatch.simulator.special import special_register
from cucatch.simulator.threads import Frame, Registers, Threads, merged
from cucatch.simulator.values import Array, FaultError, UnsupportedError, round_up, spread
from cucatch.simulator.waiting import Waiting
from cucatch.toolchain.demangle import kernel_name

if TYPE_CHECKING:
    from cucatch.simulator.launch import Launch

# A loop gives way to the other threads, which it may be waiting for, after this many turns:
_IDLE_TURNS = 16  # that polled memory and changed none (and from then on after each such turn),
_POLLING_TURNS = 256  # that polled memory,
_TURNS = 1 << 13  # or of any kind.

# No assembler has vetted the PTX, so an instruction with the wrong operands fails like this.
_REFUSALS = (UnsupportedError, ArithmeticError, LookupError, TypeError, ValueError)
_MISUSE = "its operands or types are not what the instruction takes"


@dataclass
class _LoopHistory:
    polls: int = -1
    changes: int = -1
    idle_turns: int = 0
    polling_turns: int = 0
    turns: int = 0


class Batch:
    """Each block takes a whole number of warps, so lane // 32 is a warp."""

    def __init__(self, launch: Launch, first_block: int, blocks: int) -> None:
        self.launch: Launch = launch
        self.memory = launch.memory
        self.first_block = first_block
        self.blocks: int = blocks
        self.width = blocks * launch.block_lanes
        self.specials: dict[str, Array] = {}
        self.polls = 0  # reads of memory that another thread may be about to change
        self.stack_depth = 0  # the most bytes of local memory that a thread has used
        self.has_yielded = False
        self._ready: dict[tuple[int, ...], list[Threads]] = {}
        self._queue: list[tuple[int, ...]] = []
        self._yielded: list[tuple[Threads, int]] = []
        self._loops: dict[tuple[int, int], _LoopHistory] = {}
        self._registers: dict[tuple[int, int], Registers] = {}
        self._scratch: dict[str, int] = {}
        lanes = np.arange(self.width).reshape(blocks, -1)[:, : launch.block_threads].ravel()
        self.waiting = Waiting(self, lanes)
        frame = Frame(launch.kernel, self.registers(launch.kernel, 0), (), None, None)
        threads = Threads(self, frame, lanes)
        launch.kernel.enter(threads)
        self.jump(threads, 0)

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

    @property
    def is_spinning(self) -> bool:
        return bool(self._yielded)

    def registers(self, routine: Routine, depth: int) -> Registers:
        key = (routine.number, depth)
        if key not in self._registers:
            self._registers[key] = Registers(routine.views, self.width)
        return self._registers[key]

    def jump(self, threads: Threads, block: int) -> None:
        place = (*threads.frame.path, block)
        if place in self._ready:
            self._ready[place].append(threads)
        else:
            self._ready[place] = [threads]
            heappush(self._queue, place)

    def repeat(self, threads: Threads, header: int) -> None:
        """Take a loop's back edge."""
        key = (threads.frame.routine.number, header)
        loop = self._loops.get(key) or self._loops.setdefault(key, _LoopHistory())
        loop.turns += 1
        gives_way = loop.turns % _TURNS == 0
        if self.polls != loop.polls:
            is_idle = self.memory.changes == loop.changes
            loop.idle_turns += is_idle
            loop.polling_turns += 1
            gives_way |= is_idle and loop.idle_turns >= _IDLE_TURNS
            gives_way |= loop.polling_turns % _POLLING_TURNS == 0
        loop.polls, loop.changes = self.polls, self.memory.changes
        if gives_way:
            self.has_yielded = True
            self._yielded.append((threads, header))
        else:
            self.jump(threads, header)

    def advance(self) -> None:
        """Run until every thread has exited, given way, or waits for one that has."""
        for threads, header in self._yielded:
            self.jump(threads, header)
        self._yielded.clear()
        while self._queue or self.waiting.release():
            place = heappop(self._queue)
            self._run(merged(self._ready.pop(place)), place[-1])
        if self.waiting.live_count and not self._yielded:
            raise self.deadlock()

    def deadlock(self) -> DeviceFault:
        if self._yielded:
            threads, header = self._yielded[0]
            later = threads.frame.routine.blocks[header:]
            instruction = next(item for block in later for item in block.instructions)
            problem = "deadlock: no thread can end the loop"
        else:
            threads, block = self.waiting.first()
            instruction = threads.frame.routine.blocks[block].instructions[-1]
            problem = f"deadlock: not all of the expected threads can reach {instruction.opcode}"
        return DeviceFault(self._describe(problem, threads, 0, instruction))

    def fingerprint(self) -> int:
        """A checksum of the threads' private state."""
        places = [(t.frame.path, header, t.lanes.tobytes()) for t, header in self._yielded]
        arrays = [array for file in self._registers.values() for array in file.storage.values()]
        if "local" in self._scratch:
            size = round_up(self.stack_depth, STACK_GRANULE) * self.width
            arrays.append(self.memory.bytes[self._scratch["local"] :][:size])
        return hash((*places, *(zlib.crc32(array.data) for array in arrays)))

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

    def _run(self, threads: Threads, block: int) -> None:
        routine = threads.frame.routine
        steps = routine.steps.get(block)
        if steps is None:
            steps = routine.steps[block] = compile_block(routine, routine.blocks[block])
        instruction = None
        try:
            for step, instruction in steps:  # noqa: B007
                step(threads)
        except FaultError as fault:
            message = self._describe(str(fault), threads, fault.index, instruction)
            raise DeviceFault(message) from None
        except _REFUSALS as error:
            if instruction is None:
                raise
            reasons = error.args if isinstance(error, UnsupportedError) else (_MISUSE,)
            what = ": ".join((instruction.opcode, *reasons))
            place = _place(routine.program.module, instruction)
            raise DeviceError(f"the simulator cannot run {what}, at {place}") from error

    def _describe(
        self, problem: str, threads: Threads, index: int, instruction: Instruction | None
    ) -> str:
        def coordinates(register: str) -> tuple[int, ...]:
            axes = (special_register(f"{register}.{axis}")(threads) for axis in "xyz")
            return tuple(int(spread(values, threads.count)[index]) for values in axes)

        module = threads.frame.routine.program.module
        text = (
            f"{problem}, in kernel {kernel_name(self.launch.kernel.function.name)}, "
            f"thread {coordinates('%tid')} of block {coordinates('%ctaid')}"
        )
        return text if instruction is None else f"{text}, at {_place(module, instruction)}"


def _place(module: Module, instruction: Instruction) -> str:
    """The user's own line, as in a report. Without line info, that of the PTX being run."""
    frames, position = [], instruction.position
    while position is not None:
        if position.file in module.files and position.line:
            frames.append(manifest.Frame(module.files[position.file], position.line, 0))
        position = position.inlined_at
    if frames:
        frame = users_frame(frames) or frames[0]
        return f"{frame.file}:{frame.line}"
    return f"line {instruction.line} of the PTX that was loaded for {module.name}"
