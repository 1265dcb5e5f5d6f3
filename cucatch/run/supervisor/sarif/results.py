"""A SARIF result for each violation, leak and device fault."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from cucatch.blame import is_library
from cucatch.run.supervisor.faults import fault_lines
from cucatch.run.supervisor.findings import Findings
from cucatch.run.supervisor.sarif.messages import MessageWriter, location
from cucatch.run.supervisor.sarif.project import Project
from cucatch.run.supervisor.sarif.rules import DEVICE_FAULT, LEAK, RULES, STREAM_RACE
from cucatch.runtime.details import Details, Location, Stack
from cucatch.runtime.report_text import Writer
from cucatch.toolchain.demangle import lasting_name

_FINGERPRINT = "cucatch/v1"


class _Report(NamedTuple):
    rule: str
    lines: Callable[[Writer], Iterable[str]]
    occurrences: int
    suspects: Stack  # where it may be shown, the best place first
    traits: tuple[object, ...] = ()  # what tells it from others on that line, in any run
    device_stack: Stack = ()


def results(findings: Findings, project: Project, program: str) -> list[dict[str, Any]]:
    """`program` is where a report is shown that has no place at all: GitHub insists on one."""
    placed = [
        (_best_place(report.suspects, project) or Location(program), report)
        for report in _reports(findings)
    ]
    # Not as they were found, which differs between runs.
    placed.sort(key=lambda pair: (pair[0], repr(pair[1].traits), pair[1].suspects))
    seen: Counter[str] = Counter()
    found = []
    for place, report in placed:
        digest = _digest(report, place, project)
        seen[digest] += 1
        fingerprints = {_FINGERPRINT: f"{digest}:{seen[digest]}"}
        found.append({**_result(report, place, project), "partialFingerprints": fingerprints})
    return found


def _reports(findings: Findings) -> Iterator[_Report]:
    yield from map(_violation_report, findings.violations)
    for leak in findings.leaks.values():
        yield _Report(LEAK, leak.lines, leak.allocations, leak.allocated_at)
    for launches, count in findings.faults.items():
        frames = tuple(frame for launch in launches for frame in launch.host_stack)
        traits = (launches[0].error, lasting_name(launches[0].mangled_kernel))
        yield _Report(DEVICE_FAULT, partial(fault_lines, launches), count, frames, traits)


def _violation_report(violation: Details) -> _Report:
    blamed = [f for f in violation.frames if (f.file, f.line) == (violation.file, violation.line)]
    memory = violation.allocation
    its_life = (*memory.freed_at, *memory.allocated_at) if memory else ()
    kernel = lasting_name(violation.mangled_kernel)
    return _Report(
        STREAM_RACE if violation.reuse else violation.kind.value,
        lambda writer: writer.report(violation),
        violation.count,
        (*blamed, *violation.frames, *violation.host_stack, *its_life),
        (violation.action, kernel, violation.argument),
        violation.frames,
    )


def _best_place(suspects: Stack, project: Project) -> Location | None:
    def distance(frame: Location) -> tuple[bool, ...]:
        is_source = project.is_on_disk(frame)
        return not project.owns(frame), not is_source, is_library(frame.file), not frame.line

    return min(filter(project.artifact, suspects), key=distance, default=None)


def _digest(report: _Report, place: Location, project: Project) -> str:
    """It holds no address, line number or folder of this machine, so that it outlasts edits."""
    file = project.artifact(place) if project.owns(place) else None
    parts = (report.rule, report.traits, file and file["uri"], place.source.split())
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _result(report: _Report, place: Location, project: Project) -> dict[str, Any]:
    writer = MessageWriter(project)
    text = "\n".join(report.lines(writer))
    return {
        "ruleId": report.rule,
        "ruleIndex": list(RULES).index(report.rule),
        "level": RULES[report.rule].level,
        "message": {"text": text},
        "locations": [location(place, project)],
        "relatedLocations": writer.related,
        "stacks": [
            {
                "message": {"text": label},
                "frames": [{"location": location(frame, project)} for frame in stack],
            }
            for label, stack in [("in the kernel", report.device_stack), *writer.stacks]
            if stack
        ],
        "occurrenceCount": report.occurrences,
    }
