"""Runs a batch of programs in one process under `cucatch run`, and gives each its reports."""

from __future__ import annotations

import os
import pickle
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.processes import execute
from harness.under_run import ROOT, STAND_IN

from cucatch import CucatchError, Violation
from cucatch.frontends.cuda import compile_source
from cucatch.runtime.details import Stack
from cucatch.runtime.report_json import from_json
from cucatch.toolchain.cache import cache_directory
from generators.streams.judge import Played, Report
from generators.streams.steps import KERNELS, Step, source

_PROGRAM = re.compile(r"seed_(\d+)\.py$")
# So that a held stream shares its queue with no other, and no first use waits for the device.
DRIVER_SETTINGS = {"CUDA_DEVICE_MAX_CONNECTIONS": "32", "CUDA_MODULE_LOADING": "EAGER"}


def _environment(folder: Path, backend: str) -> dict[str, str]:
    if str(STAND_IN) not in sys.path:
        sys.path.append(str(STAND_IN))
    from shim_harness import build_stand_in, make_runner

    (folder / "kernels.ptx").write_text(compile_source(KERNELS, "streams.cu"))
    stand_in = build_stand_in(folder) if backend == "sim" else None
    variables = make_runner(folder, cache_directory(), folder, stand_in).environment
    path = f"{variables['PYTHONPATH']}{os.pathsep}{ROOT / 'tools'}"
    return {**variables, **DRIVER_SETTINGS, "PYTHONPATH": path}


def _place(stack: Stack) -> tuple[int, int] | None:
    """A seed, and a line of its program."""
    places = ((_PROGRAM.search(frame.file), frame.line) for frame in stack)
    return next(((int(found[1]), line) for found, line in places if found), None)


def _report(violation: Violation) -> tuple[int, Report]:
    old, reuse = violation.allocation, violation.reuse
    stacks = [violation.host_stack, *((old.allocated_at, old.freed_at) if old else ((), ()))]
    stacks += (reuse.allocation.allocated_at, reuse.host_stack) if reuse else ((), ())
    places = [_place(stack) for stack in stacks]
    if not any(places):
        raise CucatchError(f"a report is about none of the programs: {violation}")
    seed = max(place[0] for place in places if place)
    lines = [place[1] if place and place[0] == seed else 0 for place in places]
    return seed, Report(*lines, text=violation.render().splitlines()[0])


def run_programs(
    programs: Mapping[int, Sequence[Step]], backend: str, timeout: float
) -> dict[int, tuple[Played, list[Report]]]:
    with tempfile.TemporaryDirectory(prefix="cucatch-streams-") as name:
        folder = Path(name)
        paths = [folder / f"seed_{seed}.py" for seed in programs]
        for path, steps in zip(paths, programs.values(), strict=True):
            path.write_text(source(steps))
        run = (sys.executable, "-m", "cucatch", "run", "--json", folder / "report", "--")
        player = (sys.executable, "-m", "generators.streams.player", folder / "results", *paths)
        finished = execute([*run, *player], timeout, _environment(folder, backend))
        if not (folder / "results").exists() or not (folder / "report").exists():
            failure = finished.log.partition("Traceback")[2][:2000] or finished.log[-2000:]
            how = "ran out of time" if finished.status is None else "failed"
            raise CucatchError(f"the programs {how}: {failure}")
        results = pickle.loads((folder / "results").read_bytes())
        violations, summary = from_json((folder / "report").read_text("utf-8"))
    if troubles := summary["unchecked_launches"] + summary["warnings"]:
        raise CucatchError(f"not all was checked: {troubles}")
    found: dict[int, tuple[Played, list[Report]]] = {
        seed: (Played(**result), []) for seed, result in zip(programs, results, strict=True)
    }
    for seed, report in map(_report, violations):
        found[seed][1].append(report)
    return found
