"""`cucatch nvcc`: the user's own nvcc, with checks added to the PTX that passes through it."""

from __future__ import annotations

from pathlib import Path

from cucatch.integrations.nvcc.scripts import cached_folder, python_script

__all__ = ["INCLUDE_FOLDER", "wrapper_path"]

INCLUDE_FOLDER = Path(__file__).resolve().parents[2] / "include"


def wrapper_path() -> Path:
    """A one-word `cucatch-nvcc` that runs this very cucatch, whether it is installed or not."""
    script = python_script("cucatch.integrations.nvcc.command")
    return cached_folder(files={"cucatch-nvcc": script}, links={}) / "cucatch-nvcc"
