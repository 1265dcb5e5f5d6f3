"""Measures what `cucatch run` adds to the kernel time of calls into other people's libraries.

Needs a GPU of its own, about 16 cores, and the libraries in benchmarks/calls. All processes compile
side by side, and are then timed one at a time, with CUDA events, in two ways:

repeated    the median of 9 calls with one shape, over the same in a plain run
new shapes  the median, over 7 shapes, of a shape's very first call over the same in a plain run
"""

import argparse
import contextlib
import importlib.util
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from benchmark_run import CUCATCH, PLAIN, SANITIZER, Program, WentWrongError
from benchmarks.calls import FAMILIES, names_in, tables, thrust_build
from benchmarks.calls.tables import PEER, PTX_ONLY

# Where compiling is slow, a family is spread over several processes.
CALLS_IN_A_PROCESS = {"cupy": 7, "scipy": 6, "inductor": 3, "models": 2}
LOG_SHOWN = 700
# From cucatch's reasons for an unchecked launch. This script runs without cucatch on its path.
MISHAPS = "stayed busy|would not launch|no room|larger stack|could not be (read|patched)"


@dataclass(frozen=True)
class Group:
    """The calls that share a process."""

    family: str
    names: list[str]

    def __str__(self) -> str:
        return f"{self.family}-{self.names[0]}"


def choose(patterns: list[str]) -> list[Group]:
    def matches(pattern: str, family: str, name: str) -> bool:
        return any(fnmatch(text, pattern) for text in (family, name, f"{family}/{name}"))

    known = {family: names_in(family) for family in FAMILIES}
    for pattern in patterns:
        if not any(matches(pattern, family, name) for family in known for name in known[family]):
            raise SystemExit(f"no call or family matches {pattern!r}; see --list")
    groups = []
    for family, names in known.items():
        size = CALLS_IN_A_PROCESS.get(family, len(names))
        for start in range(0, len(names), size):
            part = names[start : start + size]
            if chosen := [n for n in part if any(matches(p, family, n) for p in patterns)]:
                groups.append(Group(family, chosen))
    return groups


class Side(Program):
    def __init__(self, name: str, group: Group, folder: Path, options: argparse.Namespace) -> None:
        self.name, self.group, self._report = name, group, folder / f"{group}-{name}.json"
        self._report.unlink(missing_ok=True)
        prefix = SANITIZER if name == PEER else PLAIN
        if name in ("cucatch", PTX_ONLY):
            flags = [*options.options, *[PTX_ONLY] * (name == PTX_ONLY)]
            prefix = (*CUCATCH[:-1], *flags, "--json", str(self._report), "--")
        arguments = [group.family, "--only", ",".join(group.names), "--wait"]
        arguments += [f"--patience={options.patience}", *["--brief"] * (name == PEER)]
        variables = {thrust_build.FOLDER_VARIABLE: str(folder / "builds"), "OMP_NUM_THREADS": "1"}
        super().__init__(
            prefix, folder / "caches", "-m", "benchmarks.calls", *arguments, **variables
        )

    def record(self) -> dict[str, Any]:
        """The times are kept even if the run went wrong."""
        record: dict[str, Any] = {"group": str(self.group), "side": self.name}
        try:
            self.result()
        except WentWrongError:
            record["error"] = f"see its log above; exit status {self._process.returncode}"
        result = re.search(r"^RESULT (.*)", self._log, re.MULTILINE)
        record["calls"] = json.loads(result[1]) if result else {}
        record["log"] = re.sub(r"^(RESULT|READY).*\n", "", self._log, flags=re.MULTILINE)
        with contextlib.suppress(OSError, ValueError):
            record["report"] = json.loads(self._report.read_text())
        return record


def build_thrust(names: list[str], folder: Path) -> None:
    def build(name: str) -> None:
        # The call that needs the library tries again, and fails with the reason.
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            thrust_build.library(name, folder / "builds")

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(build, names))


