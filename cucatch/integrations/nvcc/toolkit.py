"""Finds the user's nvcc, and lays our own stages over its toolkit."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.integrations.client import CACHE_VARIABLE
from cucatch.integrations.nvcc.scripts import cached_folder, python_script

CHOICE_VARIABLE = "CUCATCH_NVCC"
PROBE_VARIABLE = "CUCATCH_NVCC_PROBE"  # set while we ask a script which nvcc it stands for
STAGES_VARIABLE = "CUCATCH_NVCC_STAGES"
DEFAULT_TOOLKIT = Path("/usr/local/cuda")

_BIN_VARIABLE = "CUCATCH_NVCC_BIN"
_PROFILE = "nvcc.profile"


@dataclass(frozen=True)
class Overlay:
    nvcc: Path
    environment: dict[str, str]  # what it needs, on top of the user's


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
    if real.name == "nvcc" and real.with_name(_PROFILE).is_file():
        return real.parent
    # It is a script or a compiler cache, or cucatch itself, which then gives no answer.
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
    return Path(here[1]).resolve() if here and Path(here[1], _PROFILE).is_file() else None


def overlay(toolkit: Path, stages: Sequence[str]) -> Overlay:
    """An nvcc that runs `cucatch.integrations.nvcc.stages` in place of the named programs.

    nvcc takes its paths from the profile beside the name that it was started by. Ours points at
    the real toolkit, so dependency files, debug information and CMake see the usual paths.
    """
    links = {f"bin/{entry.name}": str(entry) for entry in toolkit.iterdir()}
    del links[f"bin/{_PROFILE}"]
    if (toolkit.parent / "targets").exists():
        links["targets"] = str(toolkit.parent / "targets")
    libraries = _wheel_libraries(toolkit.parent)
    profile = [
        os.fsdecode((toolkit / _PROFILE).read_bytes()).replace("$(_HERE_)", f"$({_BIN_VARIABLE})"),
        f"PATH += $({STAGES_VARIABLE}):",
    ]
    if "cicc" in stages:
        profile.append(f"CICC_PATH = $({STAGES_VARIABLE})")
    if libraries:
        profile.append('LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib" "-L$(_HERE_)/../lib"')
    module = "cucatch.integrations.nvcc.stages"
    files = {f"stages/{stage}": python_script(module, stage) for stage in stages}
    files[f"bin/{_PROFILE}"] = "\n".join(profile) + "\n"
    folder = cached_folder(files, links | libraries)
    if os.pathsep in str(folder):  # nvcc would miss the stages, and build without checks
        raise CucatchError(
            f"{folder} cannot go on PATH: set {CACHE_VARIABLE} to a folder without {os.pathsep!r}"
        )
    environment = {
        _BIN_VARIABLE: str(toolkit),
        STAGES_VARIABLE: str(folder / "stages"),
        # This one serves under --dont-use-profile.
        "PATH": os.pathsep.join([str(folder / "stages"), *os.get_exec_path()]),
    }
    return Overlay(folder / "bin" / "nvcc", environment)


def _wheel_libraries(root: Path) -> dict[str, str]:
    """NVIDIA's wheels lack the `lib64` that nvcc looks in, and the names that `-l` looks for."""
    if root.parent.name != "nvidia" or (root / "lib64").exists():
        return {}
    libraries = sorted(root.glob("lib/lib*.so.*"))
    return {f"lib/{library.name.partition('.so.')[0]}.so": str(library) for library in libraries}
