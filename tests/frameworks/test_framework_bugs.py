"""Unmodified programs on a GPU: a bug is reported at its line, and its clean version is quiet."""

import importlib.util
import re
from pathlib import Path

import pytest
from checked_programs import Program, shared_cache

pytestmark = pytest.mark.gpu

PROGRAMS = Path(__file__).parent / "programs"
OUT_OF_BOUNDS, DEAD = "out-of-bounds", "use-after-free"

# The cases of one row share a process, as starting it costs more than they do.
ROWS = [
    ("torch", {"extension": OUT_OF_BOUNDS}),
    ("cupy", dict.fromkeys(["nvcc_backend", "ptx_file"], OUT_OF_BOUNDS)),
    ("torch", dict.fromkeys(["wrong_mask", "index_wraps"], OUT_OF_BOUNDS)),
    ("cupy", dict.fromkeys(["tail_guard", "vector_load", "shared_size"], OUT_OF_BOUNDS)),
    ("torch", dict.fromkeys(["broadcast_view", "padding_slot"], OUT_OF_BOUNDS)),
    ("cupy", {"misaligned_slice": "misaligned", "dead_block": DEAD, "reused_block": DEAD}),
    ("torch", {"dead_tensors": DEAD, "cupy_kernel": OUT_OF_BOUNDS, "autotuned": OUT_OF_BOUNDS}),
    ("cupy", dict.fromkeys(["elementwise", "reduction", "name_expression"], OUT_OF_BOUNDS)),
    ("numba", dict.fromkeys(["zero_weight", "nan_index", "local_array"], OUT_OF_BOUNDS)),
    ("cupy", dict.fromkeys(["separate_compilation", "cooperative", "graph"], OUT_OF_BOUNDS)),
    ("numba", dict.fromkeys(["cupy_array", "grid_sync"], OUT_OF_BOUNDS)),
    ("numba", {"allocates": OUT_OF_BOUNDS}),
    ("numba", {"dead_array": DEAD}),
    ("cupy", dict.fromkeys(["async_pool", "managed_pool", "no_pool"], OUT_OF_BOUNDS)),
    ("cupy", dict.fromkeys(["other_thread", "own_pool", "custom_allocator"], OUT_OF_BOUNDS)),
]


@pytest.fixture
def start(tmp_path, tmp_path_factory):
    def start(framework, variant, *cases):
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"{framework} is not installed")
        arguments = [PROGRAMS / f"{framework}_bugs.py", variant, *cases]
        return Program(arguments, tmp_path / variant, shared_cache(tmp_path_factory))

    return start


@pytest.fixture
def run_bug(start):
    """Returns the outcome of the bug, once its clean version has proved quiet and right."""

    def run_bug(framework, *cases):
        running = [start(framework, variant, *cases) for variant in ("bug", "clean")]
        bug, clean = (program.finish() for program in running)
        print(bug)
        clean.assert_clean()
        assert f"finished {cases[-1]}" in bug.log
        return bug

    return run_bug


@pytest.mark.parametrize(("framework", "kinds"), ROWS, ids=["+".join(row[1]) for row in ROWS])
def test_bug_is_reported_at_its_line(run_bug, framework, kinds):
    bug = run_bug(framework, *kinds)
    found = set()
    for violation in bug.violations:
        cases = set(re.findall(r"BUG (\w+)", violation.source)) & set(kinds)
        assert cases, f"a report at an innocent line:\n{violation}"
        found |= {(case, violation.kind.value) for case in cases}
    assert found == set(kinds.items())
    assert bug.status == 1


@pytest.mark.parametrize(
    ("framework", "case", "argument"),
    [
        ("cupy", "tail_guard", "x"),
        ("numba", "zero_weight", "table"),
        ("torch", "wrong_mask", "source"),
    ],
)
def test_report_names_the_argument_and_the_python_lines(start, framework, case, argument):
    for _ in ("compiled", "from the framework's cache"):
        bug = start(framework, "bug", case).finish()
        assert bug.violations, str(bug)
        violation = bug.violations[0]
        assert (violation.allocation.name, violation.allocation.size) == (argument, 400), str(bug)
        assert f"BUG {case}" in violation.source, str(bug)
        for stack in (violation.host_stack, violation.allocation.allocated_at):
            assert case in [frame.function for frame in stack], str(bug)


def test_cupyx_jit(run_bug):
    [violation] = run_bug("cupy", "cupyx_jit").violations
    assert (violation.kind, violation.offset) == (OUT_OF_BOUNDS, 400)
    assert "jit_fill" in violation.kernel and "out[i]" in violation.source


def test_graph_replayed_after_its_workspace_moved(run_bug):
    [violation] = run_bug("torch", "graph_workspace").violations
    assert (violation.kind, violation.kernel, violation.allocation.size) == (DEAD, "twice", 400)
    assert "BUG graph_workspace" in violation.source
    assert "graph_workspace" in [frame.function for frame in violation.allocation.freed_at]


def test_host_pointer(run_bug):
    cupy = pytest.importorskip("cupy")
    violations = run_bug("cupy", "host_pointer").violations
    if cupy.cuda.Device().attributes["PageableMemoryAccess"]:
        assert violations == []  # this device can reach it
    else:
        assert [(v.kind, "BUG host_pointer" in v.source) for v in violations] == [
            ("wild-pointer", True)
        ]


def test_free_after_waiting_for_the_other_stream_is_quiet(start):
    """The bugs that go with it are in tests/lifetimes/."""
    start("cupy", "clean", "wrong_stream").finish().assert_clean()


RANK = """
import os, runpy, sys
sys.path.insert(0, {programs!r})
sys.argv[1:] = ["bug" if os.environ["RANK"] == "1" else "clean", "tail_guard"]
runpy.run_module("cupy_bugs", run_name="__main__")
"""


def test_torchrun_ends_in_one_summary(tmp_path, tmp_path_factory):
    pytest.importorskip("torch")
    (tmp_path / "rank.py").write_text(RANK.format(programs=str(PROGRAMS)))
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    arguments = [*launcher, "--nproc-per-node=2", "rank.py"]
    outcome = Program(arguments, tmp_path, shared_cache(tmp_path_factory)).finish()
    assert outcome.log.count("finished tail_guard") == 2, str(outcome)
    assert ["BUG tail_guard" in v.source for v in outcome.violations] == [True], str(outcome)
    assert outcome.status == 1 and outcome.summary["launches_checked"] >= 2, str(outcome)


SUITE = """
import sys
sys.path.insert(0, {programs!r})
from cupy_bugs import tail_guard

def test_before(): tail_guard(False)
def test_guilty(): tail_guard(True)
def test_between(): tail_guard(False)
def test_guilty_again(): tail_guard(True)
"""


def test_pytest_fails_the_guilty_tests(tmp_path, tmp_path_factory):
    (tmp_path / "test_kernels.py").write_text(SUITE.format(programs=str(PROGRAMS)))
    arguments = ["-m", "pytest", "-p", "cucatch.integrations.pytest_plugin", "--cucatch", "-rf"]
    outcome = Program(arguments, tmp_path, shared_cache(tmp_path_factory), checked=False).finish()
    failed = re.findall(r"^FAILED \S+::(\w+)", outcome.log, re.MULTILINE)
    assert failed == ["test_guilty", "test_guilty_again"], str(outcome)
    assert "2 passed" in outcome.log and outcome.status == 1, str(outcome)
