"""The shim's own path through CuPy's pool: it is taken, and it keeps the rules of Python's."""

import importlib.util
import json
import subprocess
import sys

import pytest
from shim_harness import HERE, SECONDS

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")

VISIBLE = (
    *("views", "method", "refusals", "error", "heard", "late_limit", "managed", "threads"),
    "held_by_a_dead_pool",
)


@pytest.fixture(scope="module")
def runs(runner_for):
    runner, command = runner_for("sim"), (sys.executable, HERE / "cupy_shortcut_program.py")
    plain = subprocess.check_output(command, env=runner.environment, timeout=SECONDS)
    checked = runner.run(*command)
    assert checked.status == 0 and "Exception ignored" not in checked.stderr, str(checked)
    return json.loads(plain), json.loads(checked.stdout)


def test_warm_allocation_and_free_run_none_of_our_python(runs):
    assert runs[1]["calls"] == [0, 0, 0, 0]


@pytest.mark.parametrize("name", VISIBLE)
def test_program_sees_what_it_would_have(runs, name):
    assert runs[1][name] == runs[0][name]


def test_books_and_quarantine_hold_whoever_lends(runs):
    for plain, checked in zip(runs[0]["histories"], runs[1]["histories"], strict=True):
        assert checked["books"] == plain["books"]
        assert plain["soonest_reuse"] == 1 and checked["soonest_reuse"] > 1024


def test_red_zones_are_the_same_whoever_lends(runs):
    assert runs[1]["spacing"] == [[99 * 512, 64 * 512, 0]] * 2


def test_quarantine_is_the_same_whoever_lends(runs):
    assert runs[1]["reuse"] == [[1025, 5, 1]] * 2
