"""The state that a `Sanitizer` and its kernels share, and what happens when the device faults."""

from __future__ import annotations

import threading
import warnings
import weakref
from dataclasses import replace

from cucatch import abi
from cucatch.device import DeviceError, DeviceFault
from cucatch.errors import CucatchError
from cucatch.runtime.allocator import Allocator, Clock
from cucatch.runtime.backends import Backend
from cucatch.runtime.log import Log, Statistics
from cucatch.runtime.tables import Tables
from cucatch.runtime.violation import Violation, fold
from cucatch.settings import Settings

_FOLD_EVERY = 1024


class Session:
    """Callers hold `lock`, call `begin` first, and hand any `DeviceFault` to `absorb`."""

    def __init__(
        self, backend: Backend, settings: Settings, quarantine: int, seed: int | None, *, tags: bool
    ) -> None:
        self.backend = backend
        self.device = backend.device
        self.settings = settings
        self.lock = threading.RLock()
        self.clock = Clock()
        self.statistics = Statistics()
        self._finaliser = weakref.finalize(self, backend.close)
        self._finaliser.atexit = False
        self.arena = self._allocate_zeroed(abi.ARENA_BYTES)
        self.tables = Tables(backend.table_device, self.arena)
        self.allocator = Allocator(
            self.device,
            self.tables,
            self.clock,
            tags=tags,
            quarantine=quarantine,
            seed=seed,
        )
        self.log = Log(backend.table_device, self.arena, self.allocator, self.statistics)
        self.heap_bytes = 0  # the size of the device heap, once it is tracked
        self.closed = False
        self._found: list[Violation] = []
        self._lost = ""  # why the device can no longer be used
        self._untold = ""  # a fault that the user has not heard of yet
        context = abi.Context(self.log.address, self.log.capacity, *self.device.open_range())
        context.failure_limit = backend.failure_limit
        backend.table_device.write(self.arena, bytes(context))
        backend.watch_frameworks(self.allocator, self.lock)

    def begin(self, *, needs_device: bool = True) -> None:
        if self.closed:
            raise CucatchError("this Sanitizer is closed")
        if self._lost and needs_device:
            raise self._fault(self._lost)
        if self.allocator.inbox:
            self.allocator.read_inbox()

    def record(self, violation: Violation) -> None:
        self._found.append(violation)
        if len(self._found) % _FOLD_EVERY == 0:
            self._found = fold(self._found)

    def collect(self) -> list[Violation]:
        """Wait for the device, and return what is new."""
        if not self.closed and not self._lost:
            self.begin()
            try:
                self.device.synchronize()
                self.clock.finished = self.clock.launched
                self._found += self.log.collect()
            except DeviceFault as fault:
                self.absorb(fault)
        if self._untold and not self._found:
            raise self._fault(self._untold)
        if self._untold:
            message, self._untold = self._untold, ""
            warnings.warn(f"cucatch: {message}", RuntimeWarning, stacklevel=3)
        found, self._found = fold(self._found), []
        return found

    def absorb(self, fault: DeviceFault) -> bool:
        """Keep what the log holds. Returns whether that was anything."""
        if self._lost:
            return False
        violations, explanation = self.log.salvage(fault)
        message = explanation or f"the device faulted: {fault}"
        try:
            self.device.synchronize()
            self.log.reset()
        except DeviceFault:
            message += ". The CUDA context is lost, so this process cannot use the GPU again"
            self._lost = message
        self._untold = message
        self.statistics.faults.append(message)
        if violations:
            last = violations[-1]
            violations[-1] = replace(last, note=f"{last.note}; {message}" if last.note else message)
        self._found += violations
        return bool(violations)

    def pending_fault(self) -> DeviceFault:
        """The error to raise, after `absorb`, from a call that the fault cut short."""
        return self._fault(self._untold or self._lost)

    def update_tables(self) -> None:
        """Make the BST and the shadow map right for the latest launch, which is about to start."""
        if self.backend.cupy_arrays is not None:
            self.backend.cupy_arrays.adopt_older_arrays()
        self.clock.last_lookup = self.clock.launched
        self.tables.update(self.clock.launched << abi.KERNEL_ID_BITS)

    def update_stack_budget(self) -> None:
        """Loading a recursive module enlarges the stack."""
        budget = self.backend.stack_budget().to_bytes(8, "little")
        self.backend.table_device.write(self.arena + abi.Context.stack_budget.offset, budget)

    def track_heap(self) -> None:
        """Give the device heap its shadow. Its size is fixed once a kernel has used it."""
        size = self.device.heap_size()
        granules = 1 << (2 * size // abi.HEAP_GRANULE - 1).bit_length()  # with room to spare
        shadow = self._allocate_zeroed(granules * 4)
        for field, value in (
            (abi.Context.heap_granules, granules),
            (abi.Context.heap_shadow, shadow),
        ):
            self.backend.table_device.write(self.arena + field.offset, value.to_bytes(8, "little"))
        self.heap_bytes = size

    def close(self, *, wait: bool = True) -> None:
        self.closed = True
        if self._finaliser.detach():
            self.backend.close(wait=wait)

    def _fault(self, message: str) -> DeviceFault:
        self._untold = ""
        hint = ". violations() has what was found before that" if self._found else ""
        return DeviceFault(message + hint)

    def _allocate_zeroed(self, size: int) -> int:
        try:
            address = self.device.allocate(size)
        except DeviceFault:
            raise
        except DeviceError as error:
            raise DeviceError(f"cannot allocate {size:,} bytes for tables: {error}") from None
        self.backend.table_device.fill(address, 0, size // 4)
        return address
