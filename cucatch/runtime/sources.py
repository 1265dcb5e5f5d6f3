"""The text of the lines that reports show."""

from __future__ import annotations

import os
from collections.abc import Mapping

from cucatch import textio
from cucatch.errors import InputError
from cucatch.manifest import Frame
from cucatch.runtime.details import Location

_MAX_SOURCE_COLUMNS = 400


class Sources:
    """Source lines, from the texts given and otherwise from the disk."""

    def __init__(self, texts: Mapping[str, str] | None = None) -> None:
        self._texts = dict(texts or {})
        self._lines: dict[str, list[str]] = {}

    def text(self, file: str) -> str:
        return self._texts.get(file) or _read(file)

    def line(self, file: str, number: int) -> str:
        if file not in self._lines:
            self._lines[file] = self.text(file).split("\n")
        lines = self._lines[file]
        return lines[number - 1].strip()[:_MAX_SOURCE_COLUMNS] if 0 < number <= len(lines) else ""

    def locate(self, frame: Frame, function: str = "") -> Location:
        return Location(*frame, function, self.line(frame.file, frame.line))


def _read(file: str) -> str:
    try:
        return textio.decode(textio.read_bytes(file)) if os.path.isfile(file) else ""
    except InputError:
        return ""
