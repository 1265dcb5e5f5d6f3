"""Chooses between a GPU and the simulator, and holds what differs between them."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from cucatch.device import Device, DeviceError, DeviceModule
from cucatch.errors import CucatchError
from cucatch.runtime.allocator import Allocator

if TYPE_CHECKING:
    from cucatch.runtime.cupy_arrays import CupyArrays

BACKENDS = ("auto", "gpu", "sim")


class Backend:
    name: str
    device: Device
    table_device: Device  # its copies need not wait for kernels
    failure_limit: int  # failures after which one thread counts as a runaway
    architecture: int | None = None
    cupy_arrays: CupyArrays | None = None

    def load(self, ptx: str, name: str, original: str | None) -> DeviceModule:
        return self.device.load(ptx, name)

    def stack_budget(self) -> int:
        """`Context.stack_budget`, for the modules that have been loaded."""
        raise NotImplementedError

    def launcher(self, module: DeviceModule, cooperative: bool) -> Callable[..., None]:
        launch: Callable[..., None] = module.launch
        return functools.partial(launch, cooperative=True) if cooperative else launch

    def watch_frameworks(self, allocator: Allocator, lock: threading.RLock) -> None:
        """Follow allocations that others make on the device."""

    def close(self, *, wait: bool = True) -> None:
        """Give everything back. Without `wait`, keep what a running kernel may be using."""


class _Simulator(Backend):
    name = "sim"
    failure_limit = 1 << 14

    def __init__(self) -> None:
        from cucatch.simulator import SimDevice

        self.device = self.table_device = SimDevice()

    def stack_budget(self) -> int:
        return 32 << 10  # half of what the simulator has for recursion


class _Gpu(Backend):
    name = "gpu"
    failure_limit = 1 << 21

    def __init__(self) -> None:
        from cucatch.runtime.gpu import GpuDevice

        self.device = self._gpu = GpuDevice()
        self.table_device = self._gpu.beside_kernels()
        self.architecture = self._gpu.architecture

    def load(self, ptx: str, name: str, original: str | None) -> DeviceModule:
        return self._gpu.load(ptx, name, original)

    def stack_budget(self) -> int:
        return self._gpu.stack_budget()

    def watch_frameworks(self, allocator: Allocator, lock: threading.RLock) -> None:
        from cucatch.runtime.cupy_arrays import CupyArrays

        self.cupy_arrays = CupyArrays(self._gpu.cupy, self._gpu.ordinal, allocator, lock)

    def close(self, *, wait: bool = True) -> None:
        if self.cupy_arrays is not None:
            self.cupy_arrays.close()
        if wait:
            self._gpu.close()


def open_backend(name: str) -> Backend:
    if name not in BACKENDS:
        raise CucatchError(f"backend must be one of {', '.join(BACKENDS)}, not {name!r}")
    if name == "sim":
        return _Simulator()
    try:
        gpu = _Gpu()
    except DeviceError as error:
        if name == "gpu":
            advice = "the 'sim' backend runs kernels on the CPU"
            raise CucatchError(f"the 'gpu' backend needs a GPU, but {error}; {advice}") from None
        print(f"cucatch: using the CPU simulator (backend 'sim'), as {error}", file=sys.stderr)
        return _Simulator()
    if name == "auto":
        print(f"cucatch: using the GPU (backend 'gpu', sm_{gpu.architecture})", file=sys.stderr)
    return gpu
