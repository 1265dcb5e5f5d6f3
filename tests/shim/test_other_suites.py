"""tools/other_suites.py, on a suite of our own and the stand-in driver."""

import json

import other_suites
from suites.pairs import spread
from suites.sources import Suite

SUITE = """
import os, pytest, driver_api

@pytest.mark.parametrize("index", [0, 1])
def test_poke(index):
    cu = driver_api.connect()
    cu.launch("poke", 1, cu.malloc(4), index)

def test_sees_cucatch():
    assert "CUCATCH_RUN_DIR" not in os.environ

def test_fails_anyway():
    assert False

def test_skips():
    pytest.skip()

def test_is_left_out():
    os._exit(1)
"""


def test_a_report_and_a_changed_outcome_fail_the_run(stand_in, tmp_path, monkeypatch, capsys):
    for name, value in stand_in.environment.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "test_theirs.py").write_text(SUITE)
    suite = Suite("theirs", tmp_path, ["test_theirs.py"], left_out="left_out")
    words = ["--no-second-tries", "--json", str(tmp_path / "results")]
    assert other_suites.compare([(suite, 1)], other_suites.parse_arguments(words)) == 1
    printed = capsys.readouterr().out.splitlines()
    assert sorted(line for line in printed if "test_theirs.py::" in line and line[0] != " ") == [
        "changed outcome: test_theirs.py::test_sees_cucatch",
        "false alarm: test_theirs.py::test_poke[1]",
    ]
    counts = set(printed[-2].removeprefix("all: ").split(", "))
    assert {"4 tests ran", "3 of them passed in the plain run", "1 skipped"} <= counts
    assert printed[-1].startswith("  2 launches: 50.0% proved, 0.0% remembered, 50.0% checked by")
    assert len(json.loads((tmp_path / "results").read_text())["tests"]) == 6


def test_each_function_has_a_turn_before_any_has_a_second():
    tests = [f"T_param_{n}_{{}}::test_a" for n in range(9)] + ["test_b[1]", "test_b[2]", "test_c"]
    order = spread(tests, "seed")
    assert sorted(order) == list(range(12)) and order == spread(tests, "seed")
    assert {tests[place].rpartition("test_")[2][0] for place in order[:3]} == set("abc")
