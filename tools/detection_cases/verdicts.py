"""Judges what a tool said about a case, and prints the score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.memory import signature

from cucatch import Violation
from detection_cases.cases import CASES, PAPER_CATEGORIES
from detection_cases.script import Case


@dataclass
class Verdict:
    caught: bool = False
    false_alarm: str = ""  # the clean version was reported or changed, or a report was wrong
    error: str = ""  # why the case could not be run
    reports: list[tuple[str, str, int, int]] = field(default_factory=list)

    def problem(self, case: Case) -> str:
        """What keeps this from being the result that cucatch promises."""
        missed = "" if self.caught or case.known_miss else "missed"
        return self.error or self.false_alarm or missed


Verdicts = dict[str, Verdict]


def judge(
    case: Case, with_bug: Sequence[Violation], clean: Sequence[Violation], same_output: bool
) -> Verdict:
    """A bug is caught only by a report of the right kind on the marked line."""
    wrong = [violation for violation in with_bug if not _is_expected(case, violation)]
    verdict = Verdict(caught=len(wrong) < len(with_bug), reports=signature(list(with_bug)))
    if clean:
        verdict.false_alarm = f"the clean version was reported: {_brief(clean[0])}"
    elif not same_output:
        verdict.false_alarm = "the clean version's output differs from the plain kernel's"
    elif wrong:
        verdict.false_alarm = f"expected {case.kind} on line {case.line}, got {_brief(wrong[0])}"
    return verdict


def _is_expected(case: Case, violation: Violation) -> bool:
    in_file = case.line is None or Path(violation.file or "").name == case.file
    return in_file and (violation.kind, violation.line) == (case.kind, case.line)


def _brief(violation: Violation) -> str:
    return (
        f"{violation.kind} {violation.action} of {violation.size} bytes in {violation.space} "
        f"at {Path(violation.file or 'host').name}:{violation.line}, offset {violation.offset}"
    )


def score_table(columns: Mapping[str, Verdicts]) -> str:
    """Markdown: bugs caught in each category, then the clean versions that were not quiet."""
    cases = [case for case in CASES.values() if any(case.name in c for c in columns.values())]
    paper = [case for case in cases if case.category in PAPER_CATEGORIES]
    extras = [case for case in cases if case.category not in PAPER_CATEGORIES]
    groups: dict[str, list[Case]] = {}
    for title, part in (("**paper's taxonomy**", paper), ("**extras**", extras)):
        for case in part:
            groups.setdefault(case.category, []).append(case)
        groups[title] = part

    def count(title: str, among: list[Case], what: str) -> list[object]:
        found = ([column[case.name] for case in among] for column in columns.values())
        return [title, len(among), *(sum(bool(getattr(v, what)) for v in vs) for vs in found)]

    rows: list[list[object]] = [["Category", "Cases", *columns], ["---"] * (2 + len(columns))]
    counts = [count(title, among, "caught") for title, among in groups.items() if among]
    counts += [count("false alarms", cases, "false_alarm"), count("not run", cases, "error")]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [*rows, *counts])
