"""Runs sequences of launches under `cucatch run`, with and without remembering, and compares."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from harness.under_run import SHIM, open_checker, under_run

from cucatch import CucatchError
from cucatch.frontends.cuda import compile_source
from cucatch.run import client
from generators import sequences
from generators.checking import SOURCE_NAME, Findings
from generators.sequences import INPUTS, OUTPUTS, RARE, Place, Sequence, Step

_ARENA_ALIGNMENT = 1 << 16


class Result(NamedTuple):
    """Of one launch."""

    violations: list[str]
    output: int  # a checksum


def compiled(seeds: range | list[int]) -> tuple[str, dict[int, Sequence]]:
    generated = {seed: sequences.generate(seed) for seed in seeds}
    source = sequences.PRELUDE + "".join(sequence.source for sequence in generated.values())
    return compile_source(source, SOURCE_NAME), generated


def check_sequences(seeds: range | list[int], backend: str, timeout: float) -> Findings:
    ptx, generated = compiled(seeds)
    jobs = [(ptx, generated)]
    [expected], _ = under_run(play, jobs, backend, timeout, "optimised")
    [found], summary = under_run(play, jobs, backend, timeout, "default")
    return compared(generated, expected, found, summary)


def compared(
    generated: Mapping[int, Sequence],
    expected: Mapping[int, list[Result]],
    found: Mapping[int, list[Result]],
    summary: Mapping[str, Any],
) -> Findings:
    findings = Findings(
        launches=summary["launches_checked"],
        proved=summary["launches_proved"],
        remembered=summary["launches_remembered"],
        partly_remembered=summary["launches_partly_remembered"],
    )
    for seed, sequence in generated.items():
        launches = zip(sequence.steps, expected[seed], found[seed], strict=True)
        for number, (step, checked, result) in enumerate(launches):
            findings.reported += bool(checked.violations) * max(step.replays, 1)
            if result != checked:
                problem = f"launch {number}, where {step.change}: {result} in place of {checked}"
                findings.problems.append((seed, problem))
    return findings


def play(ptx: str, generated: Mapping[int, Sequence]) -> dict[int, list[Result]]:
    """Under `cucatch run`."""
    with open_checker(SHIM, "") as checker:
        module = checker.load(code=ptx)
        return {seed: list(_results(checker, module, each)) for seed, each in generated.items()}


def _results(checker: Any, module: Any, sequence: Sequence) -> Iterator[Result]:
    """In a new arena, as the buffers that have been freed there bear on reports."""
    kernel, arena = module.get_function(sequence.name), checker.malloc(2 * _ARENA_ALIGNMENT)
    arena += -arena % _ARENA_ALIGNMENT
    for number, step in enumerate(sequence.steps):
        try:
            yield _launch(checker, kernel, arena, step)
        except CucatchError as error:
            raise CucatchError(f"{sequence.name}, launch {number}: {error}") from error


def _launch(checker: Any, kernel: Any, arena: int, step: Step) -> Result:
    places = dict(step.places)
    if step.has_neighbour:
        places["neighbour"] = places["a"]._replace(shift=4 * step.n)
    buffers = {place: name for name, place in places.items()}  # two names may share one
    for place, name in buffers.items():
        client.declare_allocation(arena + place.start, 4 * place.elements)
        checker.write(arena + place.start, _contents(step, name, place))
        if place.freed:
            client.release_allocation(arena + place.start)
    kernel([step.grid], [step.block], _arguments(step, arena), step.shared, step.replays)
    violations = sorted(f"{v.kind} {v.action} at line {v.line}" for v in checker.violations())
    output = 0
    for place, name in buffers.items():
        if name in OUTPUTS and not place.freed:
            output = zlib.crc32(checker.read(arena + place.start, np.int32, place.elements), output)
        if not place.freed:
            client.release_allocation(arena + place.start)
    return Result(violations, output)


def _contents(step: Step, name: str, place: Place) -> Any:
    random = np.random.default_rng([step.data, *name.encode()])
    values = random.integers(0, step.n, place.elements, np.int32)
    values[values == RARE] = 0
    if name == "data":
        odd, share = step.odd_data
        values[random.random(place.elements) < share] = odd
    return values


def _arguments(step: Step, arena: int) -> list[np.generic]:
    at = {name: arena + place.start + place.skip for name, place in step.places.items()}
    pointers = [*(at.get(name, 0) for name in (*INPUTS, *OUTPUTS)), at["a"] + 4 * step.reach]
    integers = (np.int32(step.n), np.int32(step.m), np.int64(step.step))
    return [*map(np.uint64, pointers), *integers, np.float32(step.scale), np.float32(step.rate)]
