"""Turns a process's device records and host errors into violations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from cucatch import abi
from cucatch.abi import Origin
from cucatch.blame import blamed_frame, is_library
from cucatch.manifest import Kernel, Manifest
from cucatch.run import journal
from cucatch.run.compiling.plans import Description
from cucatch.run.compiling.service import Compiler
from cucatch.run.journal import HostAction, MapUse, Placing
from cucatch.run.supervisor import lifetimes, patch_records
from cucatch.run.supervisor.faults import FaultLaunch
from cucatch.run.supervisor.journal_view import JournalView
from cucatch.run.supervisor.suppressions import Suppression, suppression_for
from cucatch.run.supervisor.waivers import waived_kinds, waiver_table
from cucatch.runtime import decode
from cucatch.runtime.details import Allocation, Kind, Reuse, Stack
from cucatch.runtime.elements import with_element
from cucatch.runtime.sources import Sources
from cucatch.runtime.violation import Violation
from cucatch.toolchain.demangle import demangle, plain_name
from cucatch.toolchain.machine_code import MachineCode

_NO_LINES = "that is a line of PTX: if nvcc built it, -lineinfo gives source lines"
_NO_MANIFEST = Manifest(0, "", (), (), ())
_NO_KERNEL = Kernel("", None, None, (), (), None, False, False)


class RecordReader:
    def __init__(self, view: JournalView, compiler: Compiler) -> None:
        self._view, self._compiler = view, compiler

    def kernel_name(self, record: abi.Record) -> str:
        return self._name(record.launch & abi.KERNEL_ID_MASK)

    def manifest(self, record: abi.Record) -> Manifest:
        kernel = record.launch & abi.KERNEL_ID_MASK
        return self._own_module(kernel).manifest or _NO_MANIFEST

    def is_unchecked(self, record: abi.Record) -> bool:
        """Whether it is of an access that could not be judged. Of machine code, we know more."""
        is_unchecked = bool(record.event == abi.Event.UNCHECKED)
        if record.module != abi.PATCH_MODULE:
            return is_unchecked
        if is_unchecked and not patch_records.is_in_spare_memory(record, self._view):
            return True
        code = self._machine_code(record.launch & abi.KERNEL_ID_MASK)
        return patch_records.may_be_sent_later(record, self._view, code)

    def map_use(self, kernel: int) -> MapUse:
        code = self._machine_code(kernel)
        if code is None:
            return MapUse.UNKNOWN
        return MapUse.SOME if code.uses_tensor_maps else MapUse.NONE

    def fault_launch(self, error: str, suspect: journal.Suspect) -> FaultLaunch:
        name = self._name(suspect.kernel)
        stack = self._view.stack(suspect.stack, plain_name(name))
        kernel = name if suspect.graph_kernels <= 1 else None
        return FaultLaunch(error, kernel, bool(suspect.graph_kernels), stack)

    def device_error(self, record: abi.Record, index: int = abi.NO_ENTRY) -> Violation:
        """`index` is the allocation that the address belonged to, if the record does not say."""
        kernel = record.launch & abi.KERNEL_ID_MASK
        if record.module == abi.PATCH_MODULE:
            name, code = self._name(kernel), self._machine_code(kernel)
            return patch_records.patch_violation(record, self._view, name, code, index)
        launch = self._view.launch(record.launch)
        if decode.origin_of(record) in (Origin.ARGUMENT, Origin.TABLE):
            index = record.info & abi.INFO_INDEX_MASK
        heap_modules = {record.allocated_at >> 32, record.freed_at >> 32} - {0}
        violation = decode.decode_record(
            record,
            self.manifest(record),
            self._name(kernel),
            self._allocation_of(record, index),
            host_stack=self._view.stack(launch.stack, plain_name(self._name(kernel))),
            sources=Sources(self._own_module(kernel).sources),
            manifests={m: self._module(m).manifest or _NO_MANIFEST for m in heap_modules},
        )
        if violation.argument is None and decode.origin_of(record) is Origin.ARGUMENT:
            pointers = self._kernel(kernel).pointers
            pairs = zip(pointers, launch.allocations, strict=False)
            parameters = {pointer.parameter for pointer, passed in pairs if passed == index}
            # A pointer that the journal has no room for may lead to the same allocation.
            if len(parameters) == 1 and len(pointers) <= journal.LAUNCH_POINTERS:
                violation = replace(violation, argument=parameters.pop())
        if violation.kind is Kind.OUT_OF_BOUNDS and violation.space == "global":
            reached = self._view.other_allocation(violation.address, record.launch, index)
            if reached and reached.base != record.base:
                line = suppression_for(violation)
                violation = replace(violation, reached=reached, suppression=line)
        violation = self._with_element(violation, record, launch)
        return self._with_advice(self._with_argument_name(violation, kernel), kernel)

    def waivers(self, place: journal.LaunchPlace, rules: Sequence[Suppression]) -> bytes:
        name = self._name(place.kernel)
        stack = self._view.stack(place.stack, plain_name(name))
        matching = [r for r in rules if waived_kinds([r]) and r.matches_launch(name, stack)]
        if not matching:
            return b""
        return waiver_table(matching, self._own_module(place.kernel).manifest or _NO_MANIFEST)

    def heap_blocks(self, site: abi.HeapSite) -> Allocation:
        """All that one call of in-kernel malloc still holds, as one."""
        module = self._module(site.key >> 32)
        manifests = {site.key >> 32: module.manifest or _NO_MANIFEST}
        stack = decode.heap_stack(site.key, manifests, Sources(module.sources))
        own = tuple(dropwhile(lambda frame: is_library(frame.file), stack))
        return Allocation(0, site.size, decode.HEAP_BLOCK, allocated_at=own or stack)

    def host_error(self, error: journal.HostError) -> Violation:
        allocation = self._view.allocation(error.allocation)
        if allocation and (error.is_live or error.placing == Placing.BEFORE_ALLOCATION):
            allocation = replace(allocation, freed=False, freed_at=())
        elif allocation and error.placing > Placing.FREED_BEFORE:
            allocation = replace(allocation, freed=True, freed_at=self._view.stack(error.freed_at))
        name = self._name(error.kernel) if error.action == HostAction.MAP else ""
        freed = allocation is not None and allocation.freed
        kind = Kind.USE_AFTER_FREE if freed or error.placing else Kind.OUT_OF_BOUNDS
        if error.action == HostAction.FREE:
            is_again = allocation is not None and freed and allocation.base == error.address
            kind = Kind.DOUBLE_FREE if is_again else Kind.INVALID_FREE
        violation = Violation(
            kind,
            HostAction(error.action).name.lower(),
            error.address,
            error.size,
            allocation=allocation,
            host_stack=self._view.stack(error.stack, plain_name(name)),
            note=lifetimes.placing_note(Placing(error.placing), HostAction(error.action)),
        )
        if error.action == HostAction.MAP:
            return patch_records.map_violation(violation, name)
        if error.action == HostAction.LAUNCH:
            return self._through_argument(violation, error.kernel, error.pointer)
        return violation

    def early_reuse(self, race: journal.EarlyReuse) -> Violation:
        old, new = race.old_use, race.new_use
        is_launch = new.action == HostAction.LAUNCH
        violation = Violation(
            Kind.USE_AFTER_FREE,
            HostAction(old.action).name.lower() if old.size else "access",
            old.address,
            old.size,
            allocation=self._view.describe(race.old_block, freed=True),
            host_stack=self._stack_of(old),
            note=lifetimes.advice(race, self._view.text(race.old_block.pool_name)),
            stream=lifetimes.stream_name(old.stream),
            reuse=Reuse(
                lifetimes.stream_name(new.stream),
                demangle(self._name(new.kernel)) if is_launch else None,
                self._stack_of(new),
                self._view.describe(race.new_block, freed=False),
            ),
        )
        if old.action == HostAction.LAUNCH:
            return self._through_argument(violation, old.kernel, old.pointer)
        return violation

    def _allocation_of(self, record: abi.Record, index: int) -> Allocation | None:
        """A record does not have the stamp of its replay, but says what was found then."""
        entry = self._view.data.allocations[index]
        if record.launch & abi.LAUNCH_REPLAYED and entry.memory and entry.base == record.base:
            return self._view.describe(entry, freed=bool(record.info & abi.INFO_DEAD))
        return self._view.allocation(index, record.launch)

    def _stack_of(self, use: journal.StreamUse) -> Stack:
        is_launch = use.action == HostAction.LAUNCH and not use.in_graph
        return self._view.stack(use.stack, plain_name(self._name(use.kernel)) if is_launch else "")

    def _through_argument(self, violation: Violation, kernel: int, pointer: int) -> Violation:
        """No access was seen, so the place is that of the kernel's first through the argument."""
        name, pointers = self._name(kernel), self._kernel(kernel).pointers
        argument = pointers[pointer].parameter if pointer < len(pointers) else None
        module = self._own_module(kernel)
        sites = (module.manifest or _NO_MANIFEST).sites
        uses = (s for s in sites if (s.function, s.argument) == (name, argument))
        site = next((s for s in uses if s.is_access and s.frames), None)
        frame = blamed_frame(site.frames) if site else None
        violation = replace(
            violation,
            action=site.action if site else "access",
            kernel=demangle(name),
            mangled_kernel=name,
            file=frame.file if frame else None,
            line=frame.line if frame else None,
            frames=(Sources(module.sources).locate(frame),) if frame else (),
            argument=argument,
        )
        return self._with_advice(self._with_argument_name(violation, kernel), kernel)

    def _with_advice(self, violation: Violation, kernel: int) -> Violation:
        if violation.file != self._own_module(kernel).ptx_name:
            return violation
        return replace(violation, note="; ".join(filter(None, [violation.note, _NO_LINES])))

    def _with_element(
        self, violation: Violation, record: abi.Record, launch: journal.Launch
    ) -> Violation:
        kernel = record.launch & abi.KERNEL_ID_MASK
        module, own = self._own_module(kernel), self._kernel(kernel)
        # The device may have changed a watched launch's arguments.
        if launch.stamp != record.launch or record.launch & abi.LAUNCH_WATCHED:
            return violation
        manifest, sources = module.manifest or _NO_MANIFEST, Sources(module.sources)
        return with_element(violation, record.address, launch.pointers[:], own, manifest, sources)

    def _with_argument_name(self, violation: Violation, kernel: int) -> Violation:
        names = [parameter.name for parameter in self._kernel(kernel).declared]
        index = violation.argument
        if index is None or index >= len(names) or not names[index]:
            return violation
        if violation.allocation is None:
            return replace(violation, note=violation.note or f"the argument is '{names[index]}'")
        name = violation.allocation.name or names[index]
        return replace(violation, allocation=replace(violation.allocation, name=name))

    def _name(self, kernel: int) -> str:
        return self._view.text(self._view.data.kernels[kernel].name) or "(unknown)"

    def _kernel(self, kernel: int) -> Kernel:
        kernels = (self._own_module(kernel).manifest or _NO_MANIFEST).kernels
        name = self._name(kernel)
        return next((candidate for candidate in kernels if candidate.name == name), _NO_KERNEL)

    def _machine_code(self, kernel: int) -> MachineCode | None:
        digest = self._view.data.kernels[kernel].digest
        return self._compiler.machine_code(digest, self._name(kernel))

    def _own_module(self, kernel: int) -> Description:
        return self._compiler.describe(self._view.data.kernels[kernel].digest)

    def _module(self, module: int) -> Description:
        """Another kernel's, which may have made a heap block."""
        return self._compiler.describe(self._compiler.digest_of(module))
