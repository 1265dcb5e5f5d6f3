"""Why a run saw no launch at all, from the notes that shim/hooks/sightings.c leaves."""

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

from cucatch import gaps
from cucatch.run import client
from cucatch.runtime.report_text import short_path

_PROGRAMS_SHOWN = 3
_ELF_HEADER = struct.Struct("<5s27xQ14xHH")  # magic and class; the segments' offset, size, count
_ELF_64 = b"\x7fELF\x02"
_INTERPRETER_SEGMENT = (3).to_bytes(4, "little")


def why_no_launch(directory: Path, program: str, *, joined: bool) -> list[str]:
    """`joined` says whether any process got as far as joining the run."""
    seen: defaultdict[str, list[str]] = defaultdict(list, program=[program])
    for link in sorted(directory.glob("*.seen")):
        seen[link.name.partition(".")[0]].append(os.readlink(link))
    reasons = [
        *filter(None, [_how_far_it_got(seen, joined)]),
        *list(dict.fromkeys(_out_of_reach(seen)))[:_PROGRAMS_SHOWN],
    ]
    return reasons or [gaps.NO_CUDA]


def _how_far_it_got(seen: Mapping[str, list[str]], joined: bool) -> str | None:
    if seen["failed"] and not seen["started"]:
        return gaps.NO_GPU.format(", ".join(seen["failed"]))
    if joined:
        return gaps.NO_LAUNCH
    if seen["started"]:
        return gaps.ONLY_STARTED
    if seen["version"]:
        return gaps.OLD_DRIVER.format(seen["version"][0])
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return gaps.NO_DRIVER
    return None


def _out_of_reach(seen: Mapping[str, list[str]]) -> Iterator[str]:
    for kind in ("program", "LD_PRELOAD", client.RUN_VARIABLE):
        # A search of PATH tries files that are not there.
        for path in filter(None, map(shutil.which, seen[kind])):
            name = short_path(os.path.normpath(path))
            if kind != "program":
                yield gaps.LOST_VARIABLE.format(name, kind)
            elif reason := _why_not_preloaded(path):
                yield reason.format(name)


def _why_not_preloaded(path: str) -> str | None:
    with contextlib.suppress(OSError, struct.error):
        status = os.stat(path)
        if (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid()) or (
            status.st_mode & stat.S_ISGID and status.st_gid != os.getgid()
        ):
            return gaps.SETUID_PROGRAM
        if _is_static(path):
            return gaps.STATIC_PROGRAM
        if os.getuid() and "security.capability" in os.listxattr(path):
            return gaps.CAPABLE_PROGRAM
    return None


def _is_static(path: str) -> bool:
    with open(path, "rb") as file:
        magic, offset, size, count = _ELF_HEADER.unpack(file.read(_ELF_HEADER.size))
        kinds = (os.pread(file.fileno(), 4, offset + index * size) for index in range(count))
        return magic == _ELF_64 and _INTERPRETER_SEGMENT not in kinds
