"""Turns the frames that the shim captured into the part of a stack that the user wrote."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cucatch.integrations.shim.build import LIBRARY_NAME
from cucatch.runtime.sources import Sources, is_library
from cucatch.runtime.violation import Location, Stack

_OURS = str(Path(__file__).parents[2]) + os.sep
_INSTALLED_PYTHON = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+/|^<frozen ")
_RUNTIME_FILE = re.compile(r"/lib(cudart|cuda|c|pthread)[.-][^/]*$|\.cudafe1\.stub\.c$")
_RUNTIME_FUNCTION = re.compile(r"(^| )(cuda[A-Z]|__cuda|libcudart_static)")
_SOURCE_PLACE = re.compile(r"(.+):(\d+)( \(discriminator \d+\))?")
_ADDR2LINE_SECONDS = 20


class RawFrame(NamedTuple):
    file: str
    function: str | None  # None for a native frame
    place: int  # a line, or an address in the file


class HostStacks:
    def __init__(self) -> None:
        self._sources = Sources()
        self._symbols: dict[RawFrame, list[Location]] = {}

    def resolve(self, frames: Sequence[RawFrame], kernel: str = "") -> Stack:
        """`kernel` names the function that nvcc writes to launch a kernel, which is left out."""
        if any(frame.function is not None for frame in frames):
            stack = _python_stack(frames)
        else:
            stack = self._native_stack(frames, kernel)
        return tuple(f._replace(source=self._sources.line(f.file, f.line)) for f in stack)

    def _native_stack(self, frames: Sequence[RawFrame], kernel: str) -> list[Location]:
        frames = [f for f in frames if f.file and os.path.basename(f.file) != LIBRARY_NAME]
        for file in {frame.file for frame in frames}:
            self._symbolise([f for f in frames if f.file == file and f not in self._symbols])
        stack = [place for frame in frames for place in self._symbols[frame]]
        inside_main = len(list(takewhile(lambda place: place.function != "main", stack)))
        stack = stack[: inside_main + 1]
        own = [place for place in stack if not _is_runtime(place)]
        name = re.escape(kernel.partition("<")[0].rpartition("::")[2])
        if name and own and re.search(rf"(^| |::){name}($|[(<])", own[0].function):
            del own[0]
        return [place for place in own if place.line] or own or stack

    def _symbolise(self, frames: Sequence[RawFrame]) -> None:
        """All of one file. Without addr2line, or debug info, a frame is a file and an address."""
        blocks = (
            _run_addr2line(frames) if frames and not _RUNTIME_FILE.search(frames[0].file) else []
        )
        for index, frame in enumerate(frames):
            lines = blocks[index].splitlines() if index < len(blocks) else ["??", "??"]
            pairs = zip(lines[::2], lines[1::2], strict=False)
            self._symbols[frame] = [_location(frame, *pair) for pair in pairs]


def _python_stack(frames: Sequence[RawFrame]) -> list[Location]:
    stack = [
        Location(file, line, function="" if function == "<module>" else function or "")
        for file, function, line in frames
        if not file.startswith(_OURS)
    ]
    return [frame for frame in stack if not _INSTALLED_PYTHON.search(frame.file)] or stack


def _run_addr2line(frames: Sequence[RawFrame]) -> list[str]:
    """For each frame, a function and a place on alternate lines, once for each inlined call."""
    command = ["addr2line", "-afiC", "-e", frames[0].file, *(hex(f.place) for f in frames)]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ADDR2LINE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.split(r"(?m)^0x[0-9a-f]+\n", os.fsdecode(result.stdout))[1:]


def _location(frame: RawFrame, function: str, place: str) -> Location:
    function = "" if function == "??" else function
    match = _SOURCE_PLACE.fullmatch(place)
    if match and match[1] != "??" and int(match[2]):
        return Location(match[1], int(match[2]), function=function)
    return Location(frame.file, function=f"{function} (at {frame.place:#x})".lstrip())


def _is_runtime(place: Location) -> bool:
    if _RUNTIME_FILE.search(place.file) or "__device_stub" in place.function:
        return True
    return is_library(place.file) if place.line else bool(_RUNTIME_FUNCTION.search(place.function))
