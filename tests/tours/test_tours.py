"""Real libraries' kernels, checked on a GPU: no false alarm, and the results of a plain run."""

import importlib.util
import json
import pickle
import re
from pathlib import Path

import cupy_tour
import numpy as np
import pytest
from checked_programs import ROOT, Program, shared_cache

SHARDS = 8


@pytest.fixture
def side_by_side(tmp_path, tmp_path_factory):
    def run(framework, arguments, **variables):
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"{framework} is not installed")
        cache = shared_cache(tmp_path_factory)
        running = [
            Program(arguments, tmp_path / "plain", cache, checked=False, **variables),
            Program(arguments, tmp_path / "checked", cache, **variables),
        ]
        plain, checked = (program.finish() for program in running)
        assert plain.status == 0, str(plain)
        return plain, checked

    return run


def test_the_tour_is_long_and_parses():
    assert len({compile(call, "<tour>", "eval") for call in cupy_tour.EXPRESSIONS}) >= 100


@pytest.mark.gpu
def test_transformer_trains_as_in_a_plain_run(side_by_side):
    script = [ROOT / "tools/training_step.py"]
    runs = side_by_side("torch", script, TORCHINDUCTOR_COMPILE_THREADS="4")
    runs[1].assert_clean()
    plain, checked = (json.loads(re.search(r"RESULT (.*)", r.log)[1])["losses"] for r in runs)
    assert len(plain) == 20 and plain[-1] < plain[0]
    assert checked[0] == plain[0]
    # The embedding's gradient is summed by atomics, so two plain runs drift apart too.
    np.testing.assert_allclose(checked, plain, rtol=1e-4)
    assert runs[1].summary["launches_checked"] > 20 * 20, str(runs[1])


@pytest.mark.gpu
def test_inductor_graphs_raise_no_false_alarm(tmp_path, tmp_path_factory):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    arguments = [ROOT / "tests/frameworks/programs/torch_bugs.py", "clean", "compiled_graphs"]
    Program(arguments, tmp_path, shared_cache(tmp_path_factory)).finish().assert_clean()


@pytest.mark.gpu
@pytest.mark.parametrize("shard", range(SHARDS))
def test_cupy_tour(side_by_side, tmp_path, shard):
    _, outcome = side_by_side("cupy", [Path(cupy_tour.__file__), shard, SHARDS, "results"])
    assert (tmp_path / "checked/results").exists(), str(outcome)
    plain, checked = (
        pickle.loads((tmp_path / run / "results").read_bytes()) for run in ("plain", "checked")
    )
    problems = [f"{call}: {p}" for call in plain if (p := compare(plain[call], checked[call]))]
    print(*problems, sep="\n")
    outcome.assert_clean()
    assert not problems


def compare(plain, checked):
    if isinstance(plain, str) or isinstance(checked, str):
        return f"raised: plain {plain!r:.200}, checked {checked!r:.200}"
    for expected, actual in zip(plain, checked, strict=True):
        if expected.shape != actual.shape:
            return f"shape {actual.shape}, not {expected.shape}"
        if expected.tobytes() != actual.tobytes():
            where = expected != actual
            return f"{where.sum()} differ: {actual[where][:3]!r}, not {expected[where][:3]!r}"
    return None
