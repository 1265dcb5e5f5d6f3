"""What the runtime needs of a back end. The GPU and the simulator both provide it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from cucatch.errors import CucatchError

Dim3 = tuple[int, int, int]

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_BLOCK_THREADS = 1024


class DeviceError(CucatchError):
    """The device refused a module, an allocation or a launch."""


class DeviceFault(DeviceError):
    """A kernel trapped, faulted or deadlocked."""


class DeviceModule(Protocol):
    def launch(
        self, kernel: str, grid: Dim3, block: Dim3, shared_bytes: int, arguments: Sequence[bytes]
    ) -> None:
        """Queue a kernel, given the bytes of each parameter."""


class Device(Protocol):
    """Addresses here never carry tags. Copies are ordered with launches."""

    def allocate(self, size: int, *, managed: bool = False) -> int:
        """Memory aligned to 512 bytes."""

    def release(self, address: int) -> None: ...

    def allocate_mapped(self, size: int) -> tuple[int, memoryview]:
        """Zeroed host memory that kernels can write: its device address, and the host's view."""

    def write(self, address: int, data: bytes | memoryview) -> None: ...

    def read(self, address: int, size: int) -> bytes: ...

    def fill(self, address: int, word: int, count: int) -> None:
        """Store `count` copies of a 32-bit word."""

    def address_range(self, address: int) -> tuple[int, int] | None:
        """The base and size of the device's own allocation at an address."""

    def open_range(self) -> tuple[int, int]:
        """Where valid memory can lie that the runtime was never told about."""

    def heap_size(self) -> int:
        """Bytes available to in-kernel malloc."""

    def load(self, ptx: str, name: str) -> DeviceModule: ...

    def synchronize(self) -> None: ...
