"""Runs jobs in processes of their own, which can be held to a time and a size, and may crash."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple

from cucatch import gaps
from cucatch.errors import CucatchError
from cucatch.run.compiling import jobs
from cucatch.run.compiling.jobs import Job, Result

#: The time for compiling one kernel's plan, and again for its twin. The default is
#: {_DEFAULTS[CUCATCH_COMPILE_SECONDS]}.
SECONDS_VARIABLE = "CUCATCH_COMPILE_SECONDS"
#: The address space of the compiler, and of ptxas. The default is
#: {_DEFAULTS[CUCATCH_COMPILE_MEGABYTES]:d}.
MEGABYTES_VARIABLE = "CUCATCH_COMPILE_MEGABYTES"
_DEFAULTS = {SECONDS_VARIABLE: 300, MEGABYTES_VARIABLE: 8192}
_MOST_WORKERS = 8
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_CORES_TO_SPARE = 4  # with so many, the compiler is imported before it is known to be needed

_START = """\
import sys
megabytes, preload, *sys.path[:] = sys.argv[1:]
from cucatch.run.compiling.workers import serve
serve(int(megabytes), preload == "True")
"""


class _Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection


class Workers:
    def __init__(self, environ: Mapping[str, str], folder: Path) -> None:
        """Their temporary files go in `folder`, so that a killed one leaves none behind."""
        self._seconds, self._megabytes = (_limit(environ, name) for name in _DEFAULTS)
        self._environment = {**environ, "OPENBLAS_NUM_THREADS": "1", "TMPDIR": str(folder)}
        self._environment.pop("LD_PRELOAD", None)
        self.cores = len(os.sched_getaffinity(0))
        self._room = threading.Semaphore(min(self.cores, _MOST_WORKERS))
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._all: list[_Worker] = []
        self._closed = False

    def warm_up(self) -> None:
        with contextlib.suppress(CucatchError), self._lock:
            if not self._all:
                self._idle.append(self._start())

    def run(self, job: Job) -> Result:
        with self._room:
            try:
                worker = self._take()
            except CucatchError as error:
                return jobs.failure(job, str(error))
            outcome = self._exchange(worker, job)
            if isinstance(outcome, str):
                self._end(worker)
                return jobs.failure(job, outcome)
            self._idle.append(worker)
            return outcome

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in list(self._all):
            self._end(worker)

    def _take(self) -> _Worker:
        while True:
            with self._lock:
                if not self._idle:
                    return self._start()
                worker = self._idle.pop()  # the latest may still hold this kernel's module
            if worker.process.poll() is None:
                return worker
            self._end(worker)  # it was killed as it waited, as when memory is short

    def _exchange(self, worker: _Worker, job: Job) -> Result | str:
        try:
            worker.connection.send(job)
            if not worker.connection.poll(self._seconds):
                return gaps.TOO_SLOW.format(self._seconds)
            outcome: Result | str = worker.connection.recv()
        except (OSError, EOFError):
            outcome = gaps.COMPILER_DIED
        if isinstance(outcome, str) or _is_out_of_memory(outcome.problem):
            text = outcome if isinstance(outcome, str) else outcome.problem
            limit = gaps.TOO_MUCH_MEMORY.format(f"{self._megabytes:,}")
            return limit if _is_out_of_memory(text) else text
        return outcome

    def _start(self) -> _Worker:
        if self._closed:
            raise CucatchError(gaps.RUN_OVER)
        here = _working_directory()
        path = [entry for entry in sys.path if os.path.isabs(entry) and entry != here]
        package_parent = str(Path(__file__).resolve().parents[3])
        path = path if package_parent in path else [package_parent, *path]
        preload = self.cores >= _CORES_TO_SPARE
        ours, theirs = Pipe()
        with theirs:
            try:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-c", _START, str(self._megabytes), str(preload), *path],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=self._environment,
                    start_new_session=True,  # Ctrl-C is for the program
                )
            except OSError as error:
                raise CucatchError(
                    gaps.COMPILER_NOT_STARTED.format(sys.executable, error.strerror)
                ) from None
        self._all.append(_Worker(process, ours))
        return self._all[-1]

    def _end(self, worker: _Worker) -> None:
        with self._lock:
            if worker not in self._all:
                return
            self._all.remove(worker)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.process.pid, signal.SIGKILL)
        worker.process.wait()


def _working_directory() -> str:
    """The program may have removed it."""
    with contextlib.suppress(OSError):
        return os.getcwd()
    return ""


def _limit(environ: Mapping[str, str], name: str) -> int:
    text = environ.get(name) or str(_DEFAULTS[name])
    if not (text.isascii() and text.isdigit() and 0 < int(text[:9]) < 2_000_000):
        raise CucatchError(f"{name} must be a whole number from 1 to 1999999, not {text!r}")
    return int(text)


def _is_out_of_memory(problem: str) -> bool:
    signs = ("MemoryError", "Memory allocation failure", "bad_alloc", "failed to map segment")
    return any(sign in problem for sign in signs)


def collect_seldom() -> None:
    """Imports leave no garbage, and a twin frees most of its own IR, so searches find little."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 2, 2)


def serve(megabytes: int, preload: bool) -> None:
    collect_seldom()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    loader = threading.Thread(
        target=importlib.import_module, args=["cucatch.run.compiling.single_kernel"], daemon=True
    )
    if preload:
        sys.setswitchinterval(1e-4)  # so that answers from the cache do not wait for it
        loader.start()
    with contextlib.suppress(ValueError):  # it is lower already
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
    with contextlib.suppress(EOFError), Connection(os.dup(0)) as connection:
        while True:
            job = connection.recv()
            outcome: Result | str
            try:
                outcome = jobs.run(job)
            except Exception as error:
                outcome = jobs.internal_error(error)
            connection.send(outcome)
