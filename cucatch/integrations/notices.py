"""What the hooks say to the user. It goes where the run's reports go."""

from __future__ import annotations

import contextlib
import re
import sys

from cucatch.run import client
from cucatch.textio import printable

_DIAGNOSTIC = re.compile(r"\b(error|fatal) *:")
_warned: set[str] = set()


def warn_once(message: str) -> None:
    if message in _warned:
        return
    _warned.add(message)
    if client.run_directory():
        client.warn(message)
    else:
        _say(f"warning: {message}")


def show_progress(message: str) -> None:
    (client.progress if client.run_directory() else _say)(message)


def first_line(error: BaseException) -> str:
    """The line of an error that says the most. Compilers put headings before it."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if _DIAGNOSTIC.search(line)), lines[0])[:400]


def _say(message: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"cucatch: {printable(message)}\n")
        sys.stderr.flush()
