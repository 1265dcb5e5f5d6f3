"""Runs generated kernels under every setting, and says where the results are wrong."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from harness.launches import Launch
from harness.memory import Outcome, run_once, signature
from harness.processes import describe
from harness.ptx_facts import memory_instructions
from harness.under_run import SHIM, open_checker, under_run

from cucatch import CucatchError, Kind, Sanitizer
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.syntax import Instruction
from generators import affine, programs
from generators.expressions import MACROS

SOURCE_NAME = "generated.cu"


@dataclass
class Findings:
    problems: list[tuple[int, str]] = field(default_factory=list)  # the seed, and what is wrong
    launches: int = 0
    reported: int = 0  # launches with a violation
    misplaced: int = 0  # of those, on another line than the planted bug's
    proved: int = 0
    remembered: int = 0
    partly_remembered: int = 0


class Runner:
    """One module under several settings, of which "plain" has no checks."""

    def __init__(
        self, ptx: str, backend: str, settings: Sequence[str], stack: contextlib.ExitStack
    ) -> None:
        self.backend = backend
        self.loaded: dict[str, tuple[Sanitizer, Any]] = {}
        for name in settings:
            sanitizer = stack.enter_context(open_checker(backend, name))
            self.loaded[name] = sanitizer, sanitizer.load(code=ptx, checked=name != "plain")

    def run(self, settings: str, kernel: str, launch: Launch) -> Outcome:
        sanitizer, module = self.loaded[settings]
        try:
            return run_once(
                sanitizer, module.get_function(kernel), launch, tagged=settings != "plain"
            )
        except CucatchError as error:
            raise CucatchError(f"{settings}: {error}") from error


def through_sanitizer(
    check: Callable[..., Findings], backend: str, settings: Sequence[str], *arguments: Any
) -> Findings:
    return check(backend, settings, *arguments)


def through_shim(
    check: Callable[..., Findings],
    backend: str,
    settings: Sequence[str],
    *arguments: Any,
    timeout: float,
) -> Findings:
    """Each of the settings needs a run of its own. The counts are those of the last."""
    problems = []
    for name in settings:
        [findings], summary = under_run(check, [(SHIM, [name], *arguments)], backend, timeout, name)
        problems += findings.problems
    findings.problems, findings.proved = problems, summary["launches_proved"]
    return findings


def check_programs(
    seeds: Sequence[int],
    backend: str,
    settings: Sequence[str],
    options: Sequence[str] = (),
    route: Callable[..., Findings] = through_sanitizer,
) -> Findings:
    """Clean launches are quiet and exact, and planted bugs are reported on their line."""
    generated = {seed: programs.generate(seed) for seed in seeds}
    source = MACROS + "".join(program.source for program in generated.values())
    ptx = compile_source(source, SOURCE_NAME, options)
    return route(_check_programs, backend, settings, generated, source, ptx, "-G" in options)


def _check_programs(
    backend: str,
    settings: Sequence[str],
    generated: Mapping[int, programs.Program],
    source: str,
    ptx: str,
    debug: bool,
) -> Findings:
    text = source.splitlines()
    lines = [n for n, line in enumerate(text, 1) if line.endswith(programs.PLANTED)]
    accesses, findings = memory_instructions(ptx, SOURCE_NAME), Findings()
    with contextlib.ExitStack() as stack:
        runner = Runner(ptx, backend, ("plain", *settings), stack)
        simulator = Runner(ptx, "sim", ("plain",), stack) if backend != "sim" else None
        for (seed, program), line in zip(generated.items(), lines, strict=True):
            findings.launches += 2
            try:
                problems = list(_check_clean(runner, simulator, program, settings))
                runs = (runner.run(name, program.name, program.planted) for name in settings)
                reports = [signature(outcome.violations) for outcome in runs]
            except CucatchError as error:
                findings.problems.append((seed, describe(error)))
                continue
            found = reports[0]
            caught = {kind for kind, *_ in found} == {Kind.OUT_OF_BOUNDS}
            exact = {at for _, _, at, _ in found} == {line}
            in_ptx = _access_lines(accesses, program.name)
            # NVRTC gives an access that it hoists or merges line 0, or a neighbour's line.
            others = {at for _, _, at, _ in found} - {line}
            strayed = all(at in in_ptx and "[" not in text[at - 1] for at in others)
            excused = not debug and (0 in in_ptx or line not in in_ptx or strayed)
            if any(other != found for other in reports):
                problems.append(f"the settings disagree: {[*zip(settings, reports, strict=True)]}")
            elif not caught or not (exact or excused):
                problems.append(f"the bug on line {line} was reported as {found}")
            findings.problems += [(seed, problem) for problem in problems]
            findings.reported += caught
            findings.misplaced += caught and not exact
    return findings


def _check_clean(
    runner: Runner, simulator: Runner | None, program: programs.Program, settings: Sequence[str]
) -> Iterator[str]:
    name, launch = program.name, program.clean
    expected = runner.run("plain", name, launch).outputs
    if simulator and simulator.run("plain", name, launch).outputs != expected:
        yield "the plain kernel's output differs from the simulator's"
    for how in settings:
        outcome = runner.run(how, name, launch)
        if outcome.violations:
            yield f"{how}: false alarm: {signature(outcome.violations)}"
        elif outcome.outputs != expected:
            yield f"{how}: the output differs from the plain kernel's"


def _access_lines(accesses: Mapping[str, list[Instruction]], kernel: str) -> set[int]:
    lines = set()
    for function in filter(re.compile(rf"{kernel}(?!\d)").search, accesses):
        for instruction in accesses[function]:
            position = instruction.position
            while position is not None:
                lines.add(position.line)
                position = position.inlined_at
    return lines


def check_affine(
    seeds: Sequence[int],
    backend: str,
    launches_each: int,
    route: Callable[..., Findings] = through_sanitizer,
) -> Findings:
    return check_kernels([affine.generate(seed) for seed in seeds], backend, launches_each, route)


def check_kernels(
    kernels: Sequence[affine.AffineKernel],
    backend: str,
    launches_each: int,
    route: Callable[..., Findings] = through_sanitizer,
) -> Findings:
    """Guards and proofs let nothing through that the unoptimised checks report."""
    ptx = compile_source(MACROS + "".join(kernel.source for kernel in kernels), SOURCE_NAME)
    return route(_check_kernels, backend, ("optimised", "default"), kernels, ptx, launches_each)


def _check_kernels(
    backend: str,
    settings: Sequence[str],
    kernels: Sequence[affine.AffineKernel],
    ptx: str,
    launches_each: int,
) -> Findings:
    findings = Findings()
    with contextlib.ExitStack() as stack:
        # A fault in the shim's bounds would be the same under each of its settings.
        judge = Runner(ptx, "sim" if backend == SHIM else backend, ("unoptimised",), stack)
        runner = Runner(ptx, backend, settings, stack)
        for kernel in kernels:
            seed, random = kernel.seed, Random(kernel.seed)
            for launch in [kernel.launch(random) for _ in range(launches_each)]:
                try:
                    problems = list(_check_launch(judge, runner, kernel.name, launch, findings))
                except CucatchError as error:
                    problems = [describe(error)]
                findings.problems += [(seed, f"{p}; {affine.describe(launch)}") for p in problems]
        if backend != SHIM:
            findings.proved = runner.loaded["default"][0].statistics.proved
    return findings


def _check_launch(
    judge: Runner, runner: Runner, kernel: str, launch: Launch, findings: Findings
) -> Iterator[str]:
    truth = judge.run("unoptimised", kernel, launch)
    findings.launches += 1
    findings.reported += bool(truth.violations)
    expected = signature(truth.violations)
    if runner.backend == SHIM:
        expected = _as_the_shim_reports(expected, launch)
    for name in runner.loaded:
        outcome = runner.run(name, kernel, launch)
        if (found := signature(outcome.violations)) != expected:
            yield f"{name} reports {found}, and unoptimised {expected}"
        elif outcome.outputs != truth.outputs:
            yield f"{name} gives another output than unoptimised"


def _as_the_shim_reports(
    reports: list[tuple[str, str, int, int]], launch: Launch
) -> list[tuple[str, str, int, int]]:
    """Its checker gives no counts, and an empty buffer is a null pointer there."""
    is_null = any(not buffer.data.nbytes for buffer in launch.buffers())
    kinds = {Kind.OUT_OF_BOUNDS.value: Kind.WILD_POINTER.value} if is_null else {}
    return sorted((kinds.get(kind, kind), action, line, 1) for kind, action, line, _ in reports)
