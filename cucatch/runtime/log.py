"""Reads what kernels have recorded, and ties each record to its launch and its allocation."""

from __future__ import annotations

import ctypes
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cucatch import abi
from cucatch.abi import Event, Origin
from cucatch.device import Device, DeviceFault
from cucatch.manifest import Kernel, Manifest
from cucatch.runtime import decode, python_stack
from cucatch.runtime.allocator import Allocator
from cucatch.runtime.blocks import Block
from cucatch.runtime.elements import with_element
from cucatch.runtime.python_stack import RawStack
from cucatch.runtime.sources import Sources
from cucatch.runtime.violation import Violation

LOG_CAPACITY = abi.COUNTERS

_RECORD_BYTES = ctypes.sizeof(abi.Record)
_REMEMBERED_LAUNCHES = 1 << 13  # far more than a device will queue
_BAD_ADDRESS = re.compile(r"illegal (memory )?access")  # not a trap, an assert or a deadlock
_PEEK_EVERY = 1 << 10


@dataclass
class Statistics:
    """How launches were run, and what went unchecked."""

    proved: int = 0  # launches whose every access was proved safe
    partial: int = 0  # launches with a proof of some accesses, which checked what else they could
    checked: int = 0  # launches with every check
    unchecked: int = 0  # launches with no checks and no proof
    # By reason, accesses that were let through as they ran.
    unchecked_events: Counter[str] = field(default_factory=Counter)
    lost_reports: int = 0  # events that found the log full
    # By reason, the partial and checked launches of kernels with accesses that can have no check.
    unchecked_sites: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)  # why the device stopped, each time it did


class LoadedKernel(NamedTuple):
    kernel: Kernel
    manifest: Manifest
    sources: Sources


class _Launch(NamedTuple):
    stack: RawStack
    blocks: Sequence[Block | None]  # for each of the kernel's pointers
    pointers: Sequence[int]


class _Entry(NamedTuple):
    record: abi.Record
    violation: Violation  # for UNCHECKED and RUNAWAY, what it would be if the access was wild


