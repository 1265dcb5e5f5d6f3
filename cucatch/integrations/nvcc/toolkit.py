"""Lays our own stages over the user's toolkit."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import PROFILE
from cucatch.integrations.client import CACHE_VARIABLE
from cucatch.integrations.nvcc.scripts import cached_folder, python_script

STAGES_VARIABLE = "CUCATCH_NVCC_STAGES"
_BIN_VARIABLE = "CUCATCH_NVCC_BIN"


@dataclass(frozen=True)
class Overlay:
    nvcc: Path
    environment: dict[str, str]  # what it needs, on top of the user's


def overlay(toolkit: Path, stages: Sequence[str]) -> Overlay:
    """An nvcc that runs `cucatch.integrations.nvcc.stages` in place of the named programs.

    nvcc takes its paths from the profile beside the name that it was started by. Ours points at
    the real toolkit, so dependency files, debug information and CMake see the usual paths.
    """
    links = {f"bin/{entry.name}": str(entry) for entry in toolkit.iterdir()}
    del links[f"bin/{PROFILE}"]
    if (toolkit.parent / "targets").exists():
        links["targets"] = str(toolkit.parent / "targets")
    libraries = _wheel_libraries(toolkit.parent)
    profile = [
        os.fsdecode((toolkit / PROFILE).read_bytes()).replace("$(_HERE_)", f"$({_BIN_VARIABLE})"),
        f"PATH += $({STAGES_VARIABLE}):",
    ]
    if "cicc" in stages:
        profile.append(f"CICC_PATH = $({STAGES_VARIABLE})")
    if libraries:
        profile.append('LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib" "-L$(_HERE_)/../lib"')
    module = "cucatch.integrations.nvcc.stages"
    files = {f"stages/{stage}": python_script(module, stage) for stage in stages}
    files[f"bin/{PROFILE}"] = "\n".join(profile) + "\n"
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
