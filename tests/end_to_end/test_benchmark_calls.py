"""The choice of library calls to time, and the figures made from their times."""

import math

import pytest
from benchmark_calls import choose, missed_checks
from benchmarks.calls import FAMILIES, names_in, tables, thrust_build

from cucatch.run.journal import Outcome
from cucatch.run.supervisor.reasons import REASONS


def timed(repeated, new, digest=(1.0, 2.0), waited=False, exact=True):
    def samples(times):
        return [{"microseconds": time, "waited": waited, "digest": digest} for time in times]

    return {"repeated": samples(repeated), "new": samples(new), "exact": exact}


def test_every_call_is_in_one_process():
    chosen = [(group.family, name) for group in choose(["*"]) for name in group.names]
    assert chosen == [(family, name) for family in FAMILIES for name in names_in(family)]
    assert len(set(chosen)) == len(chosen) >= 40
    source = thrust_build.SOURCE.read_text()
    assert all(f"defined(CALL_{name.upper()})" in source for name in names_in("thrust"))


def test_calls_are_chosen_by_family_or_name():
    groups = choose(["liger", "*matmul", "scipy/convolve2d"])
    expected = [["convolve2d"], ["matmul", "tiled_matmul"], names_in("liger")]
    assert [group.names for group in groups] == expected
    with pytest.raises(SystemExit, match="no call or family matches 'nothing'"):
        choose(["liger", "nothing"])


def test_the_table_compares_each_new_shape_with_itself():
    plain = timed([100, 90, 900], [100, 200, 400])
    calls = {
        "a": {"plain": plain, "cucatch": timed([400], [300, 200, 1200])},
        "b": {"plain": plain, "cucatch": timed([100], [300, 600, 1200], waited=True)},
        "c": {"plain": plain, "cucatch": {"error": "ValueError: no\nluck"}},
    }
    assert tables.markdown(calls).splitlines()[2:8] == [
        "| a | 100 | 4.00 | 3.00 |",
        "| b | 100 | 1.00* | 3.00* |",
        "| c | 100 | - | - |",
        "| **geomean** |  | 2.00 | 3.00 |",
        "| **worst** |  | 4.00 | 3.00 |",
        "| calls measured |  | 2 of 3 | 2 of 3 |",
    ]
    assert list(tables.failures(calls)) == ["FAILED c, cucatch: ValueError: no luck"]
    families = tables.by_family({"x/a": calls["a"], "x/b": calls["b"], "y/c": calls["c"]})
    assert families.splitlines()[2:] == [
        "| x | 2 | 2.00 (4.00) | 3.00 (3.00) | - | - |",
        "| y | 1 | - | - | - | - |",
        "| all | 3 | - | - | - | - |",
    ]


@pytest.mark.parametrize(
    ("total", "exact", "fails"),
    [(1.0, True, 0), (1.0001, True, 1), (1.0001, False, 0), (1.1, False, 1), (math.nan, False, 1)],
)
def test_a_result_that_differs_is_a_failure(total, exact, fails):
    sides = {"plain": timed([1], [1], exact=exact), "cucatch": timed([1], [1], (total, 2.0))}
    assert len(list(tables.failures({"a": sides}))) == fails


def test_a_launch_that_missed_its_checks_is_a_failure():
    def fails(outcome):
        summary = {"unchecked_launches": [{"reason": REASONS[outcome], "launches": 3}]}
        return any(missed_checks({"group": "a", "side": "cucatch", "report": {"summary": summary}}))

    assert set(filter(fails, REASONS)) == {
        *(Outcome.DEVICE_BUSY, Outcome.TWIN_REFUSED, Outcome.NO_TABLES, Outcome.NO_STACK),
        *(Outcome.UNREADABLE, Outcome.PATCH_REFUSED),
    }
