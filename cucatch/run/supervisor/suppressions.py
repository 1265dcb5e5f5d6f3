"""Reads the file that lists the reports to leave out. docs/run.md describes it."""

from __future__ import annotations

import io
import re
import shlex
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cucatch import textio
from cucatch.errors import InputError
from cucatch.runtime.details import Allocation, Kind, Stack
from cucatch.runtime.report_text import short_path
from cucatch.runtime.violation import Violation
from cucatch.toolchain.demangle import lasting_name, spellings

FORMAT_NAME = "cucatch-suppressions"
FORMAT_VERSION = 1

_LEAK = "leak"
_KINDS = (*Kind, _LEAK, "*")
_KEYS = ("kernel", "file", "line", "host")
_END_OF_LINE = re.compile(r"[ \t]*(#|$)")


@dataclass(frozen=True)
class Suppression:
    place: str  # where it was written
    kind: str
    conditions: tuple[tuple[str, str], ...]  # a key and a shell pattern

    def matches(self, found: Violation | Allocation) -> bool:
        """An `Allocation` stands for its leak."""
        kind, facts = _facts(found)
        return self.covers(kind) and self._holds(_KEYS, facts)

    def covers(self, kind: str) -> bool:
        return self.kind in (kind, "*")

    def has_any(self, *keys: str) -> bool:
        return any(key in keys for key, _ in self.conditions)

    def matches_launch(self, kernel: str, stack: Stack) -> bool:
        """Whether it may match an access of that launch. `kernel` is the mangled name."""
        return self._holds(("kernel", "host"), _host_facts(stack) | _kernel_facts(kernel))

    def matches_place(self, file: str | None, line: int | None) -> bool:
        return self._holds(("file", "line"), _place_facts(file, line))

    def _holds(self, keys: Container[str], facts: Mapping[str, Iterable[str]]) -> bool:
        return all(
            any(fnmatchcase(text, pattern) or text == pattern for text in facts.get(key, ()))
            for key, pattern in self.conditions
            if key in keys
        )


def suppression_for(violation: Violation) -> str:
    """The line that matches a kernel's violation, and little else."""
    conditions = {
        "kernel": lasting_name(violation.mangled_kernel),
        "file": short_path(violation.file or ""),
        "line": violation.line,
    }
    words = (f"{key}={shlex.quote(str(value))}" for key, value in conditions.items() if value)
    return " ".join([violation.kind, *words])


def read_suppressions(path: str) -> list[Suppression]:
    rules = []
    has_header = False
    for number, line in enumerate(textio.read_text(path).split("\n"), 1):
        try:
            words = list(_words(line))
            if words and has_header:
                rules.append(_parse_rule(words, f"{path}:{number}"))
            elif words:
                _check_header(words)
                has_header = True
        except ValueError as error:
            raise InputError(textio.describe_error(error), path, number) from None
    return rules


def _words(line: str) -> Iterator[str]:
    """As a shell splits them. shlex alone would also start a comment in the middle of a word."""
    stream = io.StringIO(line)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    while not _END_OF_LINE.match(line, stream.tell()):
        yield next(lexer)


def _check_header(words: list[str]) -> None:
    if len(words) != 2 or words[0] != FORMAT_NAME or not words[1].isdecimal():
        raise ValueError(f"the first line must be `{FORMAT_NAME} {FORMAT_VERSION}`")
    if int(words[1]) != FORMAT_VERSION:
        raise ValueError(f"this cucatch reads version {FORMAT_VERSION}, not version {words[1]}")


def _parse_rule(words: list[str], place: str) -> Suppression:
    if words[0] not in _KINDS:
        raise ValueError(f"unknown kind {words[0]!r}; choose from {', '.join(_KINDS)}")
    conditions = []
    for word in words[1:]:
        key, _, pattern = word.partition("=")
        if key not in _KEYS or not pattern:
            raise ValueError(f"{word!r} is not KEY=PATTERN; the keys are {', '.join(_KEYS)}")
        if key == "line" and not pattern.isdecimal():
            raise ValueError(f"the line must be a number, not {pattern!r}")
        conditions.append((key, str(int(pattern)) if key == "line" else pattern.removeprefix("./")))
    return Suppression(place, words[0], tuple(conditions))


def _facts(found: Violation | Allocation) -> tuple[str, Mapping[str, Iterable[str]]]:
    if isinstance(found, Allocation):
        return _LEAK, _host_facts(found.allocated_at)
    facts = _host_facts(found.host_stack)
    if found.mangled_kernel is not None:
        facts |= _kernel_facts(found.mangled_kernel) | _place_facts(found.file, found.line)
    return found.kind, facts


def _kernel_facts(mangled: str) -> dict[str, list[str]]:
    return {"kernel": spellings(mangled)}


def _place_facts(file: str | None, line: int | None) -> dict[str, list[str]]:
    return {"file": _path_endings(file or ""), "line": [str(line)]}


def _host_facts(stack: Stack) -> dict[str, list[str]]:
    functions = [name for f in stack for name in (f.function, f.function.partition("(")[0])]
    return {
        "file": [path for frame in stack[:1] for path in _path_endings(frame.file)],
        "line": [str(frame.line) for frame in stack[:1]],
        "host": functions + [path for frame in stack for path in _path_endings(frame.file)],
    }


def _path_endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
