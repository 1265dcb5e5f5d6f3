"""Tests cucatch on generated programs with several streams, events, pools and graphs.

    python tools/stream_races.py --count 2000               # on the stand-in driver
    python tools/stream_races.py --count 200 --backend gpu
    python tools/stream_races.py --seed 17 --show           # print one program

A report is a false alarm unless it names two uses of the same memory, by a freed block and by its
successor, that nothing orders. If the old use is held back, or both are in one capture, the pair is
missed unless that old use, or a later one of the same memory that follows it, has been reported by
then. A program without such a pair must compute the right data.
A program depends only on its seed, so `--seed N --count 1` repeats it.
"""

from __future__ import annotations

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from generators.streams.judge import Verdict, judge
from generators.streams.programs import generate
from generators.streams.running import run_programs
from generators.streams.steps import source
from harness.processes import CORES

from cucatch import CucatchError
from cucatch.cli.main import guarded

LARGEST_BATCH = 200


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--count", type=int, default=100, help="how many programs")
    add("--seed", type=int, default=0, help="the first program's")
    add("--jobs", type=int, default=CORES)
    add("--backend", choices=("sim", "gpu"), default="sim")
    add("--show", action="store_true", help="print the first program, and run nothing")
    add("--timeout", type=float, default=300, metavar="SECONDS", help="for each batch")
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1 or options.seed < 0:
        parser.error("--count and --jobs must be positive, and --seed must not be negative")
    return options


def check(seeds: range, backend: str, timeout: float) -> dict[int, Verdict]:
    """Nothing, if the batch did not run to its end."""
    programs = {seed: generate(seed) for seed in seeds}
    try:
        found = run_programs(programs, backend, timeout)
    except CucatchError as error:
        print(f"FAILED seeds {seeds[0]} to {seeds[-1]}: {error}", flush=True)
        return {}
    return {seed: judge(steps, *found[seed]) for seed, steps in programs.items()}


def main() -> int:
    options = parse_options()
    if options.show:
        for number, line in enumerate(source(generate(options.seed)).splitlines(), 1):
            print(f"{line}  # {number}")
        return 0
    seeds = range(options.seed, options.seed + options.count)
    size = min(LARGEST_BATCH, -(-len(seeds) // options.jobs))
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    verdicts, failed = [], False
    with ThreadPoolExecutor(options.jobs) as pool:
        for batch in pool.map(lambda each: check(each, options.backend, options.timeout), batches):
            for seed, verdict in batch.items():
                problems = verdict.false_alarms + verdict.misses + verdict.wrong_results
                stall = f"line {verdict.stalled_at} waited for held work"
                if verdict.stalled_at and options.backend == "gpu":  # its driver may do that
                    print(f"seed {seed}: {stall}, so misses after it do not count")
                elif verdict.stalled_at:
                    problems.append(stall)
                for problem in problems:
                    print(f"FAILED seed {seed}: {problem}", flush=True)
                failed |= bool(problems)
                verdicts.append(verdict)
    print(
        f"{len(verdicts)} programs on {options.backend}: "
        f"{sum(not v.racy for v in verdicts)} without a race, "
        f"{sum(bool(v.wrong_results) for v in verdicts)} with wrong results, "
        f"{sum(bool(v.stalled_at) for v in verdicts)} stalled.\n"
        f"{sum(v.expected for v in verdicts)} racy reuses expected, "
        f"{sum(v.reports for v in verdicts)} reports, "
        f"{sum(len(v.false_alarms) for v in verdicts)} false alarms, "
        f"{sum(len(v.misses) for v in verdicts)} misses."
    )
    return int(failed or len(verdicts) < len(seeds))


if __name__ == "__main__":
    sys.exit(guarded(main, "stream_races"))
