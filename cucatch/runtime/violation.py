"""A violation as programs get it, and the error that carries those that nobody collected."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TextIO

from cucatch.runtime.details import Details
from cucatch.runtime.report_text import render, render_all, summarise, use_colour


@dataclass(frozen=True)
class Violation(Details):
    """One bug, which prints as its report."""

    def render(self, stream: TextIO | None = None) -> str:
        """The report, in colour if it is meant for a stream that is a terminal."""
        return render(self, colour=stream is not None and use_colour(stream))

    def __str__(self) -> str:
        return self.render()


def fold(violations: Iterable[Violation]) -> list[Violation]:
    """One violation for each bug, in order of first appearance, with the counts added up."""
    folded: dict[tuple[object, ...], Violation] = {}
    for violation in violations:
        first = folded.get(key := violation.identity)
        folded[key] = replace(first, count=first.count + violation.count) if first else violation
    return list(folded.values())


class MemorySafetyError(Exception):
    """A `Sanitizer` was left with violations that nobody had collected. See its `violations`."""

    def __init__(self, violations: Sequence[Violation]) -> None:
        super().__init__(violations)
        self.violations = list(violations)

    def __str__(self) -> str:
        return f"{summarise(self.violations)}\n\n{render_all(self.violations)}"
