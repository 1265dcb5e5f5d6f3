"""Times one family's calls in this process: `python -m benchmarks.calls FAMILY`.

It prints RESULT and then JSON. With --once it times nothing, and suits a profiler:

    ncu --profile-from-start off python -m benchmarks.calls numba --only matmul --once
"""

import argparse
import gc
import importlib
import json
import signal
import time
import traceback
from typing import Any

import cupy

from benchmarks.calls import FAMILIES, Make, measuring, names_in
from benchmarks.programs import wait_for_turn


def once(make: Make, step: int) -> None:
    call = make(measuring.REPEATED)
    for _ in range(measuring.WARM_CALLS):
        measuring.host_seconds(call)
    call = make(step)
    measuring.wait()
    cupy.cuda.profiler.start()
    measuring.host_seconds(call)
    cupy.cuda.profiler.stop()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("family", choices=FAMILIES)
    add("--only", type=lambda text: text.split(","), metavar="NAME,...")
    add("--once", action="store_true", help="warm up, then call once with the profiler on")
    add("--step", type=int, default=0, help="the shape of that call; any but 0 is a new one")
    add("--brief", action="store_true", help="time one call in each way")
    add("--wait", action="store_true", help="print READY and read a line, before and after timing")
    add("--patience", type=int, default=0, metavar="SECONDS", help="die if not warm by then")
    arguments = parser.parse_args()
    if unknown := set(arguments.only or ()) - set(names_in(arguments.family)):
        parser.error(f"{arguments.family} has no call named {min(unknown)!r}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.alarm(arguments.patience)
    family = importlib.import_module(f"benchmarks.calls.{arguments.family}_calls")
    calls = {name: family.CALLS[name] for name in arguments.only or family.CALLS}
    if arguments.once:
        for make in calls.values():
            once(make, arguments.step)
        return
    results: dict[str, Any] = {name: {"exact": name not in family.INEXACT} for name in calls}
    for phase in (measuring.warm_up, measuring.measure):
        for name, result in results.items():
            if "error" in result:
                continue
            start = time.perf_counter()
            try:
                result |= phase(calls[name], brief=arguments.brief) or {}
                measuring.empty_pools()
            except Exception as error:
                traceback.print_exc()
                result["error"] = f"{type(error).__name__}: {error}"
            result[f"{phase.__name__}_seconds"] = time.perf_counter() - start
        signal.alarm(0)
        gc.freeze()  # a full collection would outlast the delay in front of a call
        if arguments.wait:
            wait_for_turn()
    print("RESULT", json.dumps(results))


if __name__ == "__main__":
    main()
