"""Lifetime bugs across streams and graphs, on a GPU, and the legal programs that are like them.

Many cases share a process, as starting it costs more than they do. See marked_cases.py.
"""

import importlib.util
import itertools
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from checked_programs import Program, shared_cache, this_gpu
from marked_cases import Source

pytestmark = pytest.mark.gpu

PROGRAMS = Path(__file__).parent / "programs"


def need(module):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")


@pytest.fixture
def start(tmp_path, tmp_path_factory):
    numbers, cache = itertools.count(), shared_cache(tmp_path_factory)

    def start(*arguments, **options):
        return Program(arguments, tmp_path / f"run{next(numbers)}", cache, **options)

    return start


def run_cases(start, names):
    """Yields each process's cases and outcome. If a case ends one, another takes the rest."""
    while names:
        outcome = start(*names).finish()
        started = re.findall(r"^started (\w+)", outcome.log, re.MULTILINE) or names
        yield started, outcome
        names = names[len(started) :]


def problems_of(source, side, names, outcome):
    finished = re.findall(r"^finished (\w+)", outcome.log, re.MULTILINE)
    for name in names:
        if name not in finished:
            said = re.search(rf"^started {name}\n(.*?)(^started |\Z)", outcome.log, re.M | re.S)
            yield f"{name} did not finish:\n{(said[1] if said else outcome.log)[-3000:]}"
    bugs = {name: [] for name in names if side == "bug"}
    for violation in outcome.violations:
        case = source.owner(violation)
        if case and case.name in bugs:
            bugs[case.name].append(violation)
        else:
            yield f"a false alarm in {case.name if case else 'no case'}:\n{violation}"
    for name, violations in bugs.items():
        for problem in source.problems(source.cases[name], violations, outcome.log):
            yield f"{name}: {problem}"
    if (outcome.status != 0) != (side == "bug") or outcome.summary.get("faults"):
        yield f"the status is {outcome.status}, and the faults {outcome.summary.get('faults')}"
    if "cannot check" in outcome.log:
        yield "a kernel could not be checked"
    # PyTorch's and CuPy's own kernels have no PTX, and leave gaps.
    if source.path.suffix == ".cu" and side != "plain":
        for gap in ("launches_unchecked", "unchecked_accesses", "unchecked_sites"):
            if outcome.summary.get(gap):
                yield f"{gap} is {outcome.summary[gap]}"


def assert_cases(source, start, sides, names):
    """Judges every case on every side before it fails. `start` takes a side and cases."""

    def failures(side):
        chosen = [name for name in names if side != "bug" or source.cases[name].kind != "quiet"]
        said = ""
        for ran, outcome in run_cases(lambda *cases: start(side, *cases), chosen):
            if problems := [
                f"* {problem}\n" for problem in problems_of(source, side, ran, outcome)
            ]:
                said += f"===== {side}\n{''.join(problems)}----- {outcome}\n"
        return said

    assert names
    with ThreadPoolExecutor(len(sides)) as pool:
        if said := "".join(pool.map(failures, sides)):
            pytest.fail(said, pytrace=False)


def build(source, program, gpu):
    flags = " ".join(re.findall(r"^// build: (.*)", source.text, re.MULTILINE)).split()
    target = f"-gencode=arch=compute_{gpu},code=sm_{gpu}"
    command = ["nvcc", target, "-g", "-lineinfo", *flags, source.path, "-o", program]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr


def native(file):
    def test(start, tmp_path):
        source, program = Source(PROGRAMS / file), tmp_path / "program"
        build(source, program, this_gpu())

        def start_side(side, *cases):
            variant = "bug" if side == "bug" else "clean"
            return start(variant, *cases, program=program, checked=side != "plain")

        assert_cases(source, start_side, ["bug", "clean", "plain"], list(source.cases))

    return test


def python(file, framework, *names, **variables):
    def test(start, _):
        need(framework)
        source = Source(PROGRAMS / file)

        def start_side(side, *cases):
            return start(source.path, side, *cases, **variables)

        assert_cases(source, start_side, ["bug", "clean"], list(names or source.cases))

    return test


def workload(name, framework, counted):
    def test(start, _):
        need(framework)
        running = [start(PROGRAMS / "workloads.py", name, checked=on) for on in (True, False)]
        checked, plain = outcomes = [program.finish() for program in running]
        print("===== checked", checked, *checked.violations, "===== plain", plain, sep="\n")
        results = [re.findall(r"^result .*", outcome.log, re.MULTILINE) for outcome in outcomes]
        assert plain.status == 0 and results[1]
        assert (checked.status, len(checked.violations)) == (0, 0)
        assert results[0] == results[1]
        assert checked.summary[counted] > 10 and "cannot check" not in checked.log

    return test


def torch_races_with(allocator):
    cases = ["triton_kernel", "elementwise", "copy_to_pinned", "empty_on_side_stream", "prefetcher"]
    return python("torch_races.py", "torch", *cases, PYTORCH_CUDA_ALLOC_CONF=allocator)


# Each worker starts with two neighbours, so a slow one is followed by a quick one.
TESTS = {
    "generation": workload("generation", "transformers", "launches_checked"),
    "per_thread_build": native("per_thread_build.cu"),
    "compiled_training": workload("compiled_training", "torch", "launches_checked"),
    "graph_copies": native("graph_copies.cu"),
    "torch_compiled_pools": python("torch_compiled_pools.py", "torch"),
    "other_process": native("other_process.cu"),
    "torch_private_pools": python("torch_private_pools.py", "torch"),
    "many_blocks": native("many_blocks.cu"),
    "torch_races": python("torch_races.py", "torch"),
    "loaded_pointers": native("loaded_pointers.cu"),
    "torch_races_async": torch_races_with("backend:cudaMallocAsync"),
    "stream_races": native("stream_races.cu"),
    "torch_races_expandable": torch_races_with("expandable_segments:True"),
    "cupy_races": python("cupy_races.py", "cupy"),
    "prefetched_training": workload(
        "prefetched_training", "torch", "launches_checked_in_machine_code"
    ),
    "graph_memory": native("graph_memory.cu"),
}


@pytest.mark.parametrize("name", TESTS)
def test_program(name, start, tmp_path):
    TESTS[name](start, tmp_path)
