"""Plugins that one test alone can see, through the metadata that an installer would write."""

import sys
import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"


def install(folder, monkeypatch, module, source, entry_points=None):
    site = folder / f"{module}-site"
    metadata = site / f"{module}-1.dist-info"
    metadata.mkdir(parents=True)
    (site / f"{module}.py").write_text(source)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
    entries = entry_points or {module: f"{module}:UNIVERSE"}
    lines = ["[xdsl.universe]", *(f"{name} = {value}" for name, value in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(site)
    # Setting it first makes monkeypatch remove the module when the test ends.
    monkeypatch.setitem(sys.modules, module, None)
    del sys.modules[module]


def install_example(folder, monkeypatch):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    source = (EXAMPLE / "skip_reads.py").read_text()
    install(folder, monkeypatch, "skip_reads", source, project["entry-points"]["xdsl.universe"])
