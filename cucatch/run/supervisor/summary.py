"""What a run checked and what it did not, as data and as its closing lines."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cucatch import gaps
from cucatch.run.journal import Outcome
from cucatch.run.supervisor.config import Config
from cucatch.run.supervisor.faults import FaultLaunch
from cucatch.run.supervisor.findings import Findings
from cucatch.run.supervisor.reasons import COVERED, EXPLAINED, REASONS
from cucatch.runtime.report_text import Gap, plural, summarise, with_advice
from cucatch.runtime.violation import Violation
from cucatch.toolchain.demangle import lasting_name

_NAMES_SHOWN = 3
_NAME_COLUMNS = 50


@dataclass
class Tally:
    processes: int = 0
    # By outcome, kernel, and the compiler's reason for giving it no twin.
    launches: Counter[tuple[Outcome, str, str]] = field(default_factory=Counter)
    unchecked_accesses: Counter[str] = field(default_factory=Counter)
    # By reason, the checked launches of kernels that hold accesses which can have no check.
    unchecked_sites: Counter[str] = field(default_factory=Counter)
    lost_reports: int = 0
    faults: list[str] = field(default_factory=list)  # the CUDA errors with which contexts died
    fault_launches: list[FaultLaunch] = field(default_factory=list)

    def count(self, *outcomes: Outcome) -> int:
        return sum(count for (outcome, _, _), count in self.launches.items() if outcome in outcomes)

    def unchecked_kernels(self) -> dict[str, Counter[str]]:
        by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (outcome, kernel, reason), count in self.launches.most_common():
            if outcome not in EXPLAINED:
                reason = ""
            if outcome in REASONS:
                by_reason[reason or REASONS[outcome]][kernel] += count
        return by_reason


def summary_document(tally: Tally, findings: Findings, no_launch: Sequence[str]) -> dict[str, Any]:
    """The `summary` of the JSON report. `no_launch` is why the run saw none, if it did not."""
    config = findings.config
    summary = {
        "processes": tally.processes,  # how many used CUDA
        # Those with PTX that were checked, proved or remembered.
        "launches_checked": tally.count(*COVERED),
        "launches_proved": tally.count(Outcome.PROVED),  # of those, the ones that needed no checks
        "launches_partly_proved": tally.count(Outcome.PARTIAL),  # the ones that needed only some
        # The ones that needed none, as a launch just like them had been clean.
        "launches_remembered": tally.count(Outcome.REMEMBERED),
        # The ones that needed only some, for that reason.
        "launches_partly_remembered": tally.count(Outcome.PARTLY_REMEMBERED),
        # Launches without PTX that were checked.
        "launches_checked_in_machine_code": tally.count(Outcome.MACHINE_CODE),
        "launches_not_sampled": tally.count(Outcome.NOT_SAMPLED),  # those that were passed over
        "launches_unchecked": tally.count(*REASONS),  # all the rest
        # Those again, as a list of `reason`, `launches` and `kernels`.
        "unchecked_launches": [
            {"reason": reason, "launches": kernels.total(), "kernels": dict(kernels)}
            for reason, kernels in tally.unchecked_kernels().items()
        ],
        # By reason, what checked kernels let through without bounds.
        "unchecked_accesses": dict(tally.unchecked_accesses),
        # By reason, the launches that were checked only in part.
        "unchecked_sites": dict(tally.unchecked_sites),
        "lost_reports": tally.lost_reports,  # events that found the log full
        "faults": list(tally.faults),  # the CUDA errors with which the device stopped
        # A `FaultLaunch` for each launch that may have caused one.
        "fault_launches": [launch.document() for launch in tally.fault_launches],
        # A list of `bytes`, `allocations` and `allocated_at`.
        "leaks": [
            {
                "bytes": leak.size,
                "allocations": leak.allocations,
                "allocated_at": [frame._asdict() for frame in leak.allocated_at],
            }
            for leak in findings.leaks.values()
        ],
        # How many reports each rule left out, by its `FILE:LINE`.
        "suppressed": {rule.place: findings.suppressed[rule] for rule in config.suppressions},
        "warnings": findings.output.warnings,  # as they were printed
        # Why no kernel was checked, or null.
        "nothing_checked": "; ".join(no_launch) or _why_unchecked(tally, config),
    }
    reasons = [*no_launch, *(gap.reason for gap in _gaps_in_launches(summary))]
    # What the user can do about each reason.
    return {**summary, "advice": gaps.advice_by_reason(reasons)}


def is_inconclusive(summary: Mapping[str, Any], config: Config) -> bool:
    """Whether a run that reports nothing may not pass all the same."""
    checked_too_little = summary["nothing_checked"] and not config.allow_unchecked
    return bool(summary["faults"] or summary["lost_reports"] or checked_too_little)


def _why_unchecked(tally: Tally, config: Config) -> str | None:
    """Why none of the run's launches was checked; None if one was."""
    if tally.count(*COVERED, Outcome.MACHINE_CODE):
        return None
    reasons = []
    for reason, kernels in tally.unchecked_kernels().items():
        if reason == gaps.FILTERED:
            reasons.append(
                f"{_flags_to_blame(kernels, config)} left out {_launches(kernels.total())}"
            )
        else:
            reasons.append(reason)
    return "; ".join(reasons)


