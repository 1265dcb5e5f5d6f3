"""Runs Python with the environment that `cucatch run` gives it, but with no supervisor or GPU."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from cucatch.integrations.variables import environment

PROGRAMS = Path(__file__).parent / "programs"
ROOT = Path(__file__).resolve().parents[2]


def run_hooked(folder, code, *, hooks=True, python=sys.executable, **variables):
    """Returns the program's global `result`, and what it wrote to stderr."""
    script = folder / "program.py"
    script.write_text(textwrap.dedent(code) + "\nimport json; print(json.dumps(result))\n")
    path = os.pathsep.join(map(str, [folder, PROGRAMS, ROOT]))
    base = {**os.environ, "CUCATCH_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": path}
    base.update(variables)
    done = subprocess.run(
        [python, script],
        env=environment(base) if hooks else base,
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr
