"""Where in the user's Python an allocation, a free or a launch was made."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
import sysconfig
from types import CodeType, FrameType

from cucatch.runtime.details import Location, Stack

# Code objects and instruction offsets. Nearly all are never shown, so lines are found late.
RawStack = tuple[tuple[CodeType, int], ...]

_DEPTH = 3
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CUPY = f"{os.sep}cupy{os.sep}"
_INSTALLED = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "scripts")), "<frozen")


def capture() -> RawStack:
    frame: FrameType | None = sys._getframe(1)
    while frame and ((file := frame.f_code.co_filename).startswith(_OURS) or _CUPY in file):
        frame = frame.f_back
    stack: list[tuple[CodeType, int]] = []
    while frame and len(stack) < _DEPTH:
        stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(stack)


def resolve(stack: RawStack) -> Stack:
    """The first frame, and its callers up to the test runner or library that called them."""
    callers = itertools.takewhile(lambda f: not f[0].co_filename.startswith(_INSTALLED), stack[1:])
    return tuple(_locate(code, offset) for code, offset in (*stack[:1], *callers))


def _locate(code: CodeType, offset: int) -> Location:
    line = next((n for start, end, n in code.co_lines() if start <= offset < end), None) or 0
    function = "" if code.co_name == "<module>" else code.co_name
    source = linecache.getline(code.co_filename, line).strip()
    return Location(code.co_filename, line, 0, function, source)
