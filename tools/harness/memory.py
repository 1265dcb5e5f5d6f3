"""Gives the buffers of a `Launch` real memory, and runs it."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucatch import CucatchError, Sanitizer, Violation
from cucatch.abi import ADDRESS_MASK
from harness.launches import Argument, Buffer, Distance, Launch, Pointer, pointer_to

# The keyword arguments of `Sanitizer` for each way of checking.
SETTINGS: dict[str, dict[str, Any]] = {
    "unoptimised": {"optimize": False},
    "optimised": {"prove": False},
    "default": {},
    "tagged": {"metadata": "tagged"},
    "shadow": {"metadata": "shadow"},
}


class Memory:
    """Buffers in one sanitizer. Plain kernels need `tagged=False`: they cannot strip tags."""

    def __init__(self, sanitizer: Sanitizer, *, tagged: bool = True) -> None:
        self.sanitizer = sanitizer
        self.live: list[Buffer] = []
        self.allocations: dict[Buffer, int] = {}
        self._mask = -1 if tagged else ADDRESS_MASK

    def allocate(self, buffer: Buffer) -> None:
        managed = buffer.home == "managed"
        self.allocations[buffer] = self.sanitizer.malloc(buffer.data.nbytes, managed=managed)
        self.live.append(buffer)

    def upload(self, buffer: Buffer) -> None:
        if buffer.data.nbytes:
            self.sanitizer.write(self.allocations[buffer], self._contents(buffer))

    def place(self, launch: Launch) -> None:
        for buffer in launch.buffers():
            self.allocate(buffer)
        for buffer in launch.buffers():
            self.upload(buffer)

    def free(self, target: Buffer | Pointer) -> None:
        buffer, offset = pointer_to(target)
        self.sanitizer.free(self._base(buffer) + offset)
        if offset == 0 and buffer in self.live:
            self.live.remove(buffer)

    def free_all(self) -> None:
        for buffer in list(self.live):
            self.free(buffer)

    def address(self, buffer: Buffer) -> np.uint64:
        return np.uint64(self.allocations[buffer] & ADDRESS_MASK)

    def arguments(self, launch: Launch) -> tuple[Any, ...]:
        return tuple(self._argument(argument) for argument in launch.arguments)

    def run(self, function: Any, launch: Launch) -> None:
        function(launch.grid, launch.block, self.arguments(launch), shared_mem=launch.shared)

    def outputs(self) -> list[bytes]:
        return [
            self.sanitizer.read(self.allocations[buffer], np.uint8, buffer.data.nbytes).tobytes()
            for buffer in self.live
            if buffer.output and buffer.data.nbytes
        ]

    def _base(self, buffer: Buffer) -> int:
        return buffer.data.ctypes.data if buffer.home == "host" else self.allocations[buffer]

    def _contents(self, buffer: Buffer) -> NDArray[Any]:
        if not buffer.links:
            return buffer.data
        words = buffer.data.copy().reshape(-1).view(np.uint64)
        for link in buffer.links:
            base = np.uint64(self._base(link.target) & self._mask)
            words[link.words] = np.add(base, link.offsets.astype(np.uint64))
        return words

    def _argument(self, argument: Argument) -> Any:
        if isinstance(argument, Buffer) and argument.home == "value":
            raw = self._contents(argument).tobytes()
            return np.frombuffer(raw, [("bytes", np.uint8, len(raw))])[0]
        if isinstance(argument, Buffer | Pointer):
            buffer, offset = pointer_to(argument)
            return np.uint64((self._base(buffer) & self._mask) + offset)
        if isinstance(argument, Distance):
            start, end = (self._base(buffer) & ADDRESS_MASK for buffer in argument)
            return np.int64(end - start)
        if isinstance(argument, np.generic):
            return argument
        return np.int32(argument) if isinstance(argument, int) else np.float32(argument)


class Outcome(NamedTuple):
    violations: list[Violation]
    outputs: list[bytes]


def run_once(sanitizer: Sanitizer, function: Any, launch: Launch, *, tagged: bool) -> Outcome:
    """Runs a launch on fresh buffers."""
    memory = Memory(sanitizer, tagged=tagged)
    memory.place(launch)
    memory.run(function, launch)
    return finish(memory)


def finish(memory: Memory) -> Outcome:
    """Frees everything. A fault is an error here even if a report came with it."""
    outputs = memory.outputs()
    memory.free_all()
    with warnings.catch_warnings(record=True) as faults:
        warnings.simplefilter("always", RuntimeWarning)
        violations = memory.sanitizer.violations()
    if faults:
        raise CucatchError(str(faults[0].message))
    return Outcome(violations, outputs)


def signature(violations: list[Violation]) -> list[tuple[str, str, int, int]]:
    """What must not depend on the settings. Which thread fails first may."""
    counts: dict[tuple[str, str, int], int] = {}
    for violation in violations:
        key = (str(violation.kind), violation.action, violation.line or 0)
        counts[key] = counts.get(key, 0) + violation.count
    return sorted((*key, count) for key, count in counts.items())
