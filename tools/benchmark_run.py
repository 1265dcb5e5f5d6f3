"""Measures what `cucatch run` adds to Python programs. Needs a GPU of its own, and about 16 cores.

tour      the first run of 20 calls into CuPy, Numba and Inductor, with every cache empty
spatial   the same for cupyx.scipy.spatial's KDTree and Delaunay
launch    a warm launch, also on stream-ordered blocks, and an event's record and wait
pool      an allocation and free in CuPy's pool, alone and round a launch, in 1 and 80 threads
jax       a JAX training step, with and without exact bounds for its arrays
training  a torch.compile training step
start-up  starting and ending a small CuPy program, with warm caches

First runs are timed side by side. The other programs warm up together, and are timed in turn.
Eager training, whose kernels have no PTX, is in benchmark_eager.py.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.programs import SCALE

TOOLS = Path(__file__).resolve().parent
STEADY_PARTS = ("launch", "pool", "jax", "training")
PARTS = ("tour", "spatial", *STEADY_PARTS, "start-up")
FIRST_RUN_TARGETS = {"tour": 1.25, "spatial": 2}
LAUNCH_TARGET_MICROSECONDS = 3
POOL_TARGET = 2
PROGRAMS = ("-m", "benchmarks.programs")
START_UP = "import cupy; print('RESULT', int((cupy.arange(10) + 1)[3]))"
PLAIN: tuple[str, ...] = ()
CUCATCH = (sys.executable, "-m", "cucatch", "run", "--")
SANITIZER = ("compute-sanitizer", "--tool", "memcheck")
CACHE_VARIABLES = (
    *("CUCATCH_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR"),
    *("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH"),
)
JAX_SIDES = {
    "plain": (PLAIN, "bfc"),
    "plain, with the allocator that gives exact bounds": (PLAIN, "cuda_async"),
    "cucatch, without exact bounds": (CUCATCH, "bfc"),
    "cucatch": (CUCATCH, "cuda_async"),
}


class WentWrongError(Exception):
    pass


class Program:
    """A Python program, started behind `prefix`, that prints RESULT and then JSON."""

    def __init__(self, prefix: tuple[str, ...], caches: Path, *arguments: str, **variables: str):
        path = [str(TOOLS.parent), str(TOOLS), os.getenv("PYTHONPATH")]
        environment = {
            **os.environ,
            **{name: str(caches / name) for name in CACHE_VARIABLES},
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
            "TORCHINDUCTOR_COMPILE_THREADS": "4",
            **variables,
        }
        caches.mkdir(exist_ok=True)
        self._prefix, self._log, self._start = prefix, "", time.perf_counter()
        self.seconds = 0.0
        self._process = subprocess.Popen(
            [*prefix, sys.executable, *arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def wait_until_ready(self) -> None:
        for line in self._process.stdout or ():
            self._log += line
            if line.startswith("READY"):
                return

    def tell(self, line: str) -> None:
        """If the program has died, `result` says why."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{line}\n".encode())

    def finish(self) -> None:
        if not self.seconds:
            self._log += self._process.communicate()[0]
            self.seconds = time.perf_counter() - self._start

    def result(self) -> Any:
        self.finish()
        result = re.search(r"^RESULT (.*)", self._log, re.MULTILINE)
        # A figure for code that ran without its checks would flatter cucatch.
        unchecked = re.search("runs unchecked|cannot check", self._log)
        if not result or unchecked or (self._process.returncode and self._prefix != SANITIZER):
            seconds = f"after {self.seconds:.1f} s"
            raise WentWrongError(f"{self._log[-4000:]}\n{self._process.args!r}, {seconds}")
        return json.loads(result[1])

    def counts(self) -> str:
        found = re.search(r"[\d,]+ launch(es)? checked.*", self._log)
        return f" [{found[0]}]" if found else ""


Sides = dict[str, Program]


def start(part: str, folder: Path, sanitizer: bool) -> Sides:
    sides = {"plain": PLAIN, "cucatch": CUCATCH}
    arguments = [*PROGRAMS, part]
    if part == "jax":
        # Tuning by timing would give each side other kernels.
        shared = {"XLA_FLAGS": "--xla_gpu_autotune_level=0", "XLA_PYTHON_CLIENT_PREALLOCATE": "0"}
        return {
            name: Program(
                prefix,
                folder / part,
                *PROGRAMS,
                "jax_step",
                XLA_PYTHON_CLIENT_ALLOCATOR=kind,
                **shared,
            )
            for name, (prefix, kind) in JAX_SIDES.items()
        }
    if part == "launch":
        arguments.append(cubin_without_ptx(folder))
    elif part == "training":
        arguments = [str(TOOLS / "training_step.py"), "--wait"]
        sides |= {"compute-sanitizer": SANITIZER} if sanitizer else {}
    started = {}
    for name, prefix in sides.items():
        steps = [f"--steps={6 if prefix == SANITIZER else 200}"] * (part == "training")
        started[name] = Program(prefix, folder / f"{part}-{name}", *arguments, *steps)
    return started


