"""Adds to the shim's record of a build what only a framework knows."""

from __future__ import annotations

from pathlib import Path

from cucatch.ptx_heads import parameter_counts
from cucatch.run.client import at_start
from cucatch.toolchain import records


def folder() -> Path:
    return records.builds_folder(at_start)


def kernel_names(ptx: str) -> list[str]:
    return list(parameter_counts(ptx))


def label(
    output: bytes, name: str, notes: str, *, file: str = "", no_end_pointers: bool = False
) -> None:
    """`file` is what reports call NVRTC's source. The rest are as in `toolchain.code.Code`."""
    fields = {"name": name, "notes": notes, "file": file, "no-end-pointers": "1" * no_end_pointers}
    records.write(folder(), records.LABEL_RECORD, output, fields.items())
