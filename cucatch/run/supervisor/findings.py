"""The run's violations, leaks and faults: folded across processes, suppressed, and printed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from cucatch.run.supervisor.config import Config
from cucatch.run.supervisor.faults import FaultLaunch, render_fault
from cucatch.run.supervisor.output import Output
from cucatch.run.supervisor.suppressions import Suppression
from cucatch.runtime.details import Allocation, Stack
from cucatch.runtime.report_text import Writer, plural, render
from cucatch.runtime.violation import Violation


@dataclass(eq=False)
class Finding:
    first: Violation
    suppressed: bool
    count: int = 0


@dataclass
class Leak:
    """All that was allocated at one place and never freed."""

    allocated_at: Stack
    allocations: int = 0
    size: int = 0

    def lines(self, writer: Writer) -> Iterator[str]:
        title = f"{plural(self.size, 'byte')} in {plural(self.allocations, 'allocation')}"
        yield writer.heading("leak", title)
        yield from writer.host_stack("allocated", self.allocated_at)


class Findings:
    def __init__(self, config: Config, output: Output) -> None:
        self.output = output
        self.suppressed: Counter[Suppression] = Counter()
        self.leaks: dict[Stack, Leak] = {}
        self.faults: Counter[tuple[FaultLaunch, ...]] = Counter()  # by the launches suspected
        self.found_violation = False
        self.config = config
        self._findings: dict[tuple[object, ...], Finding] = {}
        self._since_checkpoint: defaultdict[int, dict[Finding, Violation]] = defaultdict(dict)
        self._faults_since_checkpoint: defaultdict[int, list[str]] = defaultdict(list)
        self._printed = 0

    @property
    def violations(self) -> list[Violation]:
        kept = (finding for finding in self._findings.values() if not finding.suppressed)
        return [replace(finding.first, count=finding.count) for finding in kept]

    def add(self, violation: Violation, family: Iterable[int]) -> Finding:
        """`family` is the process at fault and its ancestors, whose checkpoints will return it."""
        rule = self._rule_for(violation)
        key = (violation.identity, rule)
        if key not in self._findings:
            self._findings[key] = Finding(violation, suppressed=rule is not None)
            if rule is None:
                self._print(render(violation, colour=self.output.colour))
            else:
                self.suppressed[rule] += 1
        finding = self._findings[key]
        finding.count += violation.count
        if rule is None:
            self.found_violation = True
            for pid in family:
                self._since_checkpoint[pid].setdefault(finding, violation)
        return finding

    def add_fault(self, launches: Sequence[FaultLaunch], family: Iterable[int]) -> None:
        self.faults[tuple(launches)] += 1
        self.output.write(f"cucatch: {render_fault(launches, colour=self.output.colour)}\n")
        for pid in family:
            self._faults_since_checkpoint[pid].append(render_fault(launches))

    def checkpoint(self, pid: int) -> list[str]:
        violations = self._since_checkpoint.pop(pid, {}).values()
        return [*map(render, violations), *self._faults_since_checkpoint.pop(pid, [])]

    def add_leak(self, allocation: Allocation, count: int = 1) -> None:
        if (rule := self._rule_for(allocation)) is not None:
            self.suppressed[rule] += 1
            return
        leak = self.leaks.setdefault(allocation.allocated_at, Leak(allocation.allocated_at))
        leak.allocations += count
        leak.size += allocation.size or 0

    def print_leaks(self) -> None:
        for leak in sorted(self.leaks.values(), key=lambda leak: -leak.size):
            self._print("\n".join(leak.lines(Writer(self.output.colour))))

    def _rule_for(self, found: Violation | Allocation) -> Suppression | None:
        return next((rule for rule in self.config.suppressions if rule.matches(found)), None)

    def _print(self, report: str) -> None:
        self._printed += 1
        limit = self.config.print_limit
        if not limit or self._printed <= limit:
            self.output.write(f"cucatch: {report}\n")
        elif self._printed == limit + 1:
            self.output.say(f"further reports are only counted (--print-limit {limit})")
