"""Running commands for the tests of `cucatch nvcc`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cucatch.integrations.nvcc import wrapper_path

HERE = Path(__file__).resolve().parent
CUCATCH = [sys.executable, "-m", "cucatch"]

needs_nvcc = pytest.mark.skipif(
    not (shutil.which("nvcc") and shutil.which("g++")), reason="needs nvcc and a C++ compiler"
)


def run(*command, cwd=None, check=True, timeout=200, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    assert not check or done.returncode == 0, describe(done)
    return done


def describe(done):
    return f"{done.args} ended with {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-5000:]}"


def build(*command, **options):
    """Runs a build, which must leave nothing unchecked."""
    done = run(*command, **options)
    assert "unchecked" not in done.stdout + done.stderr, describe(done)
    return done


def checked_nvcc(*arguments, **options):
    return build(wrapper_path(), *arguments, **options)


def copy_project(folder):
    return Path(shutil.copytree(HERE / "project", folder / "a project"))


def line_of(path, mark):
    lines = path.read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// @{mark}")]
    return number