class Log:
    def __init__(
        self, device: Device, arena: int, allocator: Allocator, statistics: Statistics
    ) -> None:
        self._device = device
        self._arena = arena
        self._allocator = allocator
        self._statistics = statistics
        self.capacity = LOG_CAPACITY
        self.address, self._view = device.allocate_mapped(self.capacity * _RECORD_BYTES)
        self._kernels: list[LoadedKernel] = []
        self._manifests: dict[int, Manifest] = {}
        self._launches: dict[int, _Launch] = {}
        self._entries: dict[int, _Entry] = {}  # by position in the log

    def register(self, kernel: LoadedKernel) -> int:
        """The id to put in the stamps of this kernel's launches."""
        self._kernels.append(kernel)
        self._manifests[kernel.manifest.module] = kernel.manifest
        return (len(self._kernels) - 1) & abi.KERNEL_ID_MASK

    def note_launch(
        self, stamp: int, stack: RawStack, blocks: Sequence[Block | None], pointers: Sequence[int]
    ) -> None:
        launches = self._launches
        launches[stamp] = _Launch(stack, blocks, pointers)
        if len(launches) > _REMEMBERED_LAUNCHES + _PEEK_EVERY:
            self._peek()
            for old in list(launches)[:_PEEK_EVERY]:
                del launches[old]

    def collect(self) -> list[Violation]:
        """Empty the log. No kernel may be running."""
        header = self._device.read(self._arena, ctypes.sizeof(abi.Context))
        context = abi.Context.from_buffer_copy(header)
        if not context.logged and not context.uncounted:
            return []
        self._peek()
        table = abi.Counter * abi.COUNTERS
        data = self._device.read(self._arena + abi.COUNTERS_OFFSET, ctypes.sizeof(table))
        counters = table.from_buffer_copy(data)
        violations = []
        for record, violation in self._entries.values():
            count = max(counters[record.counter].count, 1) if record.counter < abi.COUNTERS else 1
            if record.event == Event.UNCHECKED:
                reason = decode.explain_unchecked(record, self._manifest(record))
                self._statistics.unchecked_events[reason] += count
            elif record.event != Event.RUNAWAY:
                violations.append(replace(violation, count=count))
        self.reset()
        self._note_losses(max(context.logged - self.capacity, 0) + context.uncounted)
        return violations

    def salvage(self, fault: DeviceFault) -> tuple[list[Violation], str]:
        """After a fault: the violations, uncounted, and an explanation if the fault was ours."""
        self._peek()
        violations, suspects, explanation = [], [], ""
        for record, violation in self._entries.values():
            if record.event == Event.RUNAWAY:
                kernel = violation.mangled_kernel or ""
                explanation = decode.explain_runaway(record, self._manifest(record), kernel)
            elif record.event == Event.UNCHECKED:
                suspects.append(_Entry(record, violation))
            else:
                violations.append(violation)
        if not explanation and _BAD_ADDRESS.search(str(fault)):
            violations += self._wild_among(suspects)
        self._clear_records()
        return violations, explanation

    def _wild_among(self, suspects: list[_Entry]) -> list[Violation]:
        """Pointers that were let through in good faith, to memory that the driver does not know."""
        try:
            return [v for r, v in suspects if self._device.address_range(r.address) is None]
        except DeviceFault:  # a lost context answers no questions
            last = max(suspects, key=lambda entry: entry.record.launch).record.launch
            note = (
                "no table knew this pointer and the device then faulted, so it is the likely cause"
            )
            return [replace(v, note=note) for r, v in suspects if r.launch == last]

    def _peek(self) -> None:
        """Decode the finished records, while their launches and allocations are remembered."""
        ready = self._view.cast("I")[abi.Record.ready.offset // 4 :: _RECORD_BYTES // 4]
        for position, flag in enumerate(ready.tolist()):
            if flag and position not in self._entries:
                record = abi.Record.from_buffer_copy(self._view, position * _RECORD_BYTES)
                self._entries[position] = _Entry(record, self._decode(record))

    def _manifest(self, record: abi.Record) -> Manifest:
        return self._kernels[int(record.launch) & abi.KERNEL_ID_MASK].manifest

    def _decode(self, record: abi.Record) -> Violation:
        kernel, manifest, sources = self._kernels[record.launch & abi.KERNEL_ID_MASK]
        launch = self._launches.get(record.launch, _Launch((), (), ()))
        if record.event == Event.RUNAWAY:
            record = abi.Record.from_buffer_copy(record)
            record.event = Event.WILD
        block = argument = position = None
        if decode.origin_of(record) is Origin.ARGUMENT:
            position = record.info & abi.INFO_INDEX_MASK
            argument = kernel.pointers[position].parameter
            block = launch.blocks[position] if launch.blocks else None
        else:
            block = self._looked_up_block(record)
        violation = decode.decode_record(
            record,
            manifest,
            kernel.name,
            block.describe(record.launch) if block else None,
            argument=argument,
            host_stack=python_stack.resolve(launch.stack),
            sources=sources,
            manifests=self._manifests,
        )
        return with_element(
            violation, record.address, launch.pointers, kernel, manifest, sources, position
        )

    def _looked_up_block(self, record: abi.Record) -> Block | None:
        origin = decode.origin_of(record)
        if origin in (Origin.OBJECT, Origin.BOUNDARY, Origin.HEAP):
            return None
        allocator, stamp = self._allocator, record.launch
        found = allocator.find_by_base(record.base, stamp) if origin is Origin.TABLE else None
        # A direct tag may have passed to another allocation since the pointer's own was freed.
        is_direct = record.address >> abi.TAG_SHIFT >= abi.FIRST_DIRECT_TAG
        if found and (
            not is_direct or found.start <= record.address & abi.ADDRESS_MASK < found.end
        ):
            return found
        return allocator.find_freed(record.address, stamp) or found

    def _note_losses(self, lost: int) -> None:
        if lost:
            self._statistics.lost_reports += lost
            warnings.warn(
                f"cucatch: the log filled up, and {lost:,} more events were not reported; "
                "call violations() more often to see them",
                RuntimeWarning,
                stacklevel=2,
            )

    def _clear_records(self) -> None:
        self._view[:] = bytes(len(self._view))
        self._entries.clear()

    def reset(self) -> None:
        self._device.fill(
            self._arena + abi.COUNTERS_OFFSET, 0, abi.COUNTERS * ctypes.sizeof(abi.Counter) // 4
        )
        for counter in (abi.Context.logged, abi.Context.uncounted):
            self._device.write(self._arena + counter.offset, bytes(8))
        self._clear_records()
