"""Compares what a program gave, and what was reported of it, with the truth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from generators.streams.oracle import Oracle, Race
from generators.streams.steps import LARGEST, USES, Block, Step

_UNKNOWN = -1  # a word that nothing has written


class Played(NamedTuple):
    addresses: Mapping[str, int]
    polls: Mapping[int, int]  # the status, by line
    slots: bytes
    stalled_at: int  # the line at which the holds had to be let go, if any


class Report(NamedTuple):
    """The program's lines that it names. 0 stands for none."""

    old_use: int
    allocation: int
    free: int
    new_allocation: int
    new_use: int
    text: str = ""


@dataclass
class Verdict:
    racy: bool = False
    expected: int = 0  # races that a report must cover
    reports: int = 0
    words: int = 0  # compared with their right values
    stalled_at: int = 0
    false_alarms: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)
    wrong_results: list[str] = field(default_factory=list)


def truth(steps: Sequence[Step], played: Played) -> Oracle:
    oracle = Oracle(played.addresses, played.polls)
    for step in steps:
        oracle.apply(step)
    return oracle


def _names(report: Report, race: Race, oracle: Oracle) -> bool:
    return (
        report.old_use in race.old.lines
        and report.new_use in race.new.lines
        and report.allocation == oracle.allocated_at[race.old.block]
        and report.free == oracle.freed_at[race.old.block]
        and report.new_allocation == oracle.allocated_at[race.new.block]
    )


def _is_covered(race: Race, races: Sequence[Race], reported: Sequence[Race]) -> bool:
    """A use is reported once, with its first reuse, and stands for the uses that it follows."""
    named = [other.old for other in reported if other.new.lines[0] <= race.new.lines[0]]
    return any(
        other.new.block is race.new.block
        and other.old in named
        and race.old.node & (other.old.node | other.old.past)
        for other in races
    )


def judge(steps: Sequence[Step], played: Played, reports: Sequence[Report]) -> Verdict:
    oracle = truth(steps, played)
    verdict = Verdict(bool(oracle.races), reports=len(reports), stalled_at=played.stalled_at)
    end = played.stalled_at or len(steps) + 1  # from there on, nothing is sure to be held
    reported = []
    for report in reports:
        named = [race for race in oracle.races if _names(report, race, oracle)]
        reported += named
        if not named:
            lines = f"lines {report.old_use} and {report.new_use}"
            verdict.false_alarms.append(f"a false alarm about {lines}: {report.text}")
    due = [race for race in oracle.races if race.certain and race.new.lines[0] < end]
    verdict.expected = len(due)
    verdict.misses = [
        f"missed: line {race.new.lines[0]} uses {race.new.block.name} "
        f"while line {race.old.lines[0]} may still use {race.old.block.name}"
        for race in due
        if not _is_covered(race, oracle.races, reported)
    ]
    verdict.wrong_results = [
        f"line {line} found held work finished" for line in oracle.impossible_polls if line < end
    ]
    if not oracle.races:
        _compare_downloads(steps, played.slots, verdict)
    return verdict


def _compare_downloads(steps: Sequence[Step], slots: bytes, verdict: Verdict) -> None:
    for slot, right in _downloads(steps).items():
        data = slots[slot * LARGEST :][: 4 * len(right)].ljust(4 * len(right), b"\xff")
        known = right != _UNKNOWN
        verdict.words += int(known.sum())
        if (np.frombuffer(data, np.int32) != right)[known].any():
            verdict.wrong_results.append(f"slot {slot} holds the wrong data")


def _executed(steps: Sequence[Step]) -> Iterator[Step]:
    """Without races, a program does what its steps would one at a time."""
    graphs: dict[str, list[Step]] = {}
    captured = None
    for step in steps:
        if step.kind in ("begin capture", "end capture"):
            captured = graphs.setdefault(step.name, []) if step.name else None
        elif captured is not None:
            captured.append(step)
        else:
            yield from graphs[step.name] if step.kind == "replay" else [step]


def _downloads(steps: Sequence[Step]) -> dict[int, np.ndarray]:
    memory: dict[Block | None, np.ndarray] = {None: np.empty(0, int)}
    slots = {}
    for step in _executed(steps):
        count = step.size // 4
        if step.kind in ("declare", "allocate"):
            memory[step.target] = np.full(count, _UNKNOWN)
        elif step.kind in USES:
            read = memory[step.source][:count].copy()
            if not step.target:
                slots[step.value] = read
                continue
            memory[step.target][:count] = {
                "stamp": step.value + np.arange(count),
                "mix": np.where(read == _UNKNOWN, _UNKNOWN, (3 * read + 1) & 0xFFFF),
                "fill": step.value,
                "upload": np.arange(count),
            }.get(step.kind, read)
    return slots
