"""Where a run's reports go: standard error, or the log file. Never the program's output."""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import TextIO

from cucatch.runtime.report_text import use_colour
from cucatch.textio import describe_error, printable


class Output:
    def __init__(self, stream: TextIO | None) -> None:
        """`stream` is None where standard error is closed."""
        self.colour = stream is not None and use_colour(stream)
        self.warnings: list[str] = []
        self._stream = stream
        self._lock = threading.RLock()  # the compiler's threads speak too

    def write(self, text: str) -> None:
        """`text` is already safe for a terminal. A full disk must not stop the program."""
        with self._lock:
            self._write(text)

    def _write(self, text: str) -> None:
        if (stream := self._stream) is None:
            return
        try:
            stream.write(text + "\n")
            stream.flush()
        except OSError as error:
            with contextlib.suppress(OSError):
                stream.close()  # or its owner would meet the error again, and Python exit with 120
            self._stream = None
            if stream is not sys.stderr:
                self._stream = sys.stderr
                self.warn(f"cannot write {stream.name}: {describe_error(error)}; reports go here")
                self.write(text)

    def say(self, message: str) -> None:
        self.write(f"cucatch: {printable(message, keep_lines=True)}")

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.say(f"warning: {message}")
