"""One kernel launch: its shape and its arguments, which are validated as the driver would."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from cucatch.device import MAX_BLOCK, MAX_BLOCK_THREADS, MAX_GRID, DeviceError, Dim3
from cucatch.frontends.ptx.reader_constants import MalformedError, read_integer
from cucatch.simulator.memory import (
    GIB,
    GRID_WORKSPACE,
    LOCAL_END,
    MIB,
    OPEN,
    SHARED_START,
    STACK_TOP,
)
from cucatch.simulator.program import Program
from cucatch.simulator.routine import Routine
from cucatch.simulator.values import WARP, round_up
from cucatch.toolchain.demangle import kernel_name

# The limits of an H100.
MULTIPROCESSORS = 132
MAX_CLUSTER_BLOCKS = 16
MAX_SHARED_BYTES = 227 << 10
MAX_LOCAL_BYTES = 512 << 10
MAX_PARAMETER_BYTES = 32764
MAX_RESIDENT_LANES = MULTIPROCESSORS * 2048

_BATCH_LANES = 1 << 15  # wider vectors fall out of the CPU's cache
_BATCH_REGISTER_BYTES = 256 * MIB
_BATCH_STACK_BYTES = 4 * GIB
#: A thread's stack has {:bytes} beyond its functions' own frames.
_SPARE_STACK_BYTES = 64 << 10  # for recursion and alloca
_SPARE_SHARED_BYTES = 1 << 10  # a small overrun does not fault


class Launch:
    def __init__(
        self,
        program: Program,
        kernel: Routine,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        number: int,
    ) -> None:
        footprint = program.footprint(kernel)
        self.program = program
        self.kernel = kernel
        self.memory = program.memory
        self.cluster: Dim3 = self._directive(".reqnctapercluster") or (1, 1, 1)
        if ".blocksareclusters" in kernel.function.directives:
            grid, block = self._from_clusters(grid, block)
        self.grid = grid
        self.block = block
        self.number = number
        self.clock = number << 32
        self.workspace = 0  # where `grid.sync()` counts arrivals
        self.output: list[str] = []
        self.block_threads = math.prod(block)
        self.block_lanes = round_up(self.block_threads, WARP)
        self.cluster_blocks = math.prod(self.cluster)
        self.dynamic_shared_bytes = shared_bytes
        self.shared_end = footprint.dynamic_shared_start + shared_bytes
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
        self.batch_blocks = clusters * self.cluster_blocks

    def prepare(self, arguments: Sequence[bytes], cooperative: bool) -> None:
        self._pass(arguments)
        if cooperative:
            if math.prod(self.grid) * self.block_lanes > MAX_RESIDENT_LANES:
                raise self._refusal(f"a cooperative launch exceeds {MAX_RESIDENT_LANES} threads")
            self.workspace = OPEN + GRID_WORKSPACE.start
            self.memory.zero(self.workspace, len(GRID_WORKSPACE))

    def _from_clusters(self, clusters: Dim3, block: Dim3) -> tuple[Dim3, Dim3]:
        """The host's grid counts clusters, and its block of one stands for the required one."""
        required = self._directive(".reqntid")
        if required is None or self._directive(".reqnctapercluster") is None:
            raise self._refusal(".blocksareclusters needs .reqntid and .reqnctapercluster")
        x, y, z = (count * size for count, size in zip(clusters, self.cluster, strict=True))
        return (x, y, z), required if math.prod(block) == 1 else block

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
