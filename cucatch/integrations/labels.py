"""Adds to the shim's record of a build what only a framework knows."""

from __future__ import annotations

import re
from pathlib import Path

from cucatch.run.client import at_start
from cucatch.toolchain import records

_KERNEL = re.compile(r"^[ \t]*(?:\.\w+\s+)*\.entry\s+([\w$]+)", re.MULTILINE)


def folder() -> Path:
    return records.builds_folder(at_start)


def kernel_names(ptx: str) -> list[str]:
    return _KERNEL.findall(ptx)


def label(
    output: bytes, name: str, notes: str, *, file: str = "", no_end_pointers: bool = False
) -> None:
    """`file` is what reports call NVRTC's source. The rest are as in `toolchain.code.Code`."""
    fields = {"name": name, "notes": notes, "file": file, "no-end-pointers": "1" * no_end_pointers}
    records.write(folder(), records.LABEL_RECORD, output, fields.items())
