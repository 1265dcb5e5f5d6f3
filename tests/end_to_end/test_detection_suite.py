"""The detection suite on the simulator. tools/detection.py runs the same cases on a GPU."""

import functools
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from detection_cases import programs
from detection_cases.cases import CASES, PAPER_CATEGORIES
from detection_cases.cpp import write_program
from detection_cases.in_process import run_cases
from detection_cases.programs import separable_batches
from detection_cases.script import BUILDS, KERNELS, marked_lines
from detection_cases.verdicts import judge, score_table
from harness.memory import SETTINGS
from harness.processes import Finished

from cucatch import Kind, Violation
from cucatch.runtime.report_json import to_json

FILES = sorted({case.file for case in CASES.values()})


@functools.cache
def verdicts(file, build, settings="default"):
    names = [name for name, case in CASES.items() if case.file == file]
    return run_cases(names, build, "sim", settings)


def test_the_suite_has_the_papers_shape():
    counts = Counter(case.category for case in CASES.values())
    assert {category: counts[category] for category in PAPER_CATEGORIES} == PAPER_CATEGORIES
    assert sum(PAPER_CATEGORIES.values()) == 56
    assert sum(case.known_miss for case in CASES.values()) == 10


def test_every_bug_in_a_kernel_has_a_marked_line():
    on_the_host = {n for n, case in CASES.items() if case.category.endswith(("id free", "le free"))}
    assert {name for file in FILES for name in marked_lines(file)} == CASES.keys() - on_the_host


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("file", FILES)
def test_bugs_are_caught_and_clean_versions_are_quiet(file, build):
    problems = {name: v.problem(CASES[name]) for name, v in verdicts(file, build).items()}
    assert {name: problem for name, problem in problems.items() if problem} == {}


@pytest.mark.parametrize("build", BUILDS)
def test_the_score_is_at_least_46_of_56(build):
    column = {name: verdict for file in FILES for name, verdict in verdicts(file, build).items()}
    caught = sum(v.caught for n, v in column.items() if CASES[n].category in PAPER_CATEGORIES)
    assert caught >= 46
    assert f"| **paper's taxonomy** | 56 | {caught} |" in score_table({build: column})


@pytest.mark.parametrize("settings", [name for name in SETTINGS if name != "default"])
@pytest.mark.parametrize("file", FILES)
def test_every_setting_gives_the_same_violations(file, settings):
    assert verdicts(file, "O3", settings) == verdicts(file, "O3")


def test_only_the_right_report_counts():
    case = CASES["global_tail_write"]
    right = Violation(Kind.OUT_OF_BOUNDS, "write", 0, file="a/global.cu", line=case.line)
    assert not judge(case, [right], [], True).problem(case)
    assert judge(case, [], [], True).problem(case) == "missed"
    assert judge(case, [right], [right], True).false_alarm
    assert judge(case, [right], [], False).false_alarm
    for change in ({"line": case.line + 1}, {"kind": Kind.WILD_POINTER}, {"file": "local.cu"}):
        verdict = judge(case, [replace(right, **change)], [], True)
        assert verdict.false_alarm and not verdict.caught


def test_cases_that_share_a_process_have_different_lines():
    batches = separable_batches(list(CASES.values()))
    assert sorted(case.name for batch in batches for case in batch) == sorted(CASES)
    assert all(len({(case.file, case.line) for case in batch}) == len(batch) for batch in batches)


def test_cases_compile_as_a_program(tmp_path):
    names = ("managed_neighbour_read", "by_value_read", "host_pointer_read", "free_interior")
    source = tmp_path / "suite.cu"
    source.write_text(write_program([CASES[name] for name in names]))
    command = ["nvcc", "-arch=sm_90", f"-I{KERNELS}", "-c", source, "-o", tmp_path / "suite.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_programs_are_scored_by_their_reports_and_checksums(tmp_path, monkeypatch):
    caught, missed, changed = cases = list(CASES.values())[:3]

    def execute(command, timeout):
        scripts = [word for word in map(str, command) if word.endswith((":bug", ":clean"))]
        checked = "--json" in command
        if checked:
            found = [Violation(c.kind, "read", 0, file=c.file, line=c.line) for c in cases[::2]]
            report = to_json(found if scripts[0].endswith(":bug") else [])
            Path(command[command.index("--json") + 1]).write_text(report)
        sums = (f"{name} {int(checked and name.startswith(changed.name))}" for name in scripts)
        return Finished(0, "\n".join(sums))

    monkeypatch.setattr(programs, "execute", execute)
    with ThreadPoolExecutor(1) as pool:
        scored = programs.Programs(tmp_path, "O3", 1).score(programs.CUCATCH_RUN, cases, pool)
    assert scored[caught.name].problem(caught) == ""
    assert scored[missed.name].problem(missed) == "missed"
    assert "output differs" in scored[changed.name].problem(changed)


def test_cases_after_a_fault_get_another_process(tmp_path, monkeypatch):
    first, faults, last = cases = list(CASES.values())[:3]

    def execute(command, timeout):
        scripts = [word for word in map(str, command) if word.endswith((":bug", ":clean"))]
        lost = f"{faults.name}:bug"
        done = scripts[: scripts.index(lost)] if lost in scripts else scripts
        if "--json" in command:
            bugs = [c for c in cases if f"{c.name}:bug" in done]
            found = [Violation(c.kind, "read", 0, file=c.file, line=c.line) for c in bugs]
            Path(command[command.index("--json") + 1]).write_text(to_json(found))
        lines = [programs.STARTED, *(f"{name} 0" for name in done)]
        return Finished(3 * (done != scripts), "\n".join(lines))

    monkeypatch.setattr(programs, "execute", execute)
    with ThreadPoolExecutor(1) as pool:
        scored = programs.Programs(tmp_path, "O3", 1).score(programs.CUCATCH_RUN, cases, pool)
    assert [scored[case.name].problem(case) for case in (first, last)] == ["", ""]
    assert "status 3" in scored[faults.name].error
