"""Builds the cases as C++ programs, and runs them alone, under compute-sanitizer or cucatch."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.processes import Finished, execute

from cucatch import CucatchError, Violation
from cucatch.runtime.report_json import from_json
from detection_cases.cpp import script_name, write_program
from detection_cases.script import BUILDS, KERNELS, Case
from detection_cases.verdicts import Verdict, Verdicts, judge

NO_TOOL, PEER, CUCATCH_RUN = "no tool", "compute-sanitizer", "cucatch run"
CUCATCH = (sys.executable, "-m", "cucatch")
BUILD_SECONDS = 300
STARTED = "running scripts"  # as kernels/host.h prints it
_START = time.monotonic()


class Outcome(NamedTuple):
    checksum: str | None
    found: list[Violation]
    error: str


def say(progress: str) -> None:
    sys.stderr.write(f"[{time.monotonic() - _START:3.0f} s] {progress}\n")


def checksum(finished: Finished, case: Case, bug: bool) -> str | None:
    """None unless the script got to its end."""
    match = re.search(rf"^{script_name(case, bug)} (\w+)$", finished.log, re.MULTILINE)
    return match[1] if match else None


def build_program(cases: Sequence[Case], output: Path, build: str) -> None:
    source = output.with_suffix(".cu")
    source.write_text(write_program(cases), "utf-8")
    flags = ("-std=c++17", "-arch=sm_90", f"-I{KERNELS}", *(BUILDS[build] or ("-lineinfo",)))
    finished = execute(["nvcc", *flags, source, "-o", output], BUILD_SECONDS)
    if finished.status != 0:
        raise CucatchError(f"cannot build {output.name}: {finished.trouble()}")
    say(f"built {output.name}")


def separable_batches(cases: Sequence[Case]) -> list[list[Case]]:
    """Groups that can share a process, as their reports' lines tell them apart."""
    batches: list[list[Case]] = []
    for case in cases:
        fits = (batch for batch in batches if _place(case) not in map(_place, batch))
        if (batch := next(fits, None)) is None:
            batches.append(batch := [])
        batch.append(case)
    return batches


@dataclass
class Programs:
    """The program of one build, which plain nvcc makes."""

    folder: Path
    build: str
    timeout: float

    @property
    def path(self) -> Path:
        return self.folder / f"program_{self.build}"

    def score(self, tool: str, cases: Sequence[Case], pool: ThreadPoolExecutor) -> Verdicts:
        if tool == CUCATCH_RUN:
            return self._score_cucatch(cases, pool)
        prefix = (PEER,) if tool == PEER else ()
        clean = self._run(prefix, cases, bug=False)
        if checksum(clean, cases[0], bug=False) is None or "not supported" in clean.log.lower():
            return {case.name: Verdict(error=clean.trouble()) for case in cases}

        def score_one(case: Case) -> Verdict:
            # A fault ends the context, so each bug needs a process of its own.
            buggy = self._run(prefix, [case], bug=True)
            own = self._run(prefix, [case], bug=False) if _complains(clean) else clean
            return Verdict(
                caught=_complains(buggy),
                false_alarm=own.trouble() if _complains(own) else "",
                error=buggy.trouble() if buggy.status is None else "",
            )

        return dict(zip((case.name for case in cases), pool.map(score_one, cases), strict=True))

    def _run(self, prefix: Sequence[str], cases: Sequence[Case], *, bug: bool) -> Finished:
        scripts = [script_name(case, bug) for case in cases]
        return execute([*prefix, self.path, *scripts], self.timeout)

    def _outcomes(self, cases: Sequence[Case], *, checked: bool, bug: bool) -> dict[str, Outcome]:
        """Runs the cases in one process, and after a fault those that are left in another."""
        outcomes = {}
        left = list(cases)
        while left:
            report = self.folder / f"{self.build}.{left[0].name}.{int(bug)}.json"
            prefix = (*CUCATCH, "run", "--json", str(report), "--") if checked else ()
            finished = self._run(prefix, left, bug=bug)
            found = from_json(report.read_text("utf-8"))[0] if checked and report.exists() else []
            sums = [checksum(finished, case, bug) for case in left]
            # A process that hangs, or that starts no script, would do the same again.
            hopeless = finished.status is None or STARTED not in finished.log
            count = len(left) if hopeless or all(sums) else sums.index(None) + 1
            ran, left = left[:count], left[count:]
            for case, total in zip(ran, sums, strict=False):
                others = set(map(_place, ran)) - {_place(case)}
                own = [violation for violation in found if _place(violation) not in others]
                explained = bool(own) or (
                    total is not None and (bug or found or not finished.status)
                )
                outcomes[case.name] = Outcome(total, own, "" if explained else finished.trouble())
            kind = f"{'checked' if checked else 'plain'} {'bugs' if bug else 'clean versions'}"
            say(f"-{self.build}: {count} {kind}, {len(found)} reports, status {finished.status}")
        return outcomes

    def _score_cucatch(self, cases: Sequence[Case], pool: ThreadPoolExecutor) -> Verdicts:
        def start(batch: Sequence[Case], checked: bool, bug: bool) -> Future[dict[str, Outcome]]:
            return pool.submit(self._outcomes, batch, checked=checked, bug=bug)

        batches = [start(batch, True, True) for batch in separable_batches(cases)]
        cleans = [start(cases, checked, False) for checked in (True, False)]
        with_bug = {name: one for batch in batches for name, one in batch.result().items()}
        verdicts = {}
        for case in cases:
            buggy, clean, plain = with_bug[case.name], *(c.result()[case.name] for c in cleans)
            same = clean.checksum == plain.checksum
            verdict = verdicts[case.name] = judge(case, buggy.found, clean.found, same)
            verdict.error = buggy.error or clean.error or plain.error
        return verdicts


def _place(item: Case | Violation) -> tuple[str, int] | None:
    """None for an error on the host."""
    return None if item.line is None else (Path(item.file or "").name, item.line)


def _complains(finished: Finished) -> bool:
    return bool(finished.status or re.search(r"ERROR SUMMARY: [1-9]", finished.log))
