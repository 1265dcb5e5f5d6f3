"""What the user asked of one run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cucatch.errors import CucatchError
from cucatch.integrations.run.suppressions import Suppression
from cucatch.runtime.demangle import demangle, plain_name
from cucatch.settings import Settings

_PATTERNS = {
    "kne": r"\A{}\Z",
    "kernel_name": r"\A{}\Z",
    "kns": "{}",
    "kernel_substring": "{}",
    "regex": None,
}
_NEXT_KEY = re.compile(rf",(?=(?:{'|'.join(_PATTERNS)})=)")


@dataclass(frozen=True)
class KernelFilter:
    """Matches kernel names as Compute Sanitizer does, and demangled ones too."""

    patterns: tuple[re.Pattern[str], ...]

    @classmethod
    def parse(cls, text: str) -> KernelFilter:
        """`kne=NAME` (or a bare name), `kns=SUBSTRING`, `regex=PATTERN`: all must hold."""
        return cls(tuple(_pattern(part) for part in _NEXT_KEY.split(text)))

    def matches(self, mangled: str) -> bool:
        names = (mangled, demangle(mangled), plain_name(mangled))
        return all(any(map(pattern.search, names)) for pattern in self.patterns)


def _pattern(part: str) -> re.Pattern[str]:
    key, _, value = part.partition("=") if "=" in part else ("kne", "", part)
    if key not in _PATTERNS or not value:
        raise CucatchError(f"{part!r} is not kne=NAME, kns=SUBSTRING or regex=PATTERN")
    template = _PATTERNS[key]
    try:
        return re.compile(template.format(re.escape(value)) if template else value)
    except (re.error, OverflowError, RecursionError) as error:
        raise CucatchError(f"{value!r} is not a regular expression: {error}") from None


@dataclass(frozen=True)
class Config:
    settings: Settings = field(default_factory=Settings)
    error_exitcode: int = 1
    included: Sequence[KernelFilter] = ()
    excluded: Sequence[KernelFilter] = ()
    launch_skip: int = 0
    launch_count: int = 0  # 0 is no limit, as for the next
    print_limit: int = 100
    leak_check: bool = False
    halt_on_error: bool = False
    suppressions: Sequence[Suppression] = ()

    def selects(self, kernel: str) -> bool:
        if any(names.matches(kernel) for names in self.excluded):
            return False
        return not self.included or any(names.matches(kernel) for names in self.included)