def cubin_without_ptx(folder: Path) -> str:
    source, cubin = folder / "bare.cu", folder / "bare.cubin"
    source.write_text(SCALE.replace("INDEX", "n - 1 - i"))
    subprocess.run(["nvcc", "-cubin", "-arch=native", source, "-o", cubin], check=True)
    return str(cubin)


def first_run_lines(part: str, sides: Sides) -> Iterator[str]:
    plain, checked = sides.values()
    before, after = plain.result(), checked.result()
    took = f"{checked.seconds:.1f} s on {plain.seconds:.1f} s"
    ratio = f"{checked.seconds / plain.seconds:.2f}x (target {FIRST_RUN_TARGETS[part]}x)"
    yield f"{part}, first run: {took}, {ratio}{checked.counts()}"
    times = {name: (after[name]["seconds"], before[name]["seconds"]) for name in before}
    inside = [sum(column) for column in zip(*times.values(), strict=True)]
    times["start-up and exit"] = (checked.seconds - inside[0], plain.seconds - inside[1])
    yield "    " + ", ".join(f"{name} {a:.1f} on {b:.1f}" for name, (a, b) in times.items())
    if any(before[name]["digests"] != after[name]["digests"] for name in before):
        raise WentWrongError(f"the results differ: {before} and {after}")


def launch_lines(sides: Sides) -> Iterator[str]:
    plain, checked = (program.result() for program in sides.values())
    for name, before in plain.items():
        is_one_launch = name.startswith("launch") or name.endswith("launch")
        target = f" (target {LAUNCH_TARGET_MICROSECONDS:+} us)" * is_one_launch
        yield f"{name}: {checked[name] - before:+.2f} us on {before:.2f} us{target}"


def pool_lines(sides: Sides) -> Iterator[str]:
    plain, checked = (program.result() for program in sides.values())
    for name, before in plain.items():
        ratio = f"{checked[name] / before:.2f}x (target {POOL_TARGET}x)"
        yield f"{name}: {checked[name]:.2f} us on {before:.2f} us, {ratio}"


def step_lines(part: str, sides: Sides) -> Iterator[str]:
    for name, program in sides.items():
        seconds = program.result()["seconds"]
        ratio = seconds / sides["plain"].result()["seconds"]
        yield f"{part} step, {name}: {seconds * 1e3:.3f} ms, {ratio:.2f}x{program.counts()}"


def start_up_lines(folder: Path) -> Iterator[str]:
    def seconds(prefix: tuple[str, ...], name: str) -> float:
        # The launch part leaves these caches all but warm.
        program = Program(prefix, folder / f"launch-{name}", "-c", START_UP)
        program.result()
        return program.seconds

    sides = ((PLAIN, "plain"), (CUCATCH, "cucatch"))
    before, after = (min(seconds(*side) for _ in range(2)) for side in sides)
    yield f"start-up and exit: {after - before:+.2f} s on {before:.2f} s"


def measure(parts: list[str], folder: Path, sanitizer: bool) -> Iterator[tuple[str, Iterator[str]]]:
    # An installed cucatch has its bytecode, and a bare checkout may not.
    importing = "import cucatch.run.compiling.single_kernel, cucatch.run.supervisor.main"
    Program(PLAIN, folder, "-c", importing, PYTHONDONTWRITEBYTECODE="").finish()

    first = {part: start(part, folder, sanitizer) for part in parts if part in FIRST_RUN_TARGETS}
    programs = [program for sides in first.values() for program in sides.values()]
    with ThreadPoolExecutor(len(programs) or 1) as pool:
        list(pool.map(Program.finish, programs))
    yield from ((part, first_run_lines(part, sides)) for part, sides in first.items())

    steady = {p: start(p, folder, sanitizer) for p in parts if p in STEADY_PARTS}
    for sides in steady.values():
        for program in sides.values():
            program.wait_until_ready()
    for part, sides in steady.items():
        for program in sides.values():
            program.finish()
        lines = {"launch": launch_lines, "pool": pool_lines}.get(part)
        yield part, lines(sides) if lines else step_lines(part, sides)
    if "start-up" in parts:
        yield "start-up", start_up_lines(folder)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all of them")
    parser.add_argument(
        "--sanitizer", action="store_true", help="train under compute-sanitizer too"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)!r}")
    parts, status = [part for part in PARTS if part in (arguments.parts or PARTS)], 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for part, lines in measure(parts, Path(folder), arguments.sanitizer):
            try:
                for line in lines:
                    print(line, flush=True)
            except WentWrongError as error:
                print(f"{error}\nFAILED {part}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
