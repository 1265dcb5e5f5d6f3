"""Measures what `cucatch run` adds to a launch, to start-up and to a training step. Needs a GPU.

python tools/benchmark_run.py --warm   # fills the caches; other jobs may share the GPU
python tools/benchmark_run.py          # times, on a GPU of its own
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent
SCALE = """
extern "C" __global__ void scale(const float* x, const int* index, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[INDEX];
}"""
START_UP = "import cupy; print('RESULT', int((cupy.arange(10) + 1)[3]))"
CUCATCH = [sys.executable, "-m", "cucatch", "run", "--"]
SANITIZER = ["compute-sanitizer", "--tool", "memcheck"]


def time_launches(cubin: str) -> None:
    """Microseconds for each launch of kernels so short that the host is the limit."""
    import cupy
    import numpy

    # What cucatch does not see being compiled, it leaves unchecked.
    kernels = {
        "proved": cupy.RawKernel(SCALE.replace("INDEX", "i"), "scale"),
        "checked": cupy.RawKernel(SCALE.replace("INDEX", "index[i]"), "scale"),
    }
    if not os.path.exists(cubin):
        Path(cubin).write_bytes(cupy.cuda.compiler.compile_using_nvrtc(kernels["proved"].code)[0])
    kernels["unchecked"] = cupy.RawModule(path=cubin).get_function("scale")
    x, y = cupy.ones(256, "f4"), cupy.ones(256, "f4")
    arguments = (x, cupy.arange(256, dtype="i4"), y, numpy.int32(256))

    def batch(kernel: Any, launches: int = 1000) -> float:
        start = time.perf_counter()
        for _ in range(launches):
            kernel((1,), (256,), arguments)
        cupy.cuda.Device().synchronize()
        return (time.perf_counter() - start) / launches * 1e6

    times = {name: statistics.median(batch(k) for _ in range(9)) for name, k in kernels.items()}
    print("RESULT", json.dumps(times))


class Program:
    """A Python program, started behind `prefix`, that prints RESULT and then JSON."""

    def __init__(self, prefix: list[str], arguments: list[str]) -> None:
        path = os.pathsep.join(filter(None, [str(TOOLS.parent), os.getenv("PYTHONPATH")]))
        self._prefix = prefix
        self._log = ""
        self._process = subprocess.Popen(
            [*prefix, sys.executable, *arguments],
            env={**os.environ, "PYTHONPATH": path, "TORCHINDUCTOR_COMPILE_THREADS": "4"},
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

    def result(self) -> Any:
        log = self._log + self._process.communicate()[0]
        result = re.search(r"^RESULT (.*)", log, re.MULTILINE)
        # A figure for code that ran without its checks would flatter cucatch.
        unchecked = re.search("runs unchecked|cannot check|NO KERNEL WAS CHECKED", log)
        if not result or unchecked or (self._process.returncode and self._prefix != SANITIZER):
            raise SystemExit(f"{log[-4000:]}\n{self._process.args!r} went wrong")
        return json.loads(result[1])


def launch_times(folder: Path) -> list[dict[str, float]]:
    arguments = [__file__, "--time-launches", str(folder / "plain.cubin")]
    return [Program(prefix, arguments).result() for prefix in ([], CUCATCH)]  # plain makes it


def start_up_time(prefix: list[str]) -> float:
    start = time.perf_counter()
    Program(prefix, ["-c", START_UP]).result()
    return time.perf_counter() - start


def train(prefix: list[str], steps: int) -> Program:
    return Program(prefix, [str(TOOLS / "training_step.py"), "--wait", f"--steps={steps}"])


def warm(folder: Path) -> None:
    trainings = [train(prefix, 1) for prefix in ([], CUCATCH)]
    launch_times(folder)
    for prefix in ([], CUCATCH):
        start_up_time(prefix)
    for training in trainings:
        training.result()
    print("the caches are warm")


def measure(folder: Path) -> None:
    plain, checked = launch_times(folder)
    for name, before in plain.items():
        print(f"{name} launch: {checked[name] - before:+.1f} us on {before:.1f} us", flush=True)
    before, after = (min(start_up_time(prefix) for _ in range(2)) for prefix in ([], CUCATCH))
    print(f"start-up and exit: {after - before:+.2f} s on {before:.2f} s", flush=True)

    # They take long to start, so they do that together. Then each has the machine to itself.
    trainings = {"plain": train([], 200), "cucatch": train(CUCATCH, 200)}
    if shutil.which(SANITIZER[0]):
        trainings["compute-sanitizer"] = train(SANITIZER, 6)
    for training in trainings.values():
        training.wait_until_ready()
    seconds = {}
    for name, training in trainings.items():
        seconds[name] = training.result()["seconds"]
        ratio = seconds[name] / seconds["plain"]
        print(f"training step, {name}: {seconds[name] * 1e3:.2f} ms, {ratio:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--warm", action="store_true", help="only fill the caches")
    parser.add_argument("--time-launches", metavar="CUBIN", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.time_launches:
        time_launches(arguments.time_launches)
        return
    with tempfile.TemporaryDirectory() as folder:
        (warm if arguments.warm else measure)(Path(folder))


if __name__ == "__main__":
    main()
