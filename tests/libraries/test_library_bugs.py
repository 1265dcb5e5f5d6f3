"""Bugs in calls of ATen, cuBLAS and cuSOLVER, with the pools on, and legal things like them."""

import re

import pytest
from library_runs import (
    DEAD,
    OUT_OF_BOUNDS,
    PROGRAMS,
    Bug,
    assert_finished,
    assert_reported,
    mode,
    needs,
    passes,
)

pytestmark = pytest.mark.gpu

BUGS = PROGRAMS / "aten_bugs.py"
SHORT_MATRIX = 512 * 512 - 64

# The cases of one row share a process, as starting it costs more than they do.
ROWS = {
    "aten": (
        "default",
        {
            "read_past": Bug(OUT_OF_BOUNDS, "read", 4000),
            "write_past": Bug(OUT_OF_BOUNDS, "write", 4000),
            "vector_past": Bug(OUT_OF_BOUNDS, "write", 4 * 4095),
            "freed": Bug(DEAD, "read+write", 4000),
            "freed_later": Bug(DEAD, "read+write", 4400),
            "backward_gather": Bug(OUT_OF_BOUNDS, "read", 4000),
        },
    ),
    "cublas": (
        "default",
        {
            "single_product": Bug(OUT_OF_BOUNDS, "write", 4 * SHORT_MATRIX, False),
            # Whether the output goes through a tensor map is cuBLAS's choice.
            "half_product": Bug(OUT_OF_BOUNDS, "access|write", 2 * SHORT_MATRIX, False),
        },
    ),
    "device-behind": ("all", {"reused_at_once": Bug(OUT_OF_BOUNDS, "write", 4000)}),
}


@needs("torch")
@pytest.mark.parametrize(("machine_code", "bugs"), ROWS.values(), ids=ROWS)
def test_bug_is_reported_at_its_launch(runs, machine_code, bugs):
    bug, clean = runs.bug_and_clean(BUGS, *bugs, flags=mode(machine_code))
    assert_finished(bug, bugs)
    assert_reported(bug, BUGS, bugs)
    assert_finished(clean, bugs)
    clean.assert_clean_in_machine_code(len(bugs))


@needs("cupy")
def test_workspace_too_small(runs):
    source = PROGRAMS / "small_workspace.py"
    bug, clean = runs.bug_and_clean(source)
    assert all(passes(violation.host_stack, source, "culprit") for violation in bug.violations)
    # It writes far enough to come nearer to other blocks too.
    writes = [v for v in bug.violations if (v.kind, v.action) == (OUT_OF_BOUNDS, "write")]
    assert any(passes(write.allocation.allocated_at, source, "buffer") for write in writes)
    assert bug.status != 0
    clean.assert_clean_in_machine_code()


EAGER = ["small_atomics", "optimizers", "side_streams", "sleep", "growth"]
LEGAL = {
    "all": ("all", "", [*EAGER, "graph"]),
    "default": ("default", "", ["graph", *EAGER]),
    "expandable": ("all", "expandable_segments:True", [*EAGER, "graph"]),
    "async": ("all", "backend:cudaMallocAsync", EAGER),
}


@needs("torch")
@pytest.mark.parametrize(("machine_code", "allocator", "cases"), LEGAL.values(), ids=LEGAL)
def test_legal_calls_are_quiet(runs, machine_code, allocator, cases):
    variables = {"PYTORCH_CUDA_ALLOC_CONF": allocator} if allocator else {}
    script = PROGRAMS / "aten_legal.py"
    [outcome] = runs.finish(runs.start(script, *cases, flags=mode(machine_code), **variables))
    assert_finished(outcome, cases)
    outcome.assert_clean_in_machine_code(100 if machine_code == "all" else 30)
    if machine_code == "all":
        assert outcome.summary["launches_not_sampled"] == 0
    if "graph" in cases:
        assert outcome.summary["launches_unchecked"] > 0


SUITE = """
import sys
sys.path.insert(0, {programs!r})
from aten_bugs import write_past

def test_before(): write_past(False)
def test_guilty(): write_past(True)
def test_between(): write_past(False)
def test_guilty_again(): write_past(True)
"""


@needs("torch")
def test_pytest_counts_first_launches_afresh_for_each_test(runs):
    suite = runs.folder / "test_fills.py"
    suite.write_text(SUITE.format(programs=str(PROGRAMS)))
    arguments = ["-m", "pytest", "-p", "cucatch.integrations.pytest_plugin", "--cucatch", "-rf"]
    program = runs.start(*arguments, suite, checked=False, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    [outcome] = runs.finish(program)
    failed = re.findall(r"^FAILED \S*::(\w+)", outcome.log, re.MULTILINE)
    assert failed == ["test_guilty", "test_guilty_again"]
    assert "2 passed" in outcome.log and outcome.status == 1
