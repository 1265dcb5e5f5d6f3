"""Calls a function in a process under `cucatch run`, on a GPU or on the stand-in driver.

There, `open_checker(SHIM, ...)` gives checks that go through the shim. Kernels must be compiled
beforehand: NVRTC asks any driver that it finds for more than the stand-in has.
"""

from __future__ import annotations

import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from cucatch import CucatchError, Sanitizer, Violation
from cucatch.runtime.report_json import from_json
from harness.memory import SETTINGS
from harness.processes import describe, execute

T = TypeVar("T")

SHIM = "shim"  # in place of a back end's name
SHIM_SETTINGS = {"unoptimised": ["--no-optimize"], "optimised": ["--no-prove"], "default": []}
LEFT_OUT = "_left_out"  # ends the names of the kernels that are to run without checks
ROOT = Path(__file__).resolve().parents[2]
STAND_IN = ROOT / "tests" / "shim"


class Ran(NamedTuple, Generic[T]):
    results: list[T]
    summary: dict[str, Any]


def open_checker(backend: str, settings: str) -> Any:
    """The shim has the settings of its run."""
    if backend != SHIM:
        return Sanitizer(backend, **SETTINGS.get(settings, {}))
    from harness.shim_checker import ShimChecker

    return ShimChecker()


def under_run(
    function: Callable[..., T],
    jobs: Sequence[tuple[Any, ...]],
    backend: str,
    timeout: float,
    settings: str,
    command: str = "cucatch",
) -> Ran[T]:
    """All the jobs share one run, as starting it costs more than most of them do.

    `command` is the module that takes `run` and its options.
    """
    with tempfile.TemporaryDirectory(prefix="cucatch-shim-") as name:
        folder = Path(name)
        (folder / "jobs").write_bytes(pickle.dumps((function, jobs)))
        variables = {"PYTHONPATH": _before("PYTHONPATH", ROOT, ROOT / "tools", STAND_IN)}
        if backend == "sim":
            variables["LD_LIBRARY_PATH"] = _before("LD_LIBRARY_PATH", _stand_in(folder).parent)
        flags = (*SHIM_SETTINGS[settings], f"--kernel-name-exclude=kns={LEFT_OUT}")
        run = (sys.executable, "-m", command, "run", *flags, "--json", folder / "report", "--")
        finished = execute([*run, sys.executable, "-m", __name__, folder], timeout, variables)
        if not (folder / "results").exists() or not (folder / "report").exists():
            raise CucatchError(finished.trouble())
        results, heard = pickle.loads((folder / "results").read_bytes())
        violations, summary = from_json((folder / "report").read_text("utf-8"))
    if differing := _places(violations) ^ _places(heard):
        raise CucatchError(f"the run's JSON and its reports differ in {sorted(differing)}")
    unchecked = [
        group for group in summary["unchecked_launches"] if "left out" not in group["reason"]
    ]
    if unchecked:
        raise CucatchError(f"some launches went unchecked: {unchecked}")
    if summary["program_status"] or finished.status != bool(violations):
        raise CucatchError(finished.trouble())
    return Ran(results, summary)


def _before(variable: str, *paths: Path) -> str:
    return os.pathsep.join(filter(None, [*map(str, paths), os.environ.get(variable)]))


def _stand_in(folder: Path) -> Path:
    if str(STAND_IN) not in sys.path:
        sys.path.append(str(STAND_IN))
    from shim_harness import build_stand_in

    return Path(build_stand_in(folder))


def _places(violations: Sequence[Violation]) -> set[tuple[str, str, int]]:
    return {(str(v.kind), Path(v.file or "").name, v.line or 0) for v in violations}


def _serve(folder: Path) -> None:
    from harness.shim_checker import heard

    function, jobs = pickle.loads((folder / "jobs").read_bytes())
    try:
        results = [function(*job) for job in jobs]
    except Exception as error:
        sys.exit(describe(error))
    (folder / "results").write_bytes(pickle.dumps((results, heard)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
