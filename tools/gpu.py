"""Runs every GPU test and benchmark: first side by side, then the timed ones alone.

    python tools/gpu.py                                 # everything
    python tools/gpu.py tests detection                 # jobs whose names are or start with these
    python tools/gpu.py 'tests/nvcc=-k leak' --out DIR  # NAME=OPTIONS passes options to a job

It works from a bare checkout: cucatch need not be installed.
"""

import argparse
import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GRACE_SECONDS = 4  # between the interrupt, on which pytest prints its failures, and the kill
SUMMARY_WIDTH = 170
FAILURES_SHOWN = 12
# By test folder, else four.
WORKERS = {"frameworks": 6, "libraries": 8, "lifetimes": 8, "programs": 8, "routes": 6, "tours": 10}
# With many more at once, tests run into their time limits.
MOST_WORKERS = 3 * len(os.sched_getaffinity(0)) // 2


@dataclass(frozen=True)
class Job:
    name: str
    # Python's arguments. {artefacts} is a folder that --out keeps, {scratch} one that it does
    # not. All jobs share both.
    command: str
    timed: bool = False
    shown: int = 1  # how many of its last lines go in the summary

    @property
    def workers(self) -> int:
        counts = re.findall(r" (?:-n|--jobs) (\d+)", self.command)
        return min(int(counts[-1]) if counts else 4, MOST_WORKERS)


def test_jobs() -> list[Job]:
    """One job for each test folder that mentions a GPU, so that a hang costs only its folder."""
    wanted = re.compile(r"mark\.gpu|\bbackend\b")
    files = [p for p in ROOT.glob("tests/**/*.py") if wanted.search(p.read_text("utf-8"))]
    areas = {Path(*path.relative_to(ROOT).parts[:2]) for path in files}
    pytest = "-m pytest -m gpu --require-gpu -q -rfEs --tb=short --durations=5 -p no:cacheprovider"
    pytest += " -p no:benchmark --dist worksteal"
    return [
        Job(str(area.with_suffix("")), f"{pytest} -n {WORKERS.get(area.name, 4)} {area}")
        for area in sorted(areas)
        if (ROOT / area).is_dir() or area.name.startswith("test_")
    ]


JOBS = [
    *test_jobs(),
    Job("detection/api", "tools/detection.py --backend gpu --jobs 4", shown=24),
    Job("detection/programs", "tools/detection.py --backend gpu --programs --jobs 8", shown=24),
    Job("differential", "tools/differential.py --backend gpu --jobs 4", shown=5),
    Job("remembered", "tools/differential.py --remembered --backend gpu --count 40 --jobs 4"),
    Job("stream-races", "tools/stream_races.py --backend gpu --count 200 --jobs 2", shown=2),
    Job("peers", "tools/detection.py --backend gpu --peers --no-extras --builds O3", shown=14),
    Job("benchmark-kernels/build", "tools/benchmark.py --prepare --jobs 4 --dir {scratch}/kernels"),
    Job(
        "benchmark-runtime",
        "-m pytest -m gpu -qs -p no:benchmark tests/runtime -k 'overhead or cost'",
        timed=True,
        shown=5,
    ),
    Job("benchmark-nvcc/build", "tools/benchmark_nvcc.py --only build --dir {scratch}", shown=3),
    Job(
        "benchmark-kernels/time",
        "tools/benchmark.py --timed --dir {scratch}/kernels --json {artefacts}/benchmark.json",
        timed=True,
        shown=46,
    ),
    Job(
        "benchmark-calls",
        "tools/benchmark_calls.py --sanitizer --ptx-only --json {artefacts}/calls.json",
        timed=True,
        shown=84,
    ),
    # Not a timing, but it fills the machine.
    Job("other-suites", "tools/other_suites.py --json {artefacts}/suites.json", True, 60),
    Job("benchmark-run", "tools/benchmark_run.py --sanitizer", timed=True, shown=30),
    Job("benchmark-eager", "tools/benchmark_eager.py", timed=True, shown=36),
    Job("benchmark-nvcc/time", "tools/benchmark_nvcc.py --only run --dir {scratch}", True, 5),
]


@dataclass(frozen=True)
class Result:
    job: Job
    verdict: str
    seconds: float
    log: str


def select(requests: list[str], skipped: list[str]) -> list[Job]:
    def matches(job: Job, name: str) -> bool:
        return job.name == name or job.name.startswith((f"{name}/", f"{name}-")) or name == "all"

    asked = [request.partition("=")[::2] for request in requests or ["all"]]
    for name in [name for name, _ in asked] + skipped:
        if not any(matches(job, name) for job in JOBS):
            raise SystemExit(f"no job is called {name!r}; see --list")
    chosen = []
    for job in JOBS:
        options = [text for name, text in asked if matches(job, name)]
        if options and not any(matches(job, name) for name in skipped):
            chosen.append(replace(job, command=" ".join([job.command, *options]).strip()))
    return chosen


def stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.wait(GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Runner:
    def __init__(self, work: Path) -> None:
        self.folders = {"{artefacts}": work / "artefacts", "{scratch}": work / "scratch"}
        for folder in self.folders.values():
            folder.mkdir()
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        self.environment = {**os.environ, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
        self.environment["CUCATCH_KEEP_FAILURES"] = str(self.folders["{artefacts}"] / "failures")
        self.environment["CUCATCH_TEST_CACHE"] = str(work / "cache")
        self.running: set[subprocess.Popen[bytes]] = set()

    def words(self, job: Job) -> list[str]:
        words = shlex.split(job.command)
        for mark, folder in self.folders.items():
            words = [word.replace(mark, str(folder)) for word in words]
        return [sys.executable, *words]

    def run(self, job: Job, deadline: float) -> Result:
        start = time.monotonic()
        if deadline <= start:
            return Result(job, "NO TIME", 0, "")
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                self.words(job),
                cwd=ROOT,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
            self.running.add(process)
            try:
                status = process.wait(deadline - start)
                no_tests = status == 5 and job.name.startswith("tests/")
                verdict = "ok" if status == 0 else "empty" if no_tests else f"FAILED({status})"
            except subprocess.TimeoutExpired:
                verdict = "TIMED OUT"
            finally:
                stop(process)
                self.running.discard(process)
            log.seek(0)
            text = log.read().decode(errors="replace")
        result = Result(job, verdict, time.monotonic() - start, text)
        print(heading(result), flush=True)
        return result

    def run_together(self, jobs: list[Job], deadline: float) -> list[Result]:
        """The widest start first, and each of the others as soon as there is room for it."""
        room = threading.Semaphore(MOST_WORKERS)

        def run(job: Job) -> Result:
            try:
                return self.run(job, deadline)
            finally:
                room.release(job.workers)

        with ThreadPoolExecutor(len(jobs) or 1) as pool:
            try:
                started = {}
                for job in sorted(jobs, key=lambda job: -job.workers):
                    for _ in range(job.workers):
                        room.acquire()
                    started[job] = pool.submit(run, job)
                return [started[job].result() for job in jobs]
            except KeyboardInterrupt:
                for process in list(self.running):
                    stop(process)
                raise

    def run_alone(self, jobs: list[Job], deadline: float) -> list[Result]:
        results = []
        for index, job in enumerate(jobs):
            # One job that hangs must leave time for those after it.
            now = time.monotonic()
            share = min(1, 1.5 / (len(jobs) - index))
            results.append(self.run(job, now + (deadline - now) * share))
        return results


def heading(result: Result) -> str:
    return f"== {result.job.name}: {result.verdict}, {result.seconds:.0f} s"


def summarize(result: Result) -> list[str]:
    lines = [line for line in result.log.splitlines() if line.strip()]
    failures = [line for line in lines if line.startswith(("FAILED ", "ERROR "))]
    shown = failures[:FAILURES_SHOWN]
    if len(failures) > FAILURES_SHOWN:
        shown.append(f"... and {len(failures) - FAILURES_SHOWN} more")
    count = result.job.shown if passed(result) or failures else max(result.job.shown, 4)
    shown += lines[-count:]
    return [heading(result), *(f"   {line[:SUMMARY_WIDTH]}" for line in shown)]


def passed(result: Result) -> bool:
    return result.verdict in ("ok", "empty")


def describe_gpu() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True, timeout=20).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return "none found"


def save(out: Path, results: list[Result], summary: str, artefacts: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    logs = [f"{heading(r)}\n$ python {r.job.command}\n{r.log}\n" for r in results]
    (out / "gpu.log").write_text("".join(logs) + summary + "\n", "utf-8")
    with tarfile.open(out / "artefacts.tar.gz", "w:gz", compresslevel=3) as archive:
        archive.add(artefacts, "artefacts")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("jobs", nargs="*", metavar="NAME[=OPTIONS]", help="jobs to run; 'all' names every one")
    add("--skip", action="append", default=[], metavar="NAME", help="leave these jobs out")
    add("--list", action="store_true", help="print the chosen jobs and run nothing")
    add("--deadline", type=float, default=3600, metavar="SECONDS", help="stop what is left by then")
    add(
        "--parallel-deadline",
        type=float,
        metavar="SECONDS",
        help="the same for the first phase (default: 60%% of the deadline if timed jobs follow)",
    )
    add("--out", type=Path, default=ROOT / "build/gpu", help="for gpu.log and artefacts.tar.gz")
    return parser.parse_intermixed_args()


def main() -> int:
    arguments = parse_arguments()
    jobs = select(arguments.jobs, arguments.skip)
    if arguments.list:
        for job in jobs:
            print(f"{job.name:24}{'timed' if job.timed else 'parallel':10}python {job.command}")
        return 0
    timed = [job for job in jobs if job.timed]
    start = time.monotonic() - GRACE_SECONDS
    first_phase = arguments.parallel_deadline or arguments.deadline * (0.6 if timed else 1)
    with tempfile.TemporaryDirectory(prefix="cucatch-gpu-", ignore_cleanup_errors=True) as work:
        runner = Runner(Path(work))
        parallel = [job for job in jobs if not job.timed]
        results = runner.run_together(parallel, start + min(first_phase, arguments.deadline))
        results += runner.run_alone(timed, start + arguments.deadline)
        failed = [result.job.name for result in results if not passed(result)]
        lines = [line for result in results for line in summarize(result)]
        verdict = f"failed: {' '.join(failed)}" if failed else "all jobs passed"
        summary = "\n".join(["", f"GPU: {describe_gpu()}", *lines, verdict])
        save(arguments.out, results, summary, runner.folders["{artefacts}"])
    print(summary)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
