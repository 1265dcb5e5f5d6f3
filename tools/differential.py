"""Tests cucatch on generated kernels whose ground truth is known.

    python tools/differential.py --count 5000                # whole kernels, with a planted bug
    python tools/differential.py --count 300 --backend gpu   # also compares with the simulator
    python tools/differential.py --affine --count 2000       # guards and proofs, at the edge
    python tools/differential.py --shim --count 300          # either kind, through `cucatch run`
    python tools/differential.py --remembered --count 1000   # launches that are nearly alike
    python tools/differential.py --seed 17 --show            # print one kernel

A kernel depends only on its seed, so `--seed N --count 1` repeats a failure.

A clean launch must be quiet and give the plain output, and a planted bug must be reported on its
line, under every setting. An optimiser may lose that line, which is counted apart; with --debug it
must be right. With --affine, guards and proofs must report just what plain checks do.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from typing import Any

from generators import affine, programs, sequences
from generators.checking import Findings, check_affine, check_programs, through_shim
from generators.expressions import MACROS
from generators.remembering import check_sequences
from harness.memory import SETTINGS
from harness.options import choices
from harness.processes import CORES, Failure, each_caught, each_isolated
from harness.under_run import SHIM_SETTINGS

from cucatch.cli.main import guarded

LARGEST_BATCH = 20
LAUNCHES_OF_AN_AFFINE_KERNEL = 8


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--count", type=int, default=100, help="how many kernels")
    add("--seed", type=int, default=0, help="the first kernel's")
    add("--jobs", type=int, default=CORES)
    add("--backend", choices=("sim", "gpu"), default="sim")
    add("--settings", type=choices(SETTINGS), help=",".join(SETTINGS))
    add("--shim", action="store_true", help="call the driver under `cucatch run`, not Sanitizer")
    add("--debug", action="store_true", help="compile with -G")
    kind = parser.add_mutually_exclusive_group().add_argument
    kind("--affine", action="store_true", help="use the generator for guards and proofs")
    kind("--remembered", action="store_true", help="compare `cucatch run` with its --no-prove")
    add("--show", action="store_true", help="print the first kernel, and run nothing")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each batch")
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1 or options.seed < 0:
        parser.error("--count and --jobs must be positive, and --seed must not be negative")
    if options.remembered and (options.settings or options.debug):
        parser.error("--remembered takes neither --settings nor --debug")
    options.shim |= options.remembered
    known = [*(SHIM_SETTINGS if options.shim else SETTINGS)]
    options.settings = options.settings or known
    if not set(options.settings) <= set(known):
        parser.error(f"--shim takes only the settings {','.join(known)}")
    return options


def main() -> int:
    options = parse_options()
    if options.show:
        generator: Any = sequences if options.remembered else affine if options.affine else programs
        prelude = sequences.PRELUDE if options.remembered else MACROS
        print(prelude + generator.generate(options.seed).source)
        return 0
    seeds = range(options.seed, options.seed + options.count)
    size = min(LARGEST_BATCH, -(-len(seeds) // options.jobs))
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    check: Any = check_affine if options.affine else check_programs
    how: tuple[Any, ...] = (options.settings, ("-G",) * options.debug)
    how = (LAUNCHES_OF_AN_AFFINE_KERNEL,) if options.affine else how
    jobs = [(batch, options.backend, *how) for batch in batches]
    total, failed = Findings(), set[int]()
    if options.remembered:
        jobs = [(batch, options.backend, options.timeout) for batch in batches]
        results = each_caught(check_sequences, jobs, options.jobs)
    elif options.shim:
        check = partial(check, route=partial(through_shim, timeout=options.timeout))
        results = each_caught(check, jobs, options.jobs)
    else:
        results = each_isolated(check, jobs, workers=options.jobs, timeout=options.timeout)
    for batch, result in zip(batches, results, strict=True):
        if isinstance(result, Failure):
            print(f"FAILED seeds {batch[0]} to {batch[-1]}: {result.reason}", flush=True)
            failed.update(batch)
            continue
        for seed, problem in result.problems:
            print(f"FAILED seed {seed}: {problem}", flush=True)
            failed.add(seed)
        total.launches += result.launches
        total.reported += result.reported
        total.misplaced += result.misplaced
        total.proved += result.proved
        total.remembered += result.remembered
        total.partly_remembered += result.partly_remembered
    misplaced = f"{total.misplaced} of them on another line, where the PTX has lost the right one"
    more = f"{total.proved} proved" if options.affine else misplaced
    if options.remembered:
        more = f"{total.remembered} remembered, and {total.partly_remembered} more in part"
    print(
        f"{len(seeds)} kernels on {options.backend}{' through the shim' * options.shim}, "
        f"{len(failed)} failed. "
        f"{total.launches} launches: {total.reported} with a bug that was reported, {more}."
    )
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(guarded(main, "differential"))
