"""One pytest process: plain, under `cucatch run`, or under compute-sanitizer."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from benchmark_run import CUCATCH, PLAIN, SANITIZER, TOOLS

from suites.server import NO_POOLS_VARIABLE
from suites.sources import Suite

TIMED_OUT, CRASHED = "timed out", "crashed"
START_SECONDS = 120  # for Python, the frameworks and a file's collection
_EXIT_SECONDS = 20
_LOG_CHARACTERS = 3000


@dataclass
class Answer:
    outcome: str
    seconds: float
    detail: str = ""
    reports: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)  # of a file
    is_crowded: bool = False  # the device is short of memory as the file begins

    @property
    def is_fatal(self) -> bool:
        return self.outcome in (TIMED_OUT, CRASHED)


class Side:
    def __init__(self, kind: str, suite: Suite, work: Path) -> None:
        """`kind` is plain, checked or sanitizer. A checked side leaves `*.json` in `work`."""
        handle, name = tempfile.mkstemp(".log", f"{suite.name}-{kind}-", work)
        self._log = Path(name)
        path = [str(TOOLS.parent), str(TOOLS), str(suite.folder), os.getenv("PYTHONPATH")]
        environment = {
            **os.environ,
            # Caches start empty. Their own variables stay unset, or a plain run would not be plain.
            **dict.fromkeys(("HOME", "XDG_CACHE_HOME", "TMPDIR"), str(work)),
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
            "PYTHONHASHSEED": "0",
            "OMP_NUM_THREADS": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        if kind == "sanitizer":  # it cannot see inside pools
            environment |= {NO_POOLS_VARIABLE: "1", "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        report = str(self._log.with_suffix(".json"))
        prefix = {
            "plain": PLAIN,
            "checked": (*CUCATCH[:-1], "--allow-unchecked", "--json", report, "--"),
            "sanitizer": (*SANITIZER, "--report-api-errors", "no", "--log-file", f"{name}.found"),
        }[kind]
        self._process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "suites.server", suite.name, *suite.options],
            cwd=suite.folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=handle,
            process_group=0,
        )
        os.close(handle)
        self._start = self._limit = 0.0

    def ask(self, seconds: float, **request: str | int) -> None:
        assert self._process.stdin
        self._start, self._limit = time.monotonic(), seconds
        line = json.dumps({"seconds": seconds, **request}) + "\n"
        with contextlib.suppress(BrokenPipeError):  # `answer` says so
            os.write(self._process.stdin.fileno(), line.encode())

    def answer(self) -> Answer:
        pipe = self._process.stdout
        assert pipe
        # The server ends itself at its limit, with a traceback, but its children may live on.
        left = max(0.0, self._start + self._limit - time.monotonic()) + _EXIT_SECONDS
        line = pipe.readline() if select.select([pipe], [], [], left)[0] else b""
        seconds = time.monotonic() - self._start
        if line:
            return Answer(seconds=seconds, **json.loads(line))
        outcome = TIMED_OUT if seconds >= self._limit else CRASHED
        _, mark, traceback = self._log.read_text(errors="replace").rpartition("Timeout (")
        detail = traceback[:_LOG_CHARACTERS] if mark else traceback[-_LOG_CHARACTERS:]
        return Answer(outcome, seconds, detail)

    def stop(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_EXIT_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def sanitizer_output(self) -> str:
        found = Path(f"{self._log}.found")
        return found.read_text(errors="replace") if found.exists() else ""
