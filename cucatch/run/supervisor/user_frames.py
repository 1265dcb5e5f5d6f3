"""Turns the frames that the shim captured into the part of a stack that the user wrote."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from cucatch.blame import is_library, is_test
from cucatch.run.shim.build import LIBRARY_NAME
from cucatch.run.supervisor import binutils
from cucatch.run.supervisor.tail_calls import jumps_between
from cucatch.runtime.details import Location, Stack
from cucatch.runtime.sources import Sources

_OURS = str(Path(__file__).parents[2]) + os.sep
_INSTALLED_PYTHON = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+/|^<frozen ")
_RUNTIME_LIBRARY = re.compile(r"/lib(cucatch|cudart|cuda|c|pthread|stdc\+\+)[.-][^/]*$")
# Wherever the toolkit is installed, and in a checkout of Thrust and CUB.
_RUNTIME_SOURCE = re.compile(r"/cuda_runtime(_api)?\.h$|/thrust/thrust/|/cub/cub/")
_RUNTIME_FUNCTION = re.compile(
    r"(^| )(cuda[A-Z]|__cuda|libcudart_static|_start )|^([^(<]* )?(cudart|cuda|cub|thrust|std)::"
)
_SOURCE_PLACE = re.compile(r"(.+):(\d+)( \(discriminator \d+\))?")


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
        stack: list[Location] = []
        for frame in self._with_tail_calls([frame for frame in frames if frame.file]):
            if os.path.basename(frame.file) != LIBRARY_NAME:
                stack += self._symbols[frame]
                if stack[-1].function == "main":
                    break
        own = [place for place in _without_kernel(stack, kernel) if not _is_runtime(place)]
        return [place for place in own if place.line] or own or stack

    def _with_tail_calls(self, frames: list[RawFrame]) -> list[RawFrame]:
        """Puts back those with which the user's code went into the runtime."""
        self._symbolise(frames)
        own = (i for i, f in enumerate(frames) if not all(map(_is_runtime, self._symbols[f])))
        if not (at := next(own, 0)):
            return frames
        inner, outer = ((frame.file, frame.place) for frame in frames[at - 1 : at + 1])
        jumps = [RawFrame(file, None, place) for file, place in jumps_between(inner, outer)]
        self._symbolise(jumps)
        return [*frames[:at], *jumps, *frames[at:]]

    def _symbolise(self, frames: Sequence[RawFrame]) -> None:
        """Without addr2line, or debug info, a frame is a file and an address."""
        for file in {frame.file for frame in frames if frame not in self._symbols}:
            new = [frame for frame in frames if frame.file == file and frame not in self._symbols]
            addresses = [frame.place for frame in new]
            found = [] if _RUNTIME_LIBRARY.search(file) else binutils.source_places(file, addresses)
            for frame, places in zip_longest(new, found):
                self._symbols[frame] = _locations(frame, places or [("??", "??")])


def _python_stack(frames: Sequence[RawFrame]) -> list[Location]:
    stack = [
        Location(file, line, function="" if function == "<module>" else function or "")
        for file, function, line in frames
        if not file.startswith(_OURS)
    ]
    return [f for f in stack if is_test(f.file) or not _INSTALLED_PYTHON.search(f.file)] or stack


def _locations(frame: RawFrame, places: Sequence[tuple[str, str]]) -> list[Location]:
    innermost, *callers = (_location(frame, *place) for place in places)
    # To an inlined function that is static, addr2line gives the name of the one it ended up in.
    name, host = innermost.function, callers[-1].function if callers else ""
    if name == host or _is_named(name, host):
        innermost = innermost._replace(function="")
    return [innermost, *callers]


def _location(frame: RawFrame, function: str, place: str) -> Location:
    function = "" if function == "??" else function
    match = _SOURCE_PLACE.fullmatch(place)
    if match and match[1] != "??" and int(match[2]):
        file = match[1]
        # Some versions of addr2line take file 1 for file 0, which for nvcc is a temporary one.
        if file.endswith(".cudafe1.cpp"):
            file = binutils.first_sources(frame.file).get(file, file)
        return Location(file, int(match[2]), function=function)
    return Location(frame.file, function=f"{function} (at {frame.place:#x})".lstrip())


def _without_kernel(stack: list[Location], kernel: str) -> list[Location]:
    """nvcc gives a kernel a host function, at the kernel's own line, which calls a stub."""
    after = max((at + 1 for at, place in enumerate(stack) if _is_stub(place)), default=0)
    if 0 < after < len(stack):
        function = stack[after].function
        if not function or _is_named(function, kernel):
            return stack[:after] + stack[after + 1 :]
    return stack


def _is_named(function: str, name: str) -> bool:
    """`name` has no parameters. Either may lack its scope and its template's arguments."""
    last = name.partition("<")[0].rpartition("::")[2]
    return bool(last and re.search(rf"(^| |::){re.escape(last)}($|[(<. ])", function))


def _is_stub(place: Location) -> bool:
    return "__device_stub" in place.function or place.file.endswith(".cudafe1.stub.c")


def _is_runtime(place: Location) -> bool:
    if _is_stub(place):
        return True
    if place.line:
        return is_library(place.file) or bool(_RUNTIME_SOURCE.search(place.file))
    return bool(_RUNTIME_LIBRARY.search(place.file) or _RUNTIME_FUNCTION.search(place.function))
