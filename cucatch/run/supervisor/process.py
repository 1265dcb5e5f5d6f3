"""Follows one checked process: its logs while it runs, its counts and leaks when it ends."""

from __future__ import annotations

import ctypes
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import chain

from cucatch import abi, gaps
from cucatch.abi import Event
from cucatch.run import journal
from cucatch.run.compiling.service import Compiler
from cucatch.run.journal import MapUse, Outcome
from cucatch.run.supervisor.findings import Finding, Findings
from cucatch.run.supervisor.journal_view import JournalView
from cucatch.run.supervisor.reasons import COVERED
from cucatch.run.supervisor.summary import Tally
from cucatch.run.supervisor.violations import RecordReader
from cucatch.runtime import decode
from cucatch.runtime.violation import Violation

_PATIENCE_SECONDS = 1.0  # for the shim to notice a record, and bring its count


@dataclass
class _Progress:
    """How far one log has been read."""

    records: list[abi.Record] = field(default_factory=list)
    findings: list[tuple[abi.Record, Finding, int]] = field(default_factory=list)  # with the count
    unchecked: list[abi.Record] = field(default_factory=list)
    waiting_since: float | None = None


class CheckedProcess:
    def __init__(
        self, pid: int, view: JournalView, findings: Findings, tally: Tally, compiler: Compiler
    ) -> None:
        self.pid = pid
        self.reader = RecordReader(view, compiler)
        self._view = view
        self._findings = findings
        self._tally = tally
        self._family = _with_ancestors(pid)
        self._progress: defaultdict[int, _Progress] = defaultdict(_Progress)
        self._fault_explained = False
        self._suspects: list[journal.Suspect] = []  # of the fault that is about to be told
        # By stamp and pointer: what to report if that graph node turns out to run.
        self._watched: defaultdict[int, dict[int, Violation]] = defaultdict(dict)
        self._changed_launches: Counter[int] = Counter()  # by kernel id
        self._heap_sites: dict[int, list[abi.HeapSite]] = {}  # by context

    def drain(self) -> None:
        for index in range(self._view.data.logs_used):
            self._read_log(index)

    def poll(self) -> None:
        """Report for a program that does not synchronise, or hangs."""
        for index in range(self._view.data.logs_used):
            progress = self._progress[index]
            if self._next_record(index) is not None:
                progress.waiting_since = progress.waiting_since or time.monotonic()
                if time.monotonic() - progress.waiting_since >= _PATIENCE_SECONDS:
                    self._read_log(index)

    def retire(self, index: int) -> None:
        """Take a log's final counts, and empty it."""
        self._read_log(index)
        log, progress = self._view.data.logs[index], self._progress.pop(index)
        for record, finding, counted in progress.findings:
            finding.count += _count(log, record) - counted
        for record in progress.unchecked:
            reason = decode.explain_unchecked(record, self.reader.manifest(record))
            self._tally.unchecked_accesses[reason] += _count(log, record)
        for record in progress.records:
            if record.event == Event.CHANGED:
                self._changed_launches[record.launch & abi.KERNEL_ID_MASK] += _count(log, record)
        self._tally.lost_reports += log.context.uncounted
        self._tally.lost_reports += max(log.context.logged - journal.LOG_RECORDS, 0)
        # Not its trials, whose verdicts the shim has yet to read.
        start, rest = ctypes.addressof(log), journal.Log.context.offset
        ctypes.memset(start, 0, journal.Log.trials.offset)
        ctypes.memset(start + rest, 0, ctypes.sizeof(log) - rest)

    def report_host_error(self, error: journal.HostError) -> bool:
        """Whether it was suppressed."""
        violation = self.reader.host_error(error)
        if error.watched:
            self._watched[error.watched][error.pointer] = violation
            return False
        return self._report(violation).suppressed

    def report_early_reuse(self, reuse: journal.EarlyReuse) -> None:
        self._report(self.reader.early_reuse(reuse))

    def note_heap(self, census: journal.HeapCensus) -> None:
        self._heap_sites[census.context] = [site for site in census.sites if site.blocks]

    def report_wild(self, wild: journal.WildRecord) -> None:
        self._read_log(wild.log)
        record = self._progress[wild.log].records[wild.record]
        is_patched = record.module == abi.PATCH_MODULE
        running = {(suspect.kernel, suspect.stack) for suspect in self._suspects}
        launch = record.launch & abi.KERNEL_ID_MASK, self._view.launch(record.launch).stack
        if is_patched and launch not in running:
            return
        violation = self.reader.device_error(record, wild.allocation)
        action = "access" if violation.action == "lookup" else violation.action
        note = "no table knew this pointer and the device then faulted, so it is the likely cause"
        self._report(replace(violation, action=action, note=note))
        self._fault_explained |= not is_patched

    def note_suspects(self, payload: bytes) -> None:
        count = len(payload) // ctypes.sizeof(journal.Suspect)
        self._suspects += list((journal.Suspect * count).from_buffer_copy(payload))

    def report_fault(self, error: str) -> None:
        self.drain()
        self._tally.faults.append(error)
        launches = list(dict.fromkeys(self.reader.fault_launch(error, s) for s in self._suspects))
        self._suspects = []
        self._tally.fault_launches += launches
        if self._fault_explained:
            return
        if launches:
            self._findings.add_fault(launches, self._family)
        else:
            self._findings.output.warn(
                f"the device stopped with {error}, in work that cucatch could not follow"
            )

    def finish(self, *, leak_check: bool) -> None:
        data = self._view.data
        for index in range(data.logs_used):
            self.retire(index)
        self._tally.processes += 1
        outcomes = [self._count_launches(index) for index in range(data.kernels_used)]
        if leak_check and data.exited:
            for allocation in self._view.leaks():
                self._findings.add_leak(allocation)
            self._add_heap_leaks(all_checked=set().union(*outcomes) <= set(COVERED))
        elif leak_check:
            self._findings.output.warn("no leaks are listed for a process that did not call exit")

    def _count_launches(self, index: int) -> set[Outcome]:
        kernel = self._view.data.kernels[index]
        name, reason = self._view.text(kernel.name), self._view.text(kernel.reason)
        counts = Counter(dict(zip(Outcome, kernel.launches, strict=True)))
        changed = min(self._changed_launches[index], counts[Outcome.CHECKED])
        counts.update({Outcome.CHECKED: -changed, Outcome.DEVICE_UPDATED: changed})
        counts = +counts
        for outcome, launches in counts.items():
            if outcome in COVERED and reason:  # it lists the gaps in the kernel's checks
                self._tally.unchecked_sites.update(dict.fromkeys(reason.split("\n"), launches))
                outcome = Outcome.CHECKED
            why = self._view.text(kernel.failure) if outcome is Outcome.TWIN_FAILED else reason
            self._tally.launches[outcome, name, why] += launches
        if kernel.unbounded_launches:
            self._tally.unchecked_sites[gaps.UNBOUNDED_ARGUMENT] += kernel.unbounded_launches
        if kernel.coarse_launches:
            self._tally.unchecked_sites[gaps.COARSE_ARGUMENT] += kernel.coarse_launches
        if kernel.unclear_map_launches and self.reader.map_use(index) is not MapUse.NONE:
            self._tally.unchecked_sites[gaps.UNCLEAR_MAP] += kernel.unclear_map_launches
        return set(counts)

    def _add_heap_leaks(self, *, all_checked: bool) -> None:
        for site in chain.from_iterable(self._heap_sites.values()):
            if all_checked:
                self._findings.add_leak(self.reader.heap_blocks(site), site.blocks)
            else:
                self._findings.output.warn(
                    "no checked kernel freed some blocks of in-kernel malloc; they are not listed "
                    "as leaks, since a kernel that ran unchecked may have"
                )

    def _next_record(self, index: int) -> abi.Record | None:
        records = self._view.data.logs[index].records
        position = len(self._progress[index].records)
        if position == journal.LOG_RECORDS or not records[position].ready:
            return None
        return abi.Record.from_buffer_copy(records[position])

    def _read_log(self, index: int) -> None:
        progress = self._progress[index]
        progress.waiting_since = None
        while (record := self._next_record(index)) is not None:
            progress.records.append(record)
            if record.event == Event.RUNAWAY:
                manifest, kernel = self.reader.manifest(record), self.reader.kernel_name(record)
                self._findings.output.warn(decode.explain_runaway(record, manifest, kernel))
                self._fault_explained = True
            elif record.event == Event.WATCHED:
                for violation in self._watched[record.launch].values():
                    self._report(violation)
            elif self.reader.is_unchecked(record):
                progress.unchecked.append(record)
            elif record.event != Event.CHANGED:
                count = _count(self._view.data.logs[index], record)
                finding = self._report(replace(self.reader.device_error(record), count=count))
                progress.findings.append((record, finding, count))

    def _report(self, violation: Violation) -> Finding:
        return self._findings.add(violation, self._family)


def _count(log: journal.Log, record: abi.Record) -> int:
    return max(int(log.counters[record.counter].count), 1) if record.counter < abi.COUNTERS else 1


def process_status(pid: int) -> tuple[str, int]:
    """Its state and its parent; "X" if it has gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            state, parent = status.read().rpartition(b")")[2].split()[:2]
        return state.decode(), int(parent)
    except (OSError, ValueError):
        return "X", 0


def _with_ancestors(pid: int) -> list[int]:
    family = []
    while pid > 0 and pid not in family:
        family.append(pid)
        pid = process_status(pid)[1]
    return family
