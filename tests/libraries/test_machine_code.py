"""C++ programs that are built without PTX."""

import re
from pathlib import Path

import pytest
from checked_programs import this_gpu
from library_runs import (
    OUT_OF_BOUNDS,
    PROGRAMS,
    Bug,
    assert_finished,
    assert_reported,
    marked,
    mode,
)

pytestmark = pytest.mark.gpu

ACCESSES = PROGRAMS / "accesses.cu"
ROWS = {
    "plain": {
        "read": Bug(OUT_OF_BOUNDS, "read", 400),
        "write": Bug(OUT_OF_BOUNDS, "write", 400),
        "atomic": Bug(OUT_OF_BOUNDS, "atomic", 400),
        "table": Bug(OUT_OF_BOUNDS, "write", 400),
    },
    "copies": {
        "async_copy": Bug(OUT_OF_BOUNDS, "read", 400),
        "bulk_in": Bug(OUT_OF_BOUNDS, "read", 400),
        "bulk_out": Bug(OUT_OF_BOUNDS, "write", 400),
    },
    "registers": {"full_block": Bug(OUT_OF_BOUNDS, "write", 4096)},
    "cooperative": {"cooperative": Bug(OUT_OF_BOUNDS, "write", 400)},
}


def need_hopper():
    if int(this_gpu()) < 90:
        pytest.skip("bulk copies need compute capability 9.0")


@pytest.mark.parametrize("row", ROWS)
def test_access_is_reported_at_its_launch(runs, row):
    if row == "copies":
        need_hopper()
    bugs = ROWS[row]
    bug, clean = runs.bug_and_clean(None, *bugs, program=runs.build(ACCESSES))
    assert_finished(clean, bugs)
    clean.assert_clean_in_machine_code(len(bugs))
    assert clean.summary["launches_checked"] == 0
    assert_finished(bug, bugs)
    assert_reported(bug, ACCESSES, bugs)
    assert {(violation.file, violation.line) for violation in bug.violations} == {(None, None)}
    if row == "plain":
        details = [(v.size, v.block, v.thread) for v in bug.violations]
        assert details == [(4, (1, 0, 0), (36, 0, 0))] * len(bugs)


def test_legal_accesses_are_quiet(runs):
    program, cases = runs.build(ACCESSES), ["partial_copy", "variable"]
    started = [runs.start("clean", case, program=program) for case in cases]
    for outcome in runs.finish(*started):
        outcome.assert_clean_in_machine_code()
        assert not outcome.summary["unchecked_accesses"]


def test_the_driver_answers_as_in_a_plain_run(runs):
    program = runs.build(ACCESSES)
    arguments = ["clean", "answers", "write", "full_block", "cooperative", "answers"]
    plain, *checked = runs.finish(
        runs.start(*arguments, program=program, checked=False),
        *(runs.start(*arguments, program=program, flags=mode(m)) for m in ("default", "all")),
    )
    answers = re.findall(r"^answer: .*", plain.log, re.MULTILINE)
    assert plain.status == 0 and len(answers) == 6
    for outcome in checked:
        assert re.findall(r"^answer: .*", outcome.log, re.MULTILINE) == answers
        outcome.assert_clean_in_machine_code()


@pytest.mark.parametrize("case", ["first_launches", "late_pointers"])
def test_kernel_that_waits_for_the_host(runs, case):
    program = runs.build(PROGRAMS / "spinners.cu")
    plain, *checked = runs.finish(
        runs.start(case, program=program, checked=False),
        *(runs.start(case, program=program, flags=mode(m)) for m in ("default", "all")),
    )
    assert plain.status == 0
    for outcome in checked:
        outcome.assert_clean_in_machine_code()


def test_line_tables_give_the_source_line(runs):
    """-lineinfo leaves a copy of the PTX, which is of no use if another part was built without."""
    source = PROGRAMS / "partly_with_lines.cu"
    parts = [
        runs.nvcc("kernel.cubin", source, "-rdc=true", "-cubin", "-DKERNEL", "-lineinfo"),
        runs.nvcc("helper.cubin", source, "-rdc=true", "-cubin", "-DHELPER"),
    ]
    cubin = runs.nvcc("linked.cubin", *parts, "-dlink", "-cubin")
    bug, clean = runs.bug_and_clean(None, cubin, program=runs.build(source))
    clean.assert_clean_in_machine_code()
    assert_reported(bug, source, {"": Bug(OUT_OF_BOUNDS, "write", 400)})
    [violation] = bug.violations
    assert (Path(violation.file or "").name, violation.line) == marked(source, "access")


def test_tensor_map_longer_than_its_storage(runs):
    need_hopper()
    source = PROGRAMS / "long_tensor_map.cu"
    bug, clean = runs.bug_and_clean(None, program=runs.build(source))
    clean.assert_clean_in_machine_code()
    assert_reported(bug, source, {"": Bug(OUT_OF_BOUNDS, "access", (256 + 132) * 4)})
