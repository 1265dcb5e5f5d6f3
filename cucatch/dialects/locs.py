"""Fits the `.loc` lines in a function's text to the module that it is copied to."""

from __future__ import annotations

import re
from collections.abc import Mapping

_INLINING = r"\s*,\s*function_name\s[^,]*+,\s*inlined_at\s+"
_LOC = re.compile(rf"\.loc\s+(\d+)(\s+\d+\s+\d+)(?:({_INLINING})(\d+)(\s+\d+\s+\d+))?", re.ASCII)


def renumbered(text: str, files: Mapping[int, int]) -> str:
    """With each file's new number. What names a file that has none is left out."""

    def moved(loc: re.Match[str]) -> str:
        file, caller = files.get(int(loc[1])), files.get(int(loc[4] or -1))
        if file is None:
            return ""
        return f".loc {file}{loc[2]}" + ("" if caller is None else f"{loc[3]}{caller}{loc[5]}")

    return _LOC.sub(moved, text)


def without_inlining(text: str) -> str:
    """For a module without the debug section that holds the inlined functions' names."""
    return _LOC.sub(r".loc \1\2", text) if "function_name" in text else text
