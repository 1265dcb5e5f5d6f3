"""A pytest that collects the files and runs the tests that its standard input asks for.

Requests and answers are lines of JSON. `sides.py` is the other end.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import os
import random
import sys
from typing import Any

import numpy as np
import pytest

from cucatch.run import client

NO_POOLS_VARIABLE = "SUITES_WITHOUT_POOLS"
_DETAIL_CHARACTERS = 1500
_LIGER_SHARE = 0.25  # of the device
_USUAL_STACK, _LARGE_STACK = 1024, 4096


def _prepare(suite: str, file: str) -> None:
    if suite == "cupy":
        import cupy.testing

        # As in CuPy's own CI, a test takes a few of its types. Each one is a compilation.
        cupy.testing._loops._subsample_rng = random.Random(file)
        if os.environ.get(NO_POOLS_VARIABLE):
            cupy.cuda.set_allocator(None)
    elif suite == "liger":
        import torch

        # A larger test fails alike on both sides, where it would starve other processes' tests.
        torch.cuda.set_per_process_memory_fraction(_LIGER_SHARE)


def _shrink_stacks() -> None:
    """A kernel with a large frame leaves its process holding gigabytes of the device."""
    from cupy.cuda import runtime

    with contextlib.suppress(runtime.CUDARuntimeError):  # the test has broken its context
        if runtime.deviceGetLimit(runtime.cudaLimitStackSize) > _LARGE_STACK:
            runtime.deviceSetLimit(runtime.cudaLimitStackSize, _USUAL_STACK)


def _is_crowded() -> bool:
    import cupy

    try:
        cupy.get_default_memory_pool().free_all_blocks()
        free, total = cupy.cuda.runtime.memGetInfo()
    except cupy.cuda.runtime.CUDARuntimeError:
        return True
    return bool(free < total / 3)


class Server:
    def __init__(self, suite: str) -> None:
        self._suite = suite
        self._requests = open(os.dup(0))  # noqa: SIM115
        self._answers = open(os.dup(1), "w", buffering=1)  # noqa: SIM115
        self._log = os.dup(2)  # pytest captures the first three
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._reports: list[pytest.TestReport | pytest.CollectReport] = []

    def pytest_collection(self) -> bool:
        return True  # not until a file is asked for

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._reports.append(report)

    @pytest.fixture(scope="class")
    def initialize_from_pytest_config(self, request: pytest.FixtureRequest) -> None:
        """numba-cuda's tests ask for this, but its package has no conftest.py."""
        request.cls._dump_failed_filechecks = False

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for line in self._requests:
            request = json.loads(line)
            faulthandler.dump_traceback_later(request["seconds"], exit=True, file=self._log)
            self._reports.clear()
            if "file" in request:
                answer: dict[str, Any] = {"tests": self._collect(session, request["file"])}
                answer["is_crowded"] = self._suite == "cupy" and _is_crowded()
            else:
                self._run(session.items[request["test"]])
                answer = {}
            answer |= {"reports": client.checkpoint(), **self._verdict()}
            faulthandler.cancel_dump_traceback_later()
            self._answers.write(json.dumps(answer) + "\n")
        return True

    def _collect(self, session: pytest.Session, file: str) -> list[str]:
        _prepare(self._suite, file)
        try:
            session.perform_collect([file])
        except pytest.UsageError:  # the file skips itself, or cannot be imported
            return []
        return [item.nodeid.partition("::")[2] for item in session.items]

    def _run(self, test: pytest.Item) -> None:
        random.seed(0)
        np.random.seed(0)
        test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
        if self._suite == "cupy":
            _shrink_stacks()

    def _verdict(self) -> dict[str, str]:
        if failed := [report for report in self._reports if report.failed]:
            return {"outcome": "failed", "detail": failed[0].longreprtext[-_DETAIL_CHARACTERS:]}
        if any(hasattr(report, "wasxfail") for report in self._reports):
            return {"outcome": "xfailed"}
        has_passed = any(report.when == "call" and report.passed for report in self._reports)
        return {"outcome": "passed" if has_passed else "skipped"}


if __name__ == "__main__":
    options = ["-q", "--tb=short", "--no-summary", "-p", "no:cacheprovider", "-p", "no:benchmark"]
    pytest.main([*options, "-p", "no:faulthandler", *sys.argv[2:]], plugins=[Server(sys.argv[1])])
