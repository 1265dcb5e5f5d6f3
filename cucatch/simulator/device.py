"""The simulator as a `Device`."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence

import numpy as np

from cucatch.device import DeviceError, Dim3
from cucatch.frontends.ptx.reader import read_module
from cucatch.simulator.grid import run_grid
from cucatch.simulator.launch import Launch
from cucatch.simulator.memory import HEAP, OPEN, OPEN_BYTES, Memory
from cucatch.simulator.program import Program
from cucatch.simulator.scheduler import Code


class SimDevice:
    """Launches run at once, one at a time, on the caller's thread."""

    def __init__(self) -> None:
        self._memory = Memory()
        self._lock = threading.RLock()
        self._launch_numbers = itertools.count(1)

    def allocate(self, size: int, *, managed: bool = False) -> int:
        with self._lock:
            return self._memory.allocate(size)

    def release(self, address: int) -> None:
        with self._lock:
            self._memory.release(address)

    def allocate_mapped(self, size: int) -> tuple[int, memoryview]:
        with self._lock:
            address = self._memory.allocate(size)
            self._memory.zero(address, size)
            return address, self._memory.span(address, size).data

    def write(self, address: int, data: bytes | memoryview) -> None:
        view = memoryview(data)
        source = np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)
        with self._lock:
            self._memory.span(address, len(source))[:] = source

    def read(self, address: int, size: int) -> bytes:
        with self._lock:
            return self._memory.span(address, size).tobytes()

    def fill(self, address: int, word: int, count: int) -> None:
        with self._lock:
            if word:
                self._memory.span(address, 4 * count).view(np.uint32)[:] = word
            else:
                self._memory.zero(address, 4 * count)

    def address_range(self, address: int) -> tuple[int, int] | None:
        with self._lock:
            return self._memory.find(address)

    def open_range(self) -> tuple[int, int]:
        return OPEN, OPEN + OPEN_BYTES

    def heap_size(self) -> int:
        return len(HEAP)

    def load(self, ptx: str, name: str) -> SimModule:
        module = read_module(ptx, name)
        with self._lock, np.errstate(all="ignore"):
            return SimModule(Program(module, self._memory), self._lock, self._launch_numbers)

    def synchronize(self) -> None:
        """Wait for a launch that another host thread is running."""
        with self._lock:
            return


class SimModule:
    def __init__(
        self, program: Program, lock: threading.RLock, launch_numbers: itertools.count[int]
    ) -> None:
        self._program = program
        self._code: Code = {}
        self._lock = lock
        self._launch_numbers = launch_numbers

    def launch(
        self,
        kernel: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: Sequence[bytes],
        *,
        cooperative: bool = False,
    ) -> None:
        routine = self._program.routines.get(kernel)
        if not routine or not routine.function.is_kernel or routine.function.body is None:
            raise DeviceError(f"{self._program.module.name} has no kernel named {kernel}")
        with self._lock:
            number = next(self._launch_numbers)
            launch = Launch(self._program, routine, grid, block, shared_bytes, number)
            launch.prepare(arguments, cooperative)
            run_grid(launch, self._code)
