"""NVIDIA's library serves one tool at a time, so cucatch gives way to the others, and says so."""

import re
import shutil

import pytest
from library_runs import PROGRAMS, assert_finished, needs

pytestmark = pytest.mark.gpu

TOOLS = {
    "compute-sanitizer": ["--tool", "memcheck"],
    # By default it locks the clocks, which would slow all else that runs.
    "ncu": ["--clock-control", "none", "--metrics", "launch__grid_size"],
}


def the_warning(outcome):
    about = re.compile("PTX|machine.code|profiler")
    [warning] = filter(about.search, outcome.summary["warnings"])
    assert outcome.log.count(warning) == 1
    return warning


@needs("torch")
@pytest.mark.parametrize("when", ["first", "later"])
def test_the_profiler_sees_kernels(runs, when):
    program = runs.start(PROGRAMS / "profiled.py", when, flags=["--allow-unchecked"])
    [outcome] = runs.finish(program)
    assert (outcome.status, outcome.violations) == (0, [])
    assert re.findall(r"^saw (\d+) kernels", outcome.log, re.MULTILINE) == ["5", "5"]
    warning = the_warning(outcome)
    if when == "later":
        assert "profiler" in warning
        assert outcome.summary["launches_checked_in_machine_code"] > 0


@pytest.mark.parametrize("tool", TOOLS)
def test_program_works_under_another_tool(runs, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    cases = ["read", "write", "atomic"]
    arguments = [*TOOLS[tool], runs.build(PROGRAMS / "accesses.cu"), "clean", *cases]
    [outcome] = runs.finish(runs.start(*arguments, program=tool, flags=["--allow-unchecked"]))
    assert_finished(outcome, cases)
    assert outcome.violations == [] and outcome.summary["launches_checked_in_machine_code"] == 0
    assert the_warning(outcome)
    # ncu fails by itself where only an administrator may read the counters.
    assert outcome.status == 0 or "ERR_NVGPUCTRPERM" in outcome.log
