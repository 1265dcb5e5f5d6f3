"""Builds and runs the programs of this folder, and holds reports against their marked lines.

A mark is a comment such as `<- culprit CASE`, on the launch at fault. `<- buffer CASE` is on the
allocation, and `<- freed CASE` on its free. A program with one case leaves the name out.
"""

import importlib.util
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from checked_programs import Program, this_gpu

PROGRAMS = Path(__file__).parent / "programs"
SECONDS = 300  # all the GPU tests may be running at once
OUT_OF_BOUNDS, DEAD = "out-of-bounds", "use-after-free"


def mode(name):
    return [] if name == "default" else ["--machine-code", name]


def needs(module):
    missing = importlib.util.find_spec(module) is None
    return pytest.mark.skipif(missing, reason=f"{module} is not installed")


class Runs:
    def __init__(self, folder, cache):
        self.folder, self._cache, self._started = folder, cache, 0

    def start(self, *arguments, **options):
        self._started += 1
        return Program(arguments, self.folder / f"run{self._started}", self._cache, **options)

    def finish(self, *programs):
        """Prints the start and the end of each log, which pytest shows on a failure."""
        outcomes = [program.finish(SECONDS) for program in programs]
        for number, outcome in enumerate(outcomes, 1):
            print(f"===== run {number} of {len(outcomes)}")
            print(outcome.log[:-6000][:12000], outcome, sep="\n-----\n")
        return outcomes

    def bug_and_clean(self, script, *cases, **options):
        first = [script] if script else []
        sides = [self.start(*first, side, *cases, **options) for side in ("bug", "clean")]
        return self.finish(*sides)

    def nvcc(self, output, *arguments):
        """Without -lineinfo, what it builds has no PTX."""
        target = f"-gencode=arch=compute_{this_gpu()},code=sm_{this_gpu()}"
        command = ["nvcc", target, *arguments, "-o", self.folder / output]
        built = subprocess.run(command, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr
        return self.folder / output

    def build(self, source, *flags):
        return self.nvcc(source.stem, source, "-g", *flags)


def marked(source, mark):
    lines = enumerate(source.read_text().splitlines(), 1)
    [number] = [number for number, line in lines if re.search(rf"<- {mark.strip()}\b", line)]
    return source.name, number


def passes(stack, source, mark):
    return marked(source, mark) in [(Path(frame.file).name, frame.line) for frame in stack]


@dataclass(frozen=True)
class Bug:
    kind: str
    actions: str  # all that are reported, joined by +; | separates alternatives
    size: int  # of the allocation
    just_past: bool = True  # an overrun touches the first byte after the allocation

    def problems(self, violations, source, case):
        actions = "+".join(sorted({violation.action for violation in violations}))
        if actions not in self.actions.split("|"):
            yield f"expected {self.actions}, and found {actions or 'nothing'}"
        for violation in violations:
            yield from self._problems_of(violation, source, case)

    def _problems_of(self, violation, source, case):
        allocation = violation.allocation
        if violation.kind != self.kind or not allocation or allocation.size != self.size:
            yield f"expected {self.kind} of {self.size} bytes:\n{violation}"
            return
        if not passes(allocation.allocated_at, source, f"buffer {case}"):
            yield "the allocation is at another line"
        if self.kind == DEAD and not passes(allocation.freed_at, source, f"freed {case}"):
            yield "the free is at another line"
        if not violation.kernel:
            yield "no kernel is named"
        if violation.action == "access":  # a tensor map, which is checked on the host
            if violation.thread is not None:
                yield "a tensor map's report names a thread"
            return
        if None in (violation.thread, violation.block, violation.code_offset):
            yield "the thread, the block or the offset in the code is missing"
        touched = range(violation.offset, violation.offset + violation.size)
        if self.kind == OUT_OF_BOUNDS and self.just_past and self.size not in touched:
            yield f"the access is to bytes {touched}"


def assert_reported(outcome, source, bugs):
    """Judges every case before it fails, as they share a process."""
    problems, innocent = [], list(outcome.violations)
    for case, bug in bugs.items():
        own = [v for v in outcome.violations if passes(v.host_stack, source, f"culprit {case}")]
        problems += [f"{case}: {problem}" for problem in bug.problems(own, source, case)]
        innocent = [violation for violation in innocent if violation not in own]
    problems += [f"a report at an innocent line:\n{violation}" for violation in innocent]
    assert not problems, "\n".join(problems)
    assert outcome.status != 0 and not outcome.summary["faults"]


def assert_finished(outcome, cases):
    assert re.findall(r"^finished (\w+)", outcome.log, re.MULTILINE) == list(cases)


def guilty_launch(outcome, source, mark="culprit"):
    """The one launch that is blamed for the device's death, which must be at the mark."""
    launches = outcome.summary["fault_launches"]
    assert len(launches) == 1, launches
    [launch] = launches
    places = [(Path(frame["file"]).name, frame["line"]) for frame in launch["host_stack"]]
    assert marked(source, mark) in places, launch
    assert launch["error"] in outcome.summary["faults"]
    assert outcome.log.count("cucatch: device-fault:") == 1 and outcome.status != 0
    return launch
