"""Turns the records of patched machine code into violations.

The device knows only an address and what lies there. Which buffer was meant is judged here.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cucatch import abi
from cucatch.abi import Event, Origin
from cucatch.blame import blamed_frame
from cucatch.manifest import Frame
from cucatch.run import journal
from cucatch.run.supervisor.journal_view import JournalView
from cucatch.runtime import decode
from cucatch.runtime.details import Allocation, Kind
from cucatch.runtime.sources import Sources
from cucatch.runtime.violation import Violation
from cucatch.toolchain.demangle import demangle, plain_name
from cucatch.toolchain.machine_code import MachineCode

_FARTHEST_OVERRUN = 1 << 36
_WENT_AHEAD = "the kernel has no PTX, so the access went ahead, and its buffer is the nearest one"


def is_in_spare_memory(record: abi.Record, view: JournalView) -> bool:
    """The device's tables do not tell what a pool has never handed out from unknown memory."""
    is_unclaimed = decode.origin_of(record) is Origin.MISSING
    return is_unclaimed and view.is_in_segment(record.address, record.launch)


def may_be_sent_later(record: abi.Record, view: JournalView, code: MachineCode | None) -> bool:
    """A kernel that polls the host can be sent a pointer to memory allocated after its launch."""
    given = view.launch(record.launch).allocations
    if decode.origin_of(record) is Origin.TABLE and record.info & abi.INFO_INDEX_MASK in given:
        return False
    listens = code is None or code.listens
    return listens and view.is_allocated_after(record.address, record.launch)


def patch_violation(
    record: abi.Record, view: JournalView, kernel: str, code: MachineCode | None, index: int
) -> Violation:
    """`index` is the allocation that the address belonged to, if the record does not say."""
    launch = view.launch(record.launch)
    allocation = _meant_for(record, view, launch, index)
    kind = Kind.WILD_POINTER
    if allocation is not None:
        kind = Kind.USE_AFTER_FREE if allocation.freed else Kind.OUT_OF_BOUNDS
    offset = None if record.base == abi.NEVER else record.base
    frames = list(_frames(code, offset))
    own = blamed_frame(frames)
    return Violation(
        kind,
        abi.PatchAction(record.site & abi.PATCH_ACTION_MASK).name.lower(),
        record.address,
        record.width,
        kernel=demangle(kernel),
        mangled_kernel=kernel,
        file=own and own.file,
        line=own and own.line,
        thread=(record.thread[0], record.thread[1], record.thread[2]),
        block=(record.block[0], record.block[1], record.block[2]),
        frames=tuple(map(Sources().locate, frames)),
        allocation=allocation,
        host_stack=view.stack(record.caller or launch.stack, plain_name(kernel)),
        note=_WENT_AHEAD * (kind is Kind.OUT_OF_BOUNDS),
        code_offset=offset,
    )


def map_violation(violation: Violation, kernel: str) -> Violation:
    """`violation` has the whole map for its access."""
    return replace(
        violation,
        action="access",
        kernel=demangle(kernel),
        mangled_kernel=kernel,
        note="that is the extent of a tensor map among its arguments; the kernel has no PTX, so "
        "which tiles it copies is not known",
    )


def _meant_for(
    record: abi.Record, view: JournalView, launch: journal.Launch, index: int
) -> Allocation | None:
    address, stamp = record.address, record.launch
    origin = decode.origin_of(record)
    if origin is Origin.HEAP:
        return Allocation(0, record.size, decode.HEAP_BLOCK, freed=record.event == Event.DEAD)
    if origin is Origin.TABLE:
        index = record.info & abi.INFO_INDEX_MASK
    elif record.event == Event.WILD:
        return None
    found = view.allocation(index, stamp)
    if found and found.freed and index in launch.allocations:
        return found
    # Just past a buffer that the kernel was given, there may be anything: freed memory too.
    nearest, distance = view.nearest_live(address, stamp, [*launch.allocations, index])
    if distance > abi.NEIGHBOUR_GAP:
        if found and (found.freed or not view.is_in_segment(address, stamp)):
            return found
        nearest, distance = view.nearest_live(address, stamp)
    return view.allocation(nearest, stamp) if distance <= _FARTHEST_OVERRUN else None


def _frames(code: MachineCode | None, offset: int | None) -> Iterator[Frame]:
    place = code.lines.at(offset) if code and code.lines and offset is not None else None
    while place:
        if place.line:
            yield Frame(place.file, place.line, 0)
        place = place.caller
