"""Runs the same tests, in the same order, in a plain process and a checked one."""

from __future__ import annotations

import itertools
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from suites.sides import START_SECONDS, Answer, Side
from suites.sources import Suite

IMPORT = "(import)"  # stands for a test's name while its file is collected
# A plain test has this much less time, so that slow ones are left out. A test that mostly compiles
# one large kernel needs the room: ptxas can take six times as long for its twin.
SLOWDOWN_ALLOWED = 8
# After one of these errors, every later test of the process may fail.
_STICKY = re.compile(r"illegal|misaligned|ErrorAssert|out.?of.?memory|STATUS_(EXEC|INTERNAL)", re.I)


@dataclass
class Result:
    suite: str
    file: str
    test: str
    place: int  # among its file's tests; names can hold addresses
    plain: Answer
    checked: Answer
    again: Result | None = None  # of a second try, in fresh processes
    confirmation: str | None = None  # what compute-sanitizer says, if it was asked

    @property
    def name(self) -> str:
        return f"{self.file}::{self.test}"

    @property
    def is_compared(self) -> bool:
        return not self.plain.is_fatal

    @property
    def agrees_on_second_try(self) -> bool:
        again = self.again
        return bool(again and self.plain.outcome == again.plain.outcome == again.checked.outcome)

    @property
    def differs(self) -> bool:
        return self.is_compared and self.plain.outcome != self.checked.outcome


def spread(tests: list[str], seed: str) -> list[int]:
    """The tests' places, shuffled, with one case of each function before any function's second."""
    places = list(range(len(tests)))
    random.Random(seed).shuffle(places)
    cases = defaultdict(list)
    for place in places:
        cases[re.sub(r"\[.*|_param_\d.*(?=::)", "", tests[place], flags=re.S)].append(place)
    rounds = itertools.zip_longest(*cases.values())
    return [place for places in rounds for place in places if place is not None]


class Pair:
    def __init__(self, suite: Suite, work: Path, timeout: float) -> None:
        self._suite, self._work, self._timeout = suite, work, timeout
        self._sides: list[Side] = []

    def sample(
        self, file: str, names: str, seed: int, seconds: float, most: int
    ) -> Iterator[Result]:
        """Runs tests of `file` whose names match, for about `seconds` from its collection."""
        opened = self.open(file)
        tests, opened.plain.tests, opened.checked.tests = opened.plain.tests, [], []
        yield opened
        end = time.monotonic() + seconds
        chosen = (
            place
            for place in spread(tests, f"{seed} {file}")
            if re.search(names, tests[place]) and not re.search(self._suite.left_out, tests[place])
        )
        for place in itertools.islice(chosen, most):
            if not self._sides or time.monotonic() > end:
                return
            yield self.run(file, tests[place], place)

    def open(self, file: str) -> Result:
        is_fresh = not self._sides
        if is_fresh:
            self._sides = [Side(kind, self._suite, self._work) for kind in ("plain", "checked")]
        plain, checked = self._ask(START_SECONDS, 2 * START_SECONDS, file=file)
        if plain.is_crowded and not is_fresh and not checked.reports:
            self.close()
            return self.open(file)
        if len(plain.tests) != len(checked.tests) and not checked.is_fatal:
            checked.outcome = f"has {len(checked.tests)} tests for {len(plain.tests)}"
            self.close()
        return Result(self._suite.name, file, IMPORT, 0, plain, checked)

    def run(self, file: str, test: str, place: int) -> Result:
        answers = self._ask(self._timeout / SLOWDOWN_ALLOWED, self._timeout, test=place)
        return Result(self._suite.name, file, test, place, *answers)

    def close(self) -> None:
        while self._sides:
            self._sides.pop().close()

    def _ask(self, *limits: float, **request: str | int) -> list[Answer]:
        for side, seconds in zip(self._sides, limits, strict=True):
            side.ask(seconds, **request)
        plain, checked = self._sides
        answers = [plain.answer()]
        if answers[0].is_fatal:  # there is nothing to compare with
            checked.stop()
        answers.append(checked.answer())
        if any(answer.is_fatal or _STICKY.search(answer.detail) for answer in answers):
            self.close()
        return answers


def try_again(result: Result, suite: Suite, work: Path, timeout: float) -> Result:
    pair = Pair(suite, work, timeout)
    try:
        opened = pair.open(result.file)
        if result.test == IMPORT or opened.differs or not opened.plain.tests:
            return opened
        return pair.run(result.file, result.test, result.place)
    finally:
        pair.close()


def confirm(result: Result, suite: Suite, work: Path, timeout: float) -> str:
    """compute-sanitizer's first complaint about the test, with the pools off."""
    side = Side("sanitizer", suite, work)
    side.ask(START_SECONDS, file=result.file)
    if not side.answer().is_fatal and result.test != IMPORT:
        side.ask(timeout, test=result.place)
        side.answer()
    side.close()
    found = re.search(r"Invalid __.*(\n.*){0,4}", side.sanitizer_output())
    return " ".join(found[0].replace("=", "").split()) if found else ""
