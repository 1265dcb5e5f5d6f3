"""Programs with several streams, events, pools and graphs.

`tools/stream_races.py` runs as many generated ones as it is asked to.
"""

import sys

import pytest
from checked_programs import TIME_LIMIT_SECONDS, shared_cache
from generators.streams.judge import Played, Report, judge, truth
from generators.streams.programs import generate
from generators.streams.running import DRIVER_SETTINGS, run_programs
from generators.streams.steps import Block, Step
from shim_harness import HERE

PROGRAMS = 60
# A node whose arguments are neighbours, and an allocation that takes a freed block's red zone.
RARE_SEEDS = (540, 1615)
OLD, NEW = Block("old", 512, offset=0), Block("new", 400, offset=0)
AGAIN = Step("fill", "second", target=NEW)
NOTHING = Played({}, {}, b"", 0)
REUSE = Report(old_use=3, allocation=1, free=5, new_allocation=6, new_use=8)


def test_the_driver_orders_work_as_documented(either_driver):
    program = (sys.executable, HERE / "stream_semantics.py")
    done = either_driver.run("timeout", 60, *program, **DRIVER_SETTINGS)
    assert (done.status, done.violations) == (0, []), str(done)


def test_generated_programs_get_the_right_reports(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("CUCATCH_CACHE_DIR", str(shared_cache(tmp_path_factory)))
    programs = {seed: generate(seed) for seed in (*range(PROGRAMS), *RARE_SEEDS)}
    found = run_programs(programs, "sim", TIME_LIMIT_SECONDS)
    verdicts = {seed: judge(steps, *found[seed]) for seed, steps in programs.items()}
    for seed, verdict in verdicts.items():
        problems = verdict.false_alarms + verdict.misses + verdict.wrong_results
        assert (problems, verdict.stalled_at) == ([], 0), seed
    # Otherwise agreement would be easy.
    assert (
        PROGRAMS / 3 <= sum(verdict.words > 0 for verdict in verdicts.values()) <= PROGRAMS * 2 / 3
    )
    races = [race for seed in programs for race in truth(programs[seed], found[seed][0]).races]
    certain = [race for race in races if race.certain]
    assert any(len(race.old.lines) > 1 for race in certain), "a replay is an old use"
    assert any(len(race.new.lines) > 1 for race in certain), "a replay is a new use"
    assert any(race.new.block.graph for race in certain), "a capture reuses memory"
    assert any(race.new.block.offset is None for race in certain), "the driver reuses memory"


def reuse(*, held=True, ordered=False, new=NEW):
    return [
        Step("declare", target=OLD),
        Step("hold", "first" if held else "third", "gate"),
        Step("fill", "first", target=OLD),
        Step("record", "first", "event"),
        Step("release", target=OLD),
        Step("declare", target=new),
        Step("wait", "second" if ordered else "third", "event"),
        Step("fill", "second", target=new),
    ]


@pytest.mark.parametrize(
    ("steps", "reports", "false_alarms", "misses"),
    [
        (reuse(), [REUSE], 0, 0),
        (reuse(), [], 0, 1),
        (reuse(), [REUSE._replace(old_use=4)], 1, 1),
        (reuse(), [REUSE._replace(free=1)], 1, 1),
        ([*reuse(), AGAIN], [REUSE], 0, 0),
        ([*reuse(), AGAIN], [REUSE._replace(new_use=9)], 0, 1),
        (reuse(held=False), [REUSE], 0, 0),
        (reuse(held=False), [], 0, 0),
        (reuse(ordered=True), [], 0, 0),
        (reuse(ordered=True), [REUSE], 1, 0),
        (reuse(new=Block("beside", 512, offset=512)), [REUSE], 1, 0),
    ],
)
def test_the_judge_finds_planted_false_alarms_and_misses(steps, reports, false_alarms, misses):
    verdict = judge(steps, NOTHING, reports)
    assert (len(verdict.false_alarms), len(verdict.misses)) == (false_alarms, misses)


@pytest.mark.parametrize(("data", "wrong"), [(bytes(400), 0), (bytes(399) + b"\1", 1), (b"", 1)])
def test_the_judge_finds_wrong_data(data, wrong):
    steps = [*reuse(ordered=True), Step("download", "second", source=NEW)]
    assert len(judge(steps, NOTHING._replace(slots=data), []).wrong_results) == wrong
