"""Runs a program, by default Python, under `cucatch run`, and reads what it reported."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from cucatch.frontends.cuda_toolkit import find_toolkit
from cucatch.runtime.report_json import from_json

ROOT = Path(__file__).resolve().parent.parent
TIME_LIMIT_SECONDS = 240


def shared_cache(tmp_path_factory):
    """One cache for the session, also across xdist's workers and the jobs of tools/gpu.py."""
    if given := os.environ.get("CUCATCH_TEST_CACHE"):
        return Path(given)
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cucatch-cache"


@functools.cache
def this_gpu():
    """Such as "90"."""
    answer = subprocess.check_output([find_toolkit() / "__nvcc_device_query"], text=True)
    return answer.split(",")[0].strip()


@dataclass
class Outcome:
    status: int
    log: str
    violations: list
    summary: dict

    def __str__(self):
        return f"exit status {self.status}, summary {json.dumps(self.summary)}\n{self.log[-6000:]}"

    def assert_fully_checked(self):
        assert self.summary["launches_checked"] > 0, str(self)
        assert "runs unchecked" not in self.log and "cannot check" not in self.log, str(self)

    def assert_clean(self):
        assert (self.status, self.violations) == (0, []), str(self)
        self.assert_fully_checked()

    def assert_clean_in_machine_code(self, launches=1):
        assert (self.status, self.violations) == (0, []), str(self)
        assert self.summary["launches_checked_in_machine_code"] >= launches, str(self)
        assert "cannot check" not in self.log, str(self)


class Program:
    """Starts at once, so that several can run side by side. `flags` are for `cucatch run`."""

    def __init__(
        self,
        arguments,
        folder,
        cache,
        *,
        checked=True,
        program=sys.executable,
        flags=(),
        **variables,
    ):
        folder.mkdir(exist_ok=True)
        self._log, self._report = folder / "log.txt", folder / "report.json"
        command = [program, *map(str, arguments)]
        self._report.unlink(missing_ok=True)
        if checked:
            cucatch = [sys.executable, "-m", "cucatch", "run", *flags]
            command[:0] = [*cucatch, "--json", self._report, "--"]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")])),
            "PYTHONFAULTHANDLER": "1",
            "CUCATCH_CACHE_DIR": str(cache),
            "OMP_NUM_THREADS": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            **variables,
        }
        with open(self._log, "wb") as log:
            self._process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=log, stderr=log
            )

    def finish(self, seconds=TIME_LIMIT_SECONDS):
        try:
            self._process.wait(seconds)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            print(self._log.read_text(errors="replace")[-6000:], file=sys.__stderr__)
            self._process.terminate()
            raise
        found = from_json(self._report.read_text()) if self._report.exists() else ([], {})
        return Outcome(self._process.returncode, self._log.read_text(errors="replace"), *found)
