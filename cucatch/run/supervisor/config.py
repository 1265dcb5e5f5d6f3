"""What the user asked of one run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cucatch.errors import CucatchError
from cucatch.run.supervisor.suppressions import Suppression
from cucatch.settings import Settings
from cucatch.toolchain.demangle import spellings

_WHOLE_NAME = ("kne", "kernel_name")
_SUBSTRING = ("kns", "kernel_substring")
_NEXT_KEY = re.compile(r",(?=\w+=)")


@dataclass(frozen=True)
class KernelFilter:
    """Matches kernel names as Compute Sanitizer does, and demangled ones too."""

    patterns: tuple[re.Pattern[str], ...]

    @classmethod
    def parse(cls, text: str) -> KernelFilter:
        """`kne=NAME` (or a bare name), `kns=SUBSTRING`, `regex=PATTERN`: any may hold."""
        return cls(tuple(pattern for part in _NEXT_KEY.split(text) for pattern in _patterns(part)))

    def matches(self, mangled: str) -> bool:
        names = spellings(mangled)
        return any(any(map(pattern.search, names)) for pattern in self.patterns)


def _patterns(part: str) -> list[re.Pattern[str]]:
    key, _, value = part.partition("=") if "=" in part else ("kne", "", part)
    if key in _WHOLE_NAME and all(names := list(_names(value))):
        return [re.compile(rf"\A{re.escape(name)}\Z") for name in names]
    if key not in (*_SUBSTRING, "regex") or not value:
        raise CucatchError(f"{part!r} is not kne=NAME, kns=SUBSTRING or regex=PATTERN")
    try:
        return [re.compile(re.escape(value) if key in _SUBSTRING else value)]
    except (re.error, OverflowError, RecursionError) as error:
        raise CucatchError(f"{value!r} is not a regular expression: {error}") from None


def _names(text: str) -> Iterator[str]:
    """A whole name has commas only among its template's arguments and its parameters."""
    depth = start = 0
    for at, character in enumerate(text + ","):
        depth += (character in "<(") - (character in ">)")
        if character == "," and (depth == 0 or at == len(text)):
            yield text[start:at].strip()
            start = at + 1


@dataclass(frozen=True)
class Config:
    settings: Settings = field(default_factory=Settings)
    error_exitcode: int = 1
    included: Sequence[KernelFilter] = ()
    excluded: Sequence[KernelFilter] = ()
    launch_skip: int = 0
    launch_count: int = 0  # 0 is no limit, as for the next
    print_limit: int = 100
    machine_code: str = "sample"  # or "all" or "none"
    leak_check: bool = False
    halt_on_error: bool = False
    allow_unchecked: bool = False
    suppressions: Sequence[Suppression] = ()

    def selects(self, kernel: str) -> bool:
        if any(names.matches(kernel) for names in self.excluded):
            return False
        return not self.included or any(names.matches(kernel) for names in self.included)
