"""`--verify-diagnostics`: compares an error with the input's `expected-error` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cucatch.errors import CucatchError, InputError

_ANY = re.compile(r"//.*?\bexpected-(error|warning|remark|note)\b")
_EXPECTED = re.compile(
    r"expected-error(?P<regex>-re)? *(?:@(?P<where>[+-]\d{1,9}|above|below|unknown))? *"
    r"\{\{(?P<text>.*)\}\}\s*$"
)


class _Expectation(NamedTuple):
    written_at: int
    line: int | None
    text: str
    pattern: re.Pattern[str]


def mismatches(text: str, name: str, error: CucatchError | None) -> list[CucatchError]:
    """What is wrong if processing `text` ended in `error`. Only the first error is ever found."""
    unmet = list(_expectations(text, name))
    problems: list[CucatchError] = []
    if error is not None:
        located = isinstance(error, InputError)
        line = error.line if isinstance(error, InputError) and error.file == name else None
        message = error.message if isinstance(error, InputError) else str(error)
        met = [e for e in unmet if e.line == line and e.pattern.search(message)]
        if met:
            unmet.remove(met[0])
        else:
            shown = error if located and line is None else message
            problems.append(InputError(f"unexpected error: {shown}", name, line))
    return problems + [
        InputError(f'expected error "{e.text}" was not produced', name, e.written_at) for e in unmet
    ]


def _expectations(text: str, name: str) -> Iterator[_Expectation]:
    lines = text.split("\n")
    marked = [number for number, line in enumerate(lines, 1) if _ANY.search(line)]
    for number in marked:
        match = _EXPECTED.search(lines[number - 1])
        if match is None:
            raise InputError("expected a comment like `expected-error @+1 {{text}}`", name, number)
        line: int | None = None
        if match["where"] in ("above", "below"):
            step = 1 if match["where"] == "below" else -1
            line = number
            while line in marked:
                line += step
        elif match["where"] != "unknown":
            line = number + int(match["where"] or 0)
        # With -re, text between inner {{ }} is a regular expression.
        parts = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
        source = "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts))
        try:
            yield _Expectation(number, line, match["text"], re.compile(source))
        except re.error as error:
            raise InputError(f"bad regular expression: {error}", name, number) from None
