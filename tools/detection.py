"""Scores cucatch, and other tools, on the detection suite.

    python tools/detection.py                            # through Sanitizer, on the simulator
    python tools/detection.py --backend gpu
    python tools/detection.py --shim                     # through `cucatch run`, on either back end
    python tools/detection.py --backend gpu --programs   # as C++, with `cucatch nvcc` and `run`
    python tools/detection.py --backend gpu --peers      # also no tool, and compute-sanitizer

It fails if cucatch raises a false alarm, or misses anything but the known misses.

To add a case, write its kernel in detection_cases/kernels, mark the line with `// bug: NAME`, and
describe its launch in detection_cases/cases.py. Give it an index that arrives at run time and a
result that is used, or the compiler removes the bug.
"""

from __future__ import annotations

import argparse
import itertools
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from detection_cases.cases import CASES, PAPER_CATEGORIES
from detection_cases.in_process import by_file, run_cases, run_through_shim
from detection_cases.programs import CUCATCH_RUN, NO_TOOL, PEER, Programs, build_program, say
from detection_cases.script import BUILDS, Case
from detection_cases.verdicts import Verdict, Verdicts, score_table
from harness.memory import SETTINGS
from harness.options import choices
from harness.processes import CORES, Failure, each_caught, each_isolated
from harness.under_run import SHIM_SETTINGS

from cucatch import CucatchError
from cucatch.cli.main import guarded


def through_python(cases: list[Case], options: argparse.Namespace) -> dict[str, Verdicts]:
    groups = by_file([case.name for case in cases])
    jobs = list(itertools.product(groups, options.builds, [options.backend], options.settings))
    if options.shim:
        results = each_caught(
            partial(run_through_shim, timeout=options.timeout), jobs, options.jobs
        )
    else:
        results = each_isolated(run_cases, jobs, workers=options.jobs, timeout=options.timeout)
    columns: dict[str, Verdicts] = {}
    for (names, build, _, settings), result in zip(jobs, results, strict=True):
        if isinstance(result, Failure):
            result = {name: Verdict(error=result.reason) for name in names}
        title = "cucatch shim" if options.shim else "cucatch"
        title += f" {settings}" * (settings != "default")
        columns.setdefault(f"{title} -{build}", {}).update(result)
    return columns


def as_programs(
    cases: list[Case], tools: list[str], options: argparse.Namespace
) -> dict[str, Verdicts]:
    with (
        tempfile.TemporaryDirectory(prefix="cucatch-detection-") as folder,
        ThreadPoolExecutor(options.jobs) as pool,
        ThreadPoolExecutor(len(tools) * len(options.builds)) as scorers,
    ):
        programs = [Programs(Path(folder), build, options.timeout) for build in options.builds]
        builds = {p.build: pool.submit(build_program, cases, p.path, p.build) for p in programs}

        def score(tool: str, programs: Programs) -> Verdicts:
            builds[programs.build].result()
            verdicts = programs.score(tool, cases, pool)
            wrong = [name for name, one in verdicts.items() if one.error or one.false_alarm]
            caught = sum(verdict.caught for verdict in verdicts.values())
            say(f"{tool} -{programs.build}: caught {caught} of {len(cases)}; trouble in {wrong}")
            return verdicts

        scores = {
            f"{tool} -{p.build}": scorers.submit(score, tool, p) for tool in tools for p in programs
        }
        return {title: score.result() for title, score in scores.items()}


def print_problems(columns: dict[str, Verdicts]) -> bool:
    """Whether cucatch had any. For other tools, only a run that went wrong is worth a line."""
    failed = False
    for title, verdicts in columns.items():
        ours = title.startswith("cucatch")
        names: dict[str, list[str]] = {}
        for name, verdict in verdicts.items():
            problem = verdict.problem(CASES[name]) if ours else verdict.error or verdict.false_alarm
            if problem:
                names.setdefault(problem, []).append(name)
        for problem, affected in names.items():
            listed = ", ".join(affected[:8]) + (f" ({len(affected)} in all)" * (len(affected) > 8))
            print(f"{'FAILED' if ours else 'Note:'} {title}: {listed}: {problem}")
        failed |= ours and bool(names)
    return failed


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--backend", choices=("sim", "gpu"), default="sim")
    add("--shim", action="store_true", help="call the driver under `cucatch run`, not Sanitizer")
    add("--programs", action="store_true", help="run cucatch on C++ programs, not in process")
    add("--peers", action="store_true", help="also score no tool and compute-sanitizer")
    add("--builds", type=choices(BUILDS), default=[*BUILDS], help="among O3,G")
    add("--settings", type=choices(SETTINGS), default=["default"], help=",".join(SETTINGS))
    add(
        "--only", type=choices(CASES), metavar="CASE,...", help="names, or patterns such as 'heap*'"
    )
    add("--no-extras", action="store_true", help="only the 56 cases in the paper's taxonomy")
    add("--jobs", type=int, default=CORES)
    add("--timeout", type=float, default=120, metavar="SECONDS", help="for each process")
    options = parser.parse_args()
    if (options.programs or options.peers) and options.backend != "gpu":
        parser.error("--programs and --peers need --backend gpu")
    if options.programs and options.settings != ["default"]:
        parser.error("--programs uses the default settings")
    if options.shim and (options.programs or not set(options.settings) <= set(SHIM_SETTINGS)):
        parser.error(f"--shim takes no --programs, and only the settings {','.join(SHIM_SETTINGS)}")
    return options


def main() -> int:
    options = parse_options()
    cases = [CASES[name] for name in options.only or CASES]
    cases = [case for case in cases if case.category in PAPER_CATEGORIES or not options.no_extras]
    tools = [NO_TOOL, PEER] * options.peers + [CUCATCH_RUN] * options.programs
    try:
        columns = as_programs(cases, tools, options) if tools else {}
    except CucatchError as error:
        print(f"FAILED {error}")
        return 1
    if not options.programs:
        columns |= through_python(cases, options)
    failed = print_problems(columns)
    print(score_table(columns))
    return int(failed)


if __name__ == "__main__":
    sys.exit(guarded(main, "detection"))
