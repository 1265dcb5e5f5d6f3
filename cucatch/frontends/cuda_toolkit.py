"""Finds the user's nvcc."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cucatch.errors import CucatchError

#: The path of the nvcc to use.
CHOICE_VARIABLE = "CUCATCH_NVCC"
PROBE_VARIABLE = "CUCATCH_NVCC_PROBE"  # set while we ask a script which nvcc it stands for
DEFAULT_TOOLKIT = Path("/usr/local/cuda")
PROFILE = "nvcc.profile"


def find_toolkit(*, prefer_cuda_home: bool = False) -> Path:
    """The folder that holds the real nvcc and its profile."""
    if chosen := os.environ.get(CHOICE_VARIABLE):
        if folder := _toolkit_behind(Path(chosen)):
            return folder
        raise CucatchError(f"{CHOICE_VARIABLE} is {chosen}, which is not the path of NVIDIA's nvcc")
    for candidate in _candidates(prefer_cuda_home):
        if folder := _toolkit_behind(candidate / "nvcc"):
            return folder
    raise CucatchError(
        f"there is no nvcc on PATH, in CUDA_HOME or in {DEFAULT_TOOLKIT}. Install the CUDA "
        f"toolkit or cucatch's `nvcc` extra, or set {CHOICE_VARIABLE} to the path of nvcc"
    )


def tool_folders() -> Iterator[Path]:
    """Where ptxas and nvlink may be, the likeliest first."""
    if chosen := os.environ.get(CHOICE_VARIABLE):
        yield Path(chosen).resolve().parent
    yield from _candidates(prefer_cuda_home=False)
    for folder in sys.path:
        yield Path(folder, "nvidia/cuda_nvcc/bin")
        yield Path(folder, "triton/backends/nvidia/bin")


def _candidates(prefer_cuda_home: bool) -> Iterator[Path]:
    on_path = [Path(folder) for folder in os.get_exec_path()]
    homes = [Path(home, "bin") for v in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(v))]
    yield from homes + on_path if prefer_cuda_home else on_path + homes
    yield DEFAULT_TOOLKIT / "bin"
    for folder in sys.path:
        yield from sorted(Path(folder).glob("nvidia/cu[0-9]*/bin"), reverse=True)


def _toolkit_behind(nvcc: Path) -> Path | None:
    if not (os.path.isfile(nvcc) and os.access(nvcc, os.X_OK)):
        return None
    real = nvcc.resolve()
    if real.name == "nvcc" and real.with_name(PROFILE).is_file():
        return real.parent
    return _toolkit_named_by(nvcc)


def _toolkit_named_by(nvcc: Path) -> Path | None:
    """Asks a script or a compiler cache. It may be cucatch itself, which gives no answer."""
    import subprocess  # slow to import, and `cucatch nvcc` seldom comes here

    try:
        answer = subprocess.run(
            [nvcc.absolute(), "--dryrun", "-E", "-x", "cu", os.devnull],
            env={**os.environ, PROBE_VARIABLE: "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    here = re.search(r"^#\$ _HERE_=(.+)$", os.fsdecode(answer.stderr), re.MULTILINE)
    return Path(here[1]).resolve() if here and Path(here[1], PROFILE).is_file() else None
