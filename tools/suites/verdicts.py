"""Judges the results, and says what share of the launches was checked in which way."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cucatch.gaps import INTERNAL_ERROR
from suites import known
from suites.pairs import IMPORT, Result
from suites.sides import TIMED_OUT

# What a second try does not show may still be real: it can depend on the tests before it.
FAULTS = ("false alarm", "time-out", "changed outcome", "the same on a second try")
_SHOWN, _GAPS = 300, 12
_INTERNAL_ERROR = INTERNAL_ERROR.format("")


def findings(result: Result) -> Iterator[tuple[str, str]]:
    """Each is a verdict and its evidence."""
    found: dict[str, str] = {}
    peer = {None: "not asked", "": "finds nothing"}.get(result.confirmation, result.confirmation)
    for report in result.checked.reports:
        headline = " ".join(report.split())[:_SHOWN]
        if any(re.match(bug, report) for bug in known.BUGS):
            verdict = "known bug"
        else:
            verdict = "new bug" if result.confirmation else "false alarm"
        found.setdefault(verdict, f"{headline}\n    compute-sanitizer: {peer[:_SHOWN]}")
    yield from found.items()
    if not result.differs:
        return
    failure = (result.checked.detail or result.plain.detail).strip()[-_SHOWN:]
    change = f"{result.plain.outcome} -> {result.checked.outcome}: {' '.join(failure.split())}"
    why = next((why for test, why in known.CHANGES.items() if re.search(test, result.name)), "")
    if result.checked.outcome == TIMED_OUT:
        yield "time-out", change
    elif why:
        yield "changed by design", f"it asserts that {why}"
    elif result.agrees_on_second_try:
        yield "the same on a second try", change
    else:
        yield "changed outcome", change


def test_counts(results: list[Result]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for result in results:
        if result.test == IMPORT:
            counts["files"] += bool(result.checked.outcome != "failed" and result.is_compared)
        elif not result.is_compared:
            counts["left out, as the plain run crashed or was slow"] += 1
        elif result.plain.outcome == "skipped":
            counts["skipped"] += 1
        else:
            counts["tests ran"] += 1
            counts["of them passed in the plain run"] += result.plain.outcome == "passed"
        counts.update({verdict for verdict, _ in findings(result)})
    return counts


def launch_counts(work: Path, suite: str) -> tuple[Counter[str], Counter[str]]:
    """The launches in each row of the runs' summaries, and the gaps by their reasons."""
    rows: Counter[str] = Counter()
    gaps: Counter[str] = Counter()
    for path in work.glob(f"{suite}-checked-*.json"):
        summary = json.loads(path.read_text("utf-8") or "{}").get("summary")
        if not summary:
            gaps["(runs that left no summary)"] += 1
            continue
        whole = summary["launches_proved"] + summary["launches_remembered"]
        rows["proved"] += summary["launches_proved"]
        rows["remembered"] += summary["launches_remembered"]
        rows["checked by a twin"] += summary["launches_checked"] - whole
        rows["checked in machine code"] += summary["launches_checked_in_machine_code"]
        rows["not sampled"] += summary["launches_not_sampled"]
        rows["unchecked"] += summary["launches_unchecked"]
        for group in summary["unchecked_launches"]:
            gaps[f"unchecked: {group['reason']}"] += group["launches"]
        gaps.update({f"in part: {why}": n for why, n in summary["unchecked_sites"].items()})
        gaps.update({f"accesses: {why}": n for why, n in summary["unchecked_accesses"].items()})
        gaps.update(f"warning: {warning}" for warning in summary["warnings"])
    return rows, gaps


def internal_errors(work: Path) -> int:
    """The launches that they left unchecked, whose tests therefore show nothing."""
    return sum(n for gap, n in launch_counts(work, "*")[1].items() if _INTERNAL_ERROR in gap)


def lines(title: str, results: list[Result], work: Path, suite: str) -> Iterator[str]:
    counts = test_counts(results)
    yield f"{title}: " + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    rows, gaps = launch_counts(work, suite)
    if total := rows.total():
        shares = ", ".join(f"{count / total:.1%} {row}" for row, count in rows.items())
        yield f"  {total:,} launches: {shares}"
    if suite != "*":
        yield from (f"  {count:7,} {reason[:_SHOWN]}" for reason, count in gaps.most_common(_GAPS))
