"""Every allocation kind, launch path and use of graphs, on the stand-in driver and on a GPU."""

import functools
import json
import sys

import pytest
from scenarios import SCENARIOS
from shim_harness import HERE

# Graphs come first, so that the tables are made during a capture.
GROUPS = (
    *("graphs", "steering", "memory", "unchanged", "pools", "launches"),
    *("remembering", "settling", "streams", "graph memory", "reset"),
)


def cases():
    for name, function in SCENARIOS.items():
        if function.needs != "gpu":
            yield pytest.param("sim", name, id=f"{name}-sim")
        if function.needs != "stand-in":
            yield pytest.param("gpu", name, id=f"{name}-gpu", marks=pytest.mark.gpu)


@pytest.fixture(scope="module")
def run_groups(runner_for):
    @functools.cache
    def run(backend, groups):
        runner = runner_for(backend)
        results = runner.folder / "results.json"
        done = runner.run(
            sys.executable, HERE / "scenarios.py", results, *groups, CUCATCH_TRACE="1"
        )
        return done, json.loads(results.read_text()) if results.exists() else {}

    return run


@pytest.mark.parametrize(("driver", "name"), list(cases()))
def test_bug_is_reported_and_its_clean_version_is_quiet(run_groups, driver, name):
    function = SCENARIOS[name]
    # On a GPU each group has its own process, so that a fault costs only that group.
    done, results = run_groups(driver, GROUPS if driver == "sim" else (function.group,))
    assert name in results, str(done)
    clean, buggy = results[name]
    trace = "".join(part[-2500:] for part in done.stderr.split("--- ") if part.startswith(name))
    assert (clean["error"], clean["reports"], buggy["error"]) == ("", [], ""), trace
    assert len(buggy["reports"]) == 1, trace
    for expected in " ".join(function.__doc__.split()).split("|"):
        assert expected in buggy["reports"][0], trace


def test_no_launch_of_the_scenarios_goes_unchecked(run_groups):
    done, _ = run_groups("sim", GROUPS)
    assert done.status == 1 and done.summary["launches_checked"] > 100, str(done)
    assert (done.summary["unchecked_launches"], done.summary["warnings"]) == ([], [])
    assert "a pointer into memory whose bounds are not known" in done.summary["unchecked_accesses"]


@pytest.mark.parametrize(
    ("follows", "size", "kinds"),
    [(True, 400, []), (True, 396, ["use-after-free"]), (False, 400, ["use-after-free"])],
)
def test_a_graph_goes_on_with_memory_in_the_same_place(stand_in, follows, size, kinds):
    code = f"""
from cucatch.run import client
from graph_scenarios import captured_fill
if {follows}: client.graphs_follow_addresses()
first = cu.get("MemAllocAsync", 400, 0)
graph = cu.instantiate(captured_fill(cu, first))
cu.MemFreeAsync(first, 0)
assert cu.get("MemAllocAsync", {size}, 0) == first
cu.GraphLaunch(graph, 0)
print(cu.read(first, 1))
"""
    done = stand_in.python(code)
    assert (done.stdout, done.kinds) == ("[1]\n", kinds), str(done)
