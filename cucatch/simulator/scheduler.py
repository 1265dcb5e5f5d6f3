"""Runs a batch's threads: always those at the earliest place, so that they meet again."""

from __future__ import annotations

from collections.abc import Hashable
from heapq import heappop

import numpy as np

from cucatch import manifest
from cucatch.blame import users_frame
from cucatch.device import DeviceError, DeviceFault
from cucatch.frontends.ptx.syntax import Instruction, Module
from cucatch.simulator.batch import Batch
from cucatch.simulator.flow import Block
from cucatch.simulator.instructions import Steps, compile_block
from cucatch.simulator.special import special_register
from cucatch.simulator.stack import push_frame
from cucatch.simulator.threads import Frame, Queues, Threads, merged
from cucatch.simulator.values import FaultError, UnsupportedError, spread
from cucatch.toolchain.demangle import kernel_name

Code = dict[Block, Steps]  # a module's blocks that have been reached

# No assembler has vetted the PTX, so an instruction with the wrong operands fails like this.
_REFUSALS = (UnsupportedError, ArithmeticError, LookupError, TypeError, ValueError)
_MISUSE = "its operands or types are not what the instruction takes"


class Scheduler:
    def __init__(self, batch: Batch, code: Code) -> None:
        self.batch = batch
        self._code = code
        self._program = batch.launch.program
        self._queues = Queues()
        kernel = batch.launch.kernel
        frame = Frame(kernel, batch.registers(kernel, 0), (), None, None)
        threads = Threads(batch, self._queues, frame, batch.lanes)
        push_frame(threads)
        threads.jump(0)

    @property
    def is_spinning(self) -> bool:
        return bool(self._queues.yielded)

    def advance(self) -> None:
        """Run until every thread has exited, given way, or waits for one that has."""
        ready, places, yielded = self._queues.ready, self._queues.places, self._queues.yielded
        for threads, header in yielded:
            threads.jump(header)
        yielded.clear()
        while places or self._release():
            place = heappop(places)
            self._run(merged(ready.pop(place)), place[-1])
        if self.batch.waiting.live_count and not yielded:
            raise self.deadlock()

    def deadlock(self) -> DeviceFault:
        if self._queues.yielded:
            threads, header = self._queues.yielded[0]
            later = threads.frame.routine.blocks[header:]
            instruction = next(item for block in later for item in block.instructions)
            problem = "deadlock: no thread can end the loop"
        else:
            (meeting, _), (threads, *_) = next(iter(self._queues.meetings.items()))
            instruction = threads.frame.routine.blocks[meeting.block].instructions[-1]
            problem = f"deadlock: not all of the expected threads can reach {instruction.opcode}"
        return DeviceFault(self._describe(problem, threads, 0, instruction))

    def fingerprint(self) -> int:
        """A checksum of where the threads are and of their private state."""
        places = [(t.frame.path, header, t.lanes.tobytes()) for t, header in self._queues.yielded]
        return hash((*places, *self.batch.checksums()))

    def _release(self) -> bool:
        """Let go of the threads whose meetings are complete. Says whether there were any."""
        kinds = dict.fromkeys(meeting.kind for meeting, _ in self._queues.meetings)
        return any([self._release_kind(kind) for kind in kinds])

    def _release_kind(self, kind: Hashable) -> bool:
        meetings = self._queues.meetings
        groups = {key: merged(parts) for key, parts in meetings.items() if key[0].kind == kind}
        present = np.zeros(self.batch.width, bool)
        for threads in groups.values():
            present[threads.index] = True
        released = self.batch.waiting.release(kind, present)
        for key, threads in groups.items():
            leaving = released[threads.index]
            del meetings[key]
            if not leaving.all():
                meetings[key] = [threads.subset(~leaving)]
            if leaving.any():
                threads = threads.subset(leaving)
                key[0].finish(threads)
                threads.jump(key[0].following)
        return bool(released.any())

    def _run(self, threads: Threads, rank: int) -> None:
        routine = threads.frame.routine
        block = routine.blocks[rank]
        steps = self._code.get(block)
        if steps is None:
            steps = self._code[block] = compile_block(self._program, routine, block)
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
            place = _place(self._program.module, instruction)
            raise DeviceError(f"the simulator cannot run {what}, at {place}") from error

    def _describe(
        self, problem: str, threads: Threads, index: int, instruction: Instruction | None
    ) -> str:
        def coordinates(register: str) -> tuple[int, ...]:
            axes = (special_register(f"{register}.{axis}")(threads) for axis in "xyz")
            return tuple(int(spread(values, threads.count)[index]) for values in axes)

        module = self._program.module
        text = (
            f"{problem}, in kernel {kernel_name(self.batch.launch.kernel.function.name)}, "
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
