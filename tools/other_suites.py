"""Runs other projects' own tests under `cucatch run`, and compares each outcome with a plain run.

It needs a GPU, about 16 cores, and the `suites` extra. numba-cuda's tests come from its package.
CuPy's and Liger's come from their source releases, which are downloaded unless --sources has them.

Files are taken in a seeded order, and share the time up to the deadline. Each test runs in a plain
and a checked process at once. One that differs is tried again in fresh processes, and one that gets
a report runs under compute-sanitizer, with the pools off.

The status is 1 after a false alarm, a time-out, an internal error, or a changed outcome that
suites/known.py does not list, even if a second try does not show it.
"""

import argparse
import dataclasses
import json
import random
import re
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from suites import verdicts
from suites.pairs import Pair, Result, confirm, try_again
from suites.sources import SUITES, Suite

PAIRS = {"cupy": 9, "numba": 3, "liger": 1}  # Liger's tests take gigabytes of the device each
SHORTEST_TURN_SECONDS = 3  # of a file; with less, collecting it would take most of the time
SECOND_TRIES_AT_ONCE = 8


class Sampler:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self._options, self._work = options, work
        self._deadline = time.monotonic() + options.deadline
        self.results: list[Result] = []

    def run(self, pairs: list[tuple[Suite, int]]) -> None:
        with ThreadPoolExecutor(sum(count for _, count in pairs)) as pool:
            running = []
            for suite, count in pairs:
                files = self._files(suite)
                running += [pool.submit(self._work_on, suite, files, count) for _ in range(count)]
        for future in running:
            future.result()
        if not self._options.no_second_tries:
            # Only now, as the others' tests may have filled the device.
            suites = {suite.name: suite for suite, _ in pairs}
            with ThreadPoolExecutor(SECOND_TRIES_AT_ONCE) as pool:
                list(pool.map(lambda r: self._look_into(r, suites[r.suite]), self._doubtful()))

    def _files(self, suite: Suite) -> deque[str]:
        files = [file for file in suite.files if re.search(self._options.files, file)]
        random.Random(self._options.seed).shuffle(files)
        return deque(files)

    def _work_on(self, suite: Suite, files: deque[str], pairs: int) -> None:
        options, pair = self._options, Pair(suite, self._work, self._options.timeout)
        while (left := self._deadline - time.monotonic()) > 0:
            try:
                file = files.popleft()
            except IndexError:
                break
            turn = min(left, max(SHORTEST_TURN_SECONDS, left * pairs / (len(files) + pairs)))
            sample = pair.sample(file, options.tests, options.seed, turn, options.most)
            self.results.extend(list(sample))
        pair.close()

    def _doubtful(self) -> Iterator[Result]:
        known_bugs = {}  # one confirmation for each file is enough
        for result in self.results:
            found = {verdict for verdict, _ in verdicts.findings(result)}
            if found & {"false alarm", "changed outcome"}:
                yield result
            elif "known bug" in found:
                known_bugs[result.file] = result
        yield from known_bugs.values()

    def _look_into(self, result: Result, suite: Suite) -> None:
        if result.checked.reports:
            result.confirmation = confirm(result, suite, self._work, self._options.timeout)
        else:
            result.again = try_again(result, suite, self._work, self._options.timeout)


def parse_arguments(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE[=PAIRS]", help=f"and its processes (default: {PAIRS})")
    add("--deadline", type=float, default=300, metavar="SECONDS", help="start no test after this")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="for one checked test")
    add("--seed", type=int, default=0, help="another one gives another sample")
    add("--most", type=int, default=50, metavar="N", help="tests from one file")
    add("--files", default="", metavar="REGEX", help="only these files")
    add("--tests", default="", metavar="REGEX", help="only these tests")
    add("--no-second-tries", action="store_true", help="run nothing again, and confirm nothing")
    add("--sources", type=Path, default=Path("build/suites"), metavar="DIR", help="of releases")
    add("--fetch", action="store_true", help="only fill --sources, for a machine with no network")
    add("--json", type=Path, metavar="FILE", help="write every result and report there")
    options = parser.parse_args(words)
    options.pairs = {}
    for name, _, count in (word.partition("=") for word in options.suites or SUITES):
        if name not in SUITES or not re.fullmatch(r"([1-9]\d*)?", count):
            parser.error(f"the suites are {', '.join(SUITES)}, as in 'cupy' or 'cupy=4'")
        options.pairs[name] = int(count or PAIRS[name])
    return options


def compare(pairs: list[tuple[Suite, int]], options: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="suites-", ignore_cleanup_errors=True) as folder:
        work = Path(folder)
        sampler = Sampler(options, work)
        sampler.run(pairs)
        results = sampler.results
        for result in results:
            for verdict, evidence in verdicts.findings(result):
                print(f"{verdict}: {result.name}\n    {evidence}")
        for suite, _ in pairs:
            own = [result for result in results if result.suite == suite.name]
            print(*verdicts.lines(suite.name, own, work, suite.name), sep="\n")
        print(*verdicts.lines("all", results, work, "*"), sep="\n")
        if options.json:
            runs = {path.stem: path.read_text("utf-8") for path in work.glob("*.json")}
            document = {
                "tests": [dataclasses.asdict(result) for result in results],
                "runs": {name: json.loads(text) for name, text in runs.items() if text},
            }
            options.json.write_text(json.dumps(document), "utf-8")
        counts = verdicts.test_counts(results)
        faults = sum(counts[fault] for fault in verdicts.FAULTS) + verdicts.internal_errors(work)
    return int(faults > 0 or not counts["tests ran"])


def main() -> int:
    options = parse_arguments()
    sources = options.sources.resolve()
    pairs = [(SUITES[name](sources), count) for name, count in options.pairs.items()]
    return 0 if options.fetch else compare(pairs, options)


if __name__ == "__main__":
    sys.exit(main())