def _flags_to_blame(kernels: Iterable[str], config: Config) -> str:
    flags = {}
    for kernel in kernels:
        if any(names.matches(kernel) for names in config.excluded):
            flags["--kernel-name-exclude"] = True
        elif not config.selects(kernel):
            flags["--kernel-name"] = True
        else:
            flags[f"--launch-skip {config.launch_skip}"] = config.launch_skip > 0
            flags[f"--launch-count {config.launch_count}"] = config.launch_count > 0
    return " and ".join(flag for flag, is_given in flags.items() if is_given)


def summary_lines(violations: Sequence[Violation], summary: Mapping[str, Any]) -> Iterator[str]:
    yield from opening_lines(violations, summary)
    yield from with_advice(gaps_of(summary))


def opening_lines(violations: Sequence[Violation], summary: Mapping[str, Any]) -> list[str]:
    return ["; ".join(_headline(violations, summary)), _checked_line(summary)]


def gaps_of(summary: Mapping[str, Any]) -> list[Gap]:
    """The opening lines already give the reason of a gap that has no lines of its own."""
    in_launches = list(_gaps_in_launches(summary))
    listed = {gap.reason for gap in in_launches}
    return [*(Gap(reason) for reason in summary["advice"] if reason not in listed), *in_launches]


def _gaps_in_launches(summary: Mapping[str, Any]) -> Iterator[Gap]:
    if summary["launches_not_sampled"]:
        yield Gap(gaps.NOT_SAMPLED)
    if summary["launches_checked_in_machine_code"] and not summary["launches_checked"]:
        yield Gap(gaps.WEAKER_CHECKS, [gaps.WEAKER_CHECKS])
    for group in summary["unchecked_launches"]:
        reason, names = group["reason"], _some_names(list(group["kernels"]))
        yield Gap(reason, [f"{_launches(group['launches'])} unchecked: {reason}", f"    {names}"])
    for reason, count in summary["unchecked_accesses"].items():
        yield Gap(reason, [f"{plural(count, 'access', 'accesses')} unchecked: {reason}"])
    for reason, count in summary["unchecked_sites"].items():
        yield Gap(reason, [f"{_launches(count)} checked only in part: {reason}"])
    if lost := summary["lost_reports"]:
        line = f"{plural(lost, 'event')} went unreported, as {gaps.LOST_REPORTS}"
        yield Gap(gaps.LOST_REPORTS, [line])


def _headline(violations: Sequence[Violation], summary: Mapping[str, Any]) -> Iterator[str]:
    """It says "no violations" only of a run that would have shown them."""
    faults, lost, nothing = summary["faults"], summary["lost_reports"], summary["nothing_checked"]
    if violations or not (faults or lost or nothing):
        yield summarise(violations)
    if faults:
        yield f"the device stopped with {', '.join(dict.fromkeys(faults))}"
    if lost:
        yield "reports were lost"
    if leaks := summary["leaks"]:
        leaked = plural(sum(leak["bytes"] for leak in leaks), "byte")
        yield f"{plural(len(leaks), 'leak')} of {leaked}"
    if suppressed := sum(summary["suppressed"].values()):
        yield f"{suppressed:,} suppressed"
    if nothing:
        yield f"NO KERNEL WAS CHECKED: {nothing}"


def _checked_line(summary: Mapping[str, Any]) -> str:
    line = f"{_launches(summary['launches_checked'])} checked"
    if patched := summary["launches_checked_in_machine_code"]:
        line += " with PTX"
    if summary["launches_checked"]:
        shares = [_share(summary, "proved", "proved safe")]
        if summary["launches_remembered"] or summary["launches_partly_remembered"]:
            shares.append(_share(summary, "remembered", "remembered"))
        line += f" ({'; '.join(shares)})"
    if patched:
        line += f", {patched:,} in machine code"
    if not_sampled := summary["launches_not_sampled"]:
        line += f", {not_sampled:,} not sampled"
    line += f", {summary['launches_unchecked']:,} unchecked"
    return line + (f", in {summary['processes']} processes" if summary["processes"] > 1 else "")


def _share(summary: Mapping[str, Any], field: str, words: str) -> str:
    wholly, partly = summary[f"launches_{field}"], summary[f"launches_partly_{field}"]
    return f"{wholly:,} {words}" + (f", {partly:,} in part" if partly else "")


def _launches(count: int) -> str:
    return plural(count, "launch", "launches")


def _some_names(kernels: Sequence[str]) -> str:
    names = (lasting_name(kernel) or "(unknown)" for kernel in kernels[:_NAMES_SHOWN])
    cut = (name[:_NAME_COLUMNS] + "..." * (len(name) > _NAME_COLUMNS) for name in names)
    others = len(kernels) - _NAMES_SHOWN
    return ", ".join(cut) + (f" and {others:,} more" if others > 0 else "")
