"""Why a run saw no launch at all, from the notes that shim/sightings.c leaves."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import stat
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from cucatch.run import client
from cucatch.runtime.report_text import short_path

_PROGRAMS_SHOWN = 3
_ELF_HEADER = struct.Struct("<5s27xQ14xHH")  # magic and class; the segments' offset, size, count
_ELF_64 = b"\x7fELF\x02"
_INTERPRETER_SEGMENT = (3).to_bytes(4, "little")


def why_no_launch(directory: Path, program: str, *, joined: bool) -> str:
    """`joined` says whether any process got as far as joining the run."""
    seen: defaultdict[str, list[str]] = defaultdict(list, program=[program])
    for link in sorted(directory.glob("*.seen")):
        seen[link.name.partition(".")[0]].append(os.readlink(link))
    reasons = [
        *filter(None, [_how_far_it_got(seen, joined)]),
        *list(dict.fromkeys(_out_of_reach(seen)))[:_PROGRAMS_SHOWN],
    ]
    return "; ".join(reasons) or "the program did not use CUDA"


def _how_far_it_got(seen: Mapping[str, list[str]], joined: bool) -> str | None:
    if seen["failed"] and not seen["started"]:
        return f"the NVIDIA driver found no usable GPU ({', '.join(seen['failed'])})"
    if joined:
        return "the program used CUDA, but launched no kernel"
    if seen["started"]:
        return "the program started CUDA, but cucatch saw no launch"
    if seen["version"]:
        return (
            f"the program found an NVIDIA driver for CUDA {seen['version'][0]} and did not start "
            "it, as happens when the driver is older than the CUDA runtime"
        )
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    return None


def _out_of_reach(seen: Mapping[str, list[str]]) -> Iterator[str]:
    for kind in ("program", "LD_PRELOAD", client.RUN_VARIABLE):
        # A search of PATH tries files that are not there.
        for path in filter(None, map(shutil.which, seen[kind])):
            why = _why_not_preloaded(path) if kind == "program" else f"lost this run's {kind}"
            if why:
                yield f"cucatch cannot see into {short_path(os.path.normpath(path))}, which {why}"


def _why_not_preloaded(path: str) -> str | None:
    with contextlib.suppress(OSError, struct.error):
        status = os.stat(path)
        if (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid()) or (
            status.st_mode & stat.S_ISGID and status.st_gid != os.getgid()
        ):
            return "is setuid or setgid, and so ignores LD_PRELOAD"
        if _is_static(path):
            return "is statically linked, and so ignores LD_PRELOAD"
        if os.getuid() and "security.capability" in os.listxattr(path):
            return "has file capabilities, and so ignores LD_PRELOAD"
    return None


def _is_static(path: str) -> bool:
    with open(path, "rb") as file:
        magic, offset, size, count = _ELF_HEADER.unpack(file.read(_ELF_HEADER.size))
        kinds = (os.pread(file.fileno(), 4, offset + index * size) for index in range(count))
        return magic == _ELF_64 and _INTERPRETER_SEGMENT not in kinds