def warm_up(group: Group, folder: Path, options: argparse.Namespace) -> list[Side]:
    start = time.perf_counter()
    if group.family == "thrust":
        build_thrust(group.names, folder)
    sides = [Side(name, group, folder, options) for name in ("plain", "cucatch")]
    sides[0].wait_until_ready()
    # These start on the caches that the plain run filled.
    later = [PEER] * options.sanitizer + [PTX_ONLY] * options.ptx_only
    sides += [Side(name, group, folder, options) for name in later]
    with ThreadPoolExecutor() as pool:
        list(pool.map(Side.wait_until_ready, sides[1:]))
    print(f"{group} is warm after {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    return sides


def time_and_end(sides: list[Side]) -> list[dict[str, Any]]:
    """A process that has been timed can hold gigabytes of the device, which later ones need."""
    for side in sides:
        side.tell("go")
        side.wait_until_ready()
    with ThreadPoolExecutor(len(sides)) as pool:
        return list(pool.map(Side.record, sides))


def measure(groups: list[Group], folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    # An installed cucatch has its bytecode, and a bare checkout may not.
    importing = "import cucatch.run.compiling.single_kernel, cucatch.run.supervisor.main"
    Program(PLAIN, folder / "caches", "-c", importing, PYTHONDONTWRITEBYTECODE="").finish()
    with ThreadPoolExecutor(len(groups)) as pool:
        warm = list(pool.map(lambda group: warm_up(group, folder, options), groups))
    start = time.perf_counter()
    sides = [side for started in warm for side in started]
    processes = [process for started in warm for process in time_and_end(started)]
    print(f"timing took {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    calls: dict[str, tables.Sides] = {}
    for side, process in zip(sides, processes, strict=True):
        results = process.pop("calls")
        for name in side.group.names:
            calls.setdefault(f"{side.group.family}/{name}", {})[side.name] = results.get(name, {})
    return {"calls": calls, "processes": processes}


def launches(processes: list[dict[str, Any]]) -> str:
    summaries = [
        p["report"]["summary"] for p in processes if p["side"] == "cucatch" and "report" in p
    ]
    keys = dict.fromkeys(key for found in summaries for key in found if key.startswith("launches_"))
    counts = (
        f"{sum(found[key] for found in summaries):,} {key.removeprefix('launches_')}"
        for key in keys
    )
    return f"Launches, with those that make inputs: {', '.join(counts).replace('_', ' ')}."


def missed_checks(process: dict[str, Any]) -> Iterator[str]:
    """A launch that should have had checks, and ran without them, flatters cucatch."""
    for missed in process.get("report", {}).get("summary", {}).get("unchecked_launches", ()):
        if re.search(MISHAPS, missed["reason"]):
            where = f"{process['group']}, {process['side']}"
            yield f"FAILED {where}: {missed['launches']} unchecked, as {missed['reason']}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--only", default="*", metavar="GLOB,...", help="families, calls or FAMILY/CALL")
    add("--list", action="store_true", help="print the chosen calls and run nothing")
    add("--sanitizer", action="store_true", help="time them under compute-sanitizer too")
    add("--ptx-only", action="store_true", help=f"time new shapes with {PTX_ONLY} too")
    add("--dir", type=Path, help="keep builds and caches there, for the next run")
    add("--json", type=Path, metavar="FILE", help="write all times, logs and cucatch's reports")
    add("--options", type=shlex.split, default=[], help="for cucatch run: --options=--no-prove")
    add("--patience", type=int, default=0, metavar="SECONDS", help="for a process to warm up")
    words = sys.argv[1:]
    if "--options" in words[:-1]:  # argparse would take its value for an option
        at = words.index("--options")
        words[at : at + 2] = ["=".join(words[at : at + 2])]
    return parser.parse_args(words)


def main() -> int:
    options = parse_arguments()
    groups, failures = choose(options.only.split(",")), []
    if options.list:
        print(*(f"{group.family}/{name}" for group in groups for name in group.names), sep="\n")
        return 0
    others = [group for group in groups if group.family != "liger"]
    if others != groups and not importlib.util.find_spec("liger_kernel"):
        groups = others
        failures.append("FAILED liger: its calls need `pip install liger-kernel==0.6.5`")
    if groups:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            folder = (options.dir or Path(temporary)).resolve()
            folder.mkdir(parents=True, exist_ok=True)
            results = measure(groups, folder, options)
        if options.json:
            options.json.write_text(json.dumps(results))
        failures += tables.failures(results["calls"])
        for process in results["processes"]:
            failures += missed_checks(process)
            if "error" in process:
                print(process["log"][-LOG_SHOWN:], file=sys.stderr, flush=True)
                failures.append(f"FAILED {process['group']}, {process['side']}: {process['error']}")
        print(tables.markdown(results["calls"]), tables.by_family(results["calls"]), sep="\n\n")
        print(launches(results["processes"]))
    for failure in failures:
        print(failure)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
