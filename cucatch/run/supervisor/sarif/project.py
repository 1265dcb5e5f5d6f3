"""The user's project: which files are its own, and what SARIF calls a file."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cucatch.blame import is_library
from cucatch.runtime.details import Location
from cucatch.runtime.sources import Sources

_BASE_ID = "%SRCROOT%"
_INSTALLED = {"site-packages", "dist-packages"}
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
_GIT_SECONDS = 30


class Project:
    """The repository round the working directory, or else that directory."""

    def __init__(self) -> None:
        """Make it before the program runs, which may remove the directory."""
        self._sources = Sources()
        self._here: Path | None = None
        self._root: Path | None = None
        with contextlib.suppress(OSError):
            here = self._here = Path.cwd()
            self._root = _repository_round(here) or here

    def bases(self) -> dict[str, Any]:
        return {_BASE_ID: {"uri": self._root.as_uri().rstrip("/") + "/"}} if self._root else {}

    def artifact(self, frame: Location) -> dict[str, str] | None:
        """None for a name that is no file's, such as that of a string which was compiled."""
        path = self._path(frame.file)
        if path is None or not (os.path.isabs(frame.file) or self.is_on_disk(frame)):
            return None
        if inside := self._inside(path):
            return {"uri": quote(os.fsencode(inside)), "uriBaseId": _BASE_ID}
        return {"uri": path.as_uri()}

    def is_on_disk(self, frame: Location) -> bool:
        """The text that was compiled may only share its name with a file."""
        path = self._path(frame.file)
        if path is None or not frame.line or not os.path.isfile(path):
            return False
        return self._sources.line(str(path), frame.line) == frame.source

    def owns(self, frame: Location) -> bool:
        """Whether CI can show this line: it is not installed, generated or of another project."""
        path = self._path(frame.file)
        inside = path and self._inside(path)
        if not inside or is_library(str(inside)) or _INSTALLED.intersection(inside.parts):
            return False
        if path and self._is_in_submodule(path):
            return False
        return self.is_on_disk(frame) and self._ignored.isdisjoint((inside, *inside.parents))

    def _path(self, file: str) -> Path | None:
        if not file or "\0" in file or not (self._here or os.path.isabs(file)):
            return None
        return Path(os.path.realpath(os.path.join(self._here or "", file)))

    def _inside(self, path: Path) -> Path | None:
        return path.relative_to(self._root) if self._root and self._root in path.parents else None

    def _is_in_submodule(self, path: Path) -> bool:
        """Or in any other clone inside the repository."""
        outer = self._root and _repository_round(self._root)
        return outer is not None and _repository_round(path.parent) != outer

    @functools.cached_property
    def _ignored(self) -> set[Path]:
        """Build folders and caches. Without git or a repository, none is known."""
        try:
            listed = subprocess.run(
                ["git", *_LIST_IGNORED],
                cwd=self._root,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_GIT_SECONDS,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return set()
        return {Path(os.fsdecode(name)) for name in listed.split(b"\0") if name}


def _repository_round(folder: Path) -> Path | None:
    return next((f for f in (folder, *folder.parents) if os.path.exists(f / ".git")), None)
