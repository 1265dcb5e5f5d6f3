"""One kernel launch: validate it as the driver would, and run its blocks in batches."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

import numpy as np

from cucatch.device import MAX_BLOCK, MAX_BLOCK_THREADS, MAX_GRID, DeviceError, Dim3
from cucatch.frontends.ptx.reader_constants import MalformedError, read_integer
from cucatch.simulator.batch import Batch
from cucatch.simulator.memory import (
    GIB,
    GRID_WORKSPACE,
    LOCAL_END,
    MIB,
    OPEN,
    SHARED_START,
    STACK_TOP,
)
from cucatch.simulator.routine import Routine
from cucatch.simulator.special import MULTIPROCESSORS
from cucatch.simulator.values import WARP, round_up
from cucatch.toolchain.demangle import kernel_name

# The limits of an H100.
MAX_CLUSTER_BLOCKS = 16
MAX_SHARED_BYTES = 227 << 10
MAX_LOCAL_BYTES = 512 << 10
MAX_PARAMETER_BYTES = 32764
MAX_RESIDENT_LANES = MULTIPROCESSORS * 2048

_BATCH_LANES = 1 << 15  # wider vectors fall out of the CPU's cache
_BATCH_REGISTER_BYTES = 256 * MIB
_BATCH_STACK_BYTES = 4 * GIB
_SPARE_STACK_BYTES = 64 << 10  # for recursion and alloca
_SPARE_SHARED_BYTES = 1 << 10  # a small overrun does not fault

# A round runs each resident batch until all its threads give way. In an idle one no memory changed.
_IDLE_ROUNDS_BEFORE_ADMITTING = 16
_ROUNDS_BEFORE_ADMITTING = 256
_IDLE_ROUNDS_BEFORE_GIVING_UP = 1 << 18  # for threads that count their turns while they wait


class Launch:
    def __init__(
        self, kernel: Routine, grid: Dim3, block: Dim3, shared_bytes: int, number: int
    ) -> None:
        footprint = kernel.program.footprint(kernel)
        self.kernel = kernel
        self.memory = kernel.program.memory
        self.cluster: Dim3 = self._directive(".reqnctapercluster") or (1, 1, 1)
        if ".blocksareclusters" in kernel.function.directives:
            grid, block = self._from_clusters(grid, block)
        self.grid: Dim3 = grid
        self.block: Dim3 = block
        self.number: int = number
        self.clock = number << 32
        self.workspace = 0  # where `grid.sync()` counts arrivals
        self.output: list[str] = []
        self.block_threads = math.prod(block)
        self.block_lanes: int = round_up(self.block_threads, WARP)
        self.cluster_blocks: int = math.prod(self.cluster)
        self.dynamic_shared_bytes: int = shared_bytes
        self.shared_end: int = footprint.dynamic_shared_start + shared_bytes
        self.shared_stride = round_up(self.shared_end + _SPARE_SHARED_BYTES, 1 << 10)
        self.shared_addresses = {k: np.array([a]) for k, a in footprint.shared_addresses.items()}
        frames = min(footprint.frame_bytes, MAX_LOCAL_BYTES)
        self.stack_bytes = round_up(LOCAL_END - STACK_TOP + frames + _SPARE_STACK_BYTES, 1 << 10)
        self._validate()
        x, y, z = (blocks // size for blocks, size in zip(grid, self.cluster, strict=True))
        self.clusters: Dim3 = (x, y, z)
        lanes = min(
            _BATCH_LANES,
            _BATCH_REGISTER_BYTES // (4 * footprint.instructions + 1),
            _BATCH_STACK_BYTES // self.stack_bytes,
        )
        clusters = max(lanes // (self.block_lanes * self.cluster_blocks), 1)
        self._batch_blocks = clusters * self.cluster_blocks

    def run(self, arguments: Sequence[bytes], cooperative: bool) -> None:
        self._pass(arguments)
        if cooperative:
            if math.prod(self.grid) * self.block_lanes > MAX_RESIDENT_LANES:
                raise self._refusal(f"a cooperative launch exceeds {MAX_RESIDENT_LANES} threads")
            self.workspace = OPEN + GRID_WORKSPACE.start
            self.memory.zero(self.workspace, len(GRID_WORKSPACE))
        resident: list[Batch] = []
        try:
            with np.errstate(all="ignore"):
                self._run_batches(resident)
        finally:
            for batch in resident:
                batch.close()
            if self.output:
                print("".join(self.output), end="", file=sys.stdout, flush=True)

    def _from_clusters(self, clusters: Dim3, block: Dim3) -> tuple[Dim3, Dim3]:
        """The host's grid counts clusters, and its block of one stands for the required one."""
        required = self._directive(".reqntid")
        if required is None or self._directive(".reqnctapercluster") is None:
            raise self._refusal(".blocksareclusters needs .reqntid and .reqnctapercluster")
        x, y, z = (count * size for count, size in zip(clusters, self.cluster, strict=True))
        return (x, y, z), required if math.prod(block) == 1 else block

    def _run_batches(self, resident: list[Batch]) -> None:
        """One batch at a time, and more only while it may be waiting for later blocks."""
        total = math.prod(self.grid)
        started = rounds = idle_rounds = 0
        states: set[tuple[int, ...]] = set()
        while resident or started < total:
            has_room = started < total and sum(b.width for b in resident) < MAX_RESIDENT_LANES
            stalled = (
                idle_rounds >= _IDLE_ROUNDS_BEFORE_ADMITTING or rounds >= _ROUNDS_BEFORE_ADMITTING
            )
            if not resident or (has_room and stalled):
                resident.append(Batch(self, started, min(self._batch_blocks, total - started)))
                started += resident[-1].blocks
                rounds = idle_rounds = 0
            rounds += 1
            if self._run_round(resident):
                idle_rounds = 0
                states.clear()
                continue
            idle_rounds += 1
            if not has_room and idle_rounds.bit_count() == 1 and idle_rounds > 1:
                state = tuple(batch.fingerprint() for batch in resident)
                if state in states or idle_rounds >= _IDLE_ROUNDS_BEFORE_GIVING_UP:
                    raise resident[0].deadlock()
                states.add(state)

    def _run_round(self, resident: list[Batch]) -> bool:
        """Says whether memory changed or a batch ended."""
        before = (self.memory.changes, len(resident))
        for batch in list(resident):
            batch.advance()
            if not batch.is_spinning:
                batch.close()
                resident.remove(batch)
        return (self.memory.changes, len(resident)) != before

    def _pass(self, arguments: Sequence[bytes]) -> None:
        parameters = self.kernel.function.params
        if len(arguments) != len(parameters):
            raise self._refusal(f"it takes {len(parameters)} arguments, not {len(arguments)}")
        if sum(map(len, arguments)) > MAX_PARAMETER_BYTES:
            raise self._refusal(f"its parameters exceed {MAX_PARAMETER_BYTES} bytes")
        for index, (parameter, data) in enumerate(zip(parameters, arguments, strict=True)):
            if len(data) != parameter.size:
                raise self._refusal(f"argument {index} has {len(data)} bytes, not {parameter.size}")
            address = OPEN + self.kernel.parameter_addresses[parameter.name]
            self.memory.span(address, len(data))[:] = np.frombuffer(data, np.uint8)

    def _validate(self) -> None:
        for name, shape, limits in (
            ("grid", self.grid, MAX_GRID),
            ("block", self.block, MAX_BLOCK),
        ):
            if not all(1 <= size <= limit for size, limit in zip(shape, limits, strict=True)):
                raise self._refusal(f"the {name} {shape} is not between (1, 1, 1) and {limits}")
        most = min(math.prod(self._directive(".maxntid") or MAX_BLOCK), MAX_BLOCK_THREADS)
        if self.block_threads > most:
            raise self._refusal(f"a block of {self.block_threads} threads exceeds its {most}")
        required = self._directive(".reqntid")
        if required and required != tuple(self.block):
            raise self._refusal(f"it requires blocks of {required}, not {self.block}")
        if not 1 <= self.cluster_blocks <= MAX_CLUSTER_BLOCKS or any(
            blocks % size for blocks, size in zip(self.grid, self.cluster, strict=True)
        ):
            raise self._refusal(f"the grid {self.grid} cannot form clusters of {self.cluster}")
        shared = self.shared_end - SHARED_START
        if self.dynamic_shared_bytes < 0 or shared > MAX_SHARED_BYTES:
            raise self._refusal(f"{shared} bytes of shared memory exceed {MAX_SHARED_BYTES}")
        if self.kernel.frame_layout[1] > MAX_LOCAL_BYTES:
            raise self._refusal(f"its local memory exceeds {MAX_LOCAL_BYTES} bytes")

    def _directive(self, name: str) -> Dim3 | None:
        for directive in self.kernel.function.directives:
            keyword, _, numbers = directive.partition(" ")
            if keyword == name:
                try:
                    x, y, z, *_ = *map(read_integer, numbers.split(",")), 1, 1
                except MalformedError as error:
                    raise self._refusal(f"{name}: {error}") from None
                return (x, y, z)
        return None

    def _refusal(self, reason: str) -> DeviceError:
        return DeviceError(f"cannot launch {kernel_name(self.kernel.function.name)}: {reason}")
