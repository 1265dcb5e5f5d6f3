"""Measures what `cucatch run` adds to eager training. Needs a GPU of its own, and about 16 cores.

Each side is a fresh process with warm caches. They start together, and then only one runs at a
time: each takes its first step, and then they take turns in short rounds, so that a noisy host
slows them alike. Every step counts. The side called library runs without cucatch, and only
attaches NVIDIA's Sanitizer library.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmark_run import CUCATCH, PLAIN, SANITIZER, Program, WentWrongError

MODELS = ("transformer", "resnet", "transformer-large", "resnet-large")
FLAGS = {
    "default": (),
    "all": ("--machine-code", "all"),
    "none": ("--machine-code", "none", "--allow-unchecked"),
}
SIDES = ("plain", "library", *FLAGS, "compute-sanitizer")
FIRST_STEP_TARGET, LATER_STEP_TARGET = 2, 1.2
ROUNDS, ROUND_SECONDS = 16, 0.15
SANITIZER_STEPS = 2
ONE_STEP = "0"
COUNTS = {
    "launches_checked_in_machine_code": "checked in machine code",
    "launches_not_sampled": "not sampled",
    "launches_checked": "checked with PTX",
    "launches_unchecked": "unchecked",
}


class Side(Program):
    def __init__(self, name: str, model: str, folder: Path, purpose: str = "timed") -> None:
        self.name, self._report = name, folder / f"{purpose}-{model}-{name}.json"
        prefix = SANITIZER if name == "compute-sanitizer" else PLAIN
        if name in FLAGS:
            prefix = (*CUCATCH[:-1], *FLAGS[name], "--json", str(self._report), "--")
        arguments = ("-m", "benchmarks.eager_models", model, *["--attach"] * (name == "library"))
        super().__init__(prefix, folder / "caches", *arguments, OMP_NUM_THREADS="1")

    def launches(self) -> str:
        summary = json.loads(self._report.read_text())["summary"]
        if self.name != "none" and not summary["launches_checked_in_machine_code"]:
            raise WentWrongError(f"{self.name} checked no machine code: {summary}")
        return ", ".join(f"{summary[key]:,} {words}" for key, words in COUNTS.items())


def together(sides: list[Side], line: str) -> None:
    for side in sides:
        side.tell(line)
    for side in sides:
        side.wait_until_ready()


def in_turn(sides: Iterable[Side], line: str) -> None:
    for side in sides:
        together([side], line)


def warm_up(models: list[str], folder: Path) -> None:
    warming = [Side("default", model, folder, "warm") for model in models]
    for side in warming:
        side.tell(f"start\n{ONE_STEP}")
    for side in warming:
        side.result()


def start(sides: list[Side]) -> None:
    for side in sides:
        side.wait_until_ready()
    together(sides, "start")


def figures(side: Side) -> tuple[float, float, float]:
    first, *later = side.result()
    return first, statistics.mean(later), statistics.median(later)


def lines(model: str, side: Side, plain: Side) -> Iterator[str]:
    first, mean, median = (
        f"{seconds * 1e3:.2f} ms, {seconds / base:.2f}x"
        for seconds, base in zip(figures(side), figures(plain), strict=True)
    )
    launches = side.launches() if side.name in FLAGS else ""
    if side.name == "default":
        first += f" (target {FIRST_STEP_TARGET}x)"
        mean += f" (target {LATER_STEP_TARGET}x)"
    later = f"{len(side.result()) - 1} more: mean {mean}; median {median}"
    yield f"{model}, {side.name}: first step {first}; {later}"
    if launches:
        yield f"    launches: {launches}"


def report(model: str, sides: list[Side], plain: Side) -> bool:
    """Whether all went well. It ends the sides, so that they do not disturb the next ones."""
    went_well = True
    for side in sides:
        try:
            print(*lines(model, side, plain), sep="\n", flush=True)
        except WentWrongError as error:
            print(f"{error}\nFAILED {model}, {side.name}", flush=True)
            went_well = False
    return went_well


def measure(models: list[str], names: list[str], folder: Path) -> Iterator[bool]:
    quick = [name for name in names if name != "compute-sanitizer"]
    # These import PyTorch while the caches fill, and start CUDA only afterwards.
    sides = {model: [Side(name, model, folder) for name in quick] for model in models}
    warm_up(models, folder)
    start([side for group in sides.values() for side in group])
    for model, group in sides.items():
        in_turn(group, ONE_STEP)
        for turn in range(ROUNDS):
            in_turn(reversed(group) if turn % 2 else group, str(ROUND_SECONDS))
        yield report(model, group, plain=group[0])
    if "compute-sanitizer" not in names:
        return
    # These come last, so that a deadline costs only their figures.
    slow = {model: Side("compute-sanitizer", model, folder) for model in models}
    start(list(slow.values()))
    for model, side in slow.items():
        for _ in range(1 + SANITIZER_STEPS):
            in_turn([side], ONE_STEP)
        yield report(model, [side], plain=sides[model][0])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=MODELS)
    add("--sides", nargs="+", choices=SIDES[1:], default=SIDES[1:], help="besides plain")
    arguments = parser.parse_args()
    models = [model for model in MODELS if model in arguments.models]
    names = [name for name in SIDES if name in ("plain", *arguments.sides)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            verdicts = list(measure(models, names, Path(folder)))
        except WentWrongError as error:
            print(f"{error}\nFAILED to warm the caches")
            return 1
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
