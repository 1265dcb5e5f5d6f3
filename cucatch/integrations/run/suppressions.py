"""Reads the file that lists the reports to leave out. docs/run.md describes it."""

from __future__ import annotations

import io
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cucatch import textio
from cucatch.errors import InputError
from cucatch.runtime.demangle import plain_name
from cucatch.runtime.violation import Allocation, Kind, Stack, Violation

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
        return self.kind in (kind, "*") and all(
            any(fnmatchcase(text, pattern) or text == pattern for text in facts.get(key, ()))
            for key, pattern in self.conditions
        )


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
        facts["kernel"] = [
            found.mangled_kernel,
            found.kernel or "",
            plain_name(found.mangled_kernel),
        ]
        facts["file"] = _path_endings(found.file or "")
        facts["line"] = [str(found.line)]
    return found.kind, facts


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
