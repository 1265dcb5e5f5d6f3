"""With every launch checked, the libraries raise no false alarm and give a plain run's results."""

import pickle

import library_tours
import numpy as np
import pytest
from checked_programs import ROOT
from library_runs import mode, needs
from library_tours import TOURS

VARIABLES = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # for PyTorch's deterministic mode
    "XLA_FLAGS": "--xla_gpu_autotune_level=0",  # tuning by timing would pick other kernels
    "XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def test_the_tours_are_long_and_parse():
    calls = {"torch": set(), "cupy": set(), "jax": set()}
    for tour in TOURS.values():
        calls[tour.framework] |= {compile(call, "<tour>", "eval") for call in tour.calls}
    assert len(calls["cupy"]) >= 40 and len(calls["torch"]) >= 80


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs(tour.framework)) for name, tour in TOURS.items()]
)
def test_tour(runs, name):
    tour, files = TOURS[name], [runs.folder / side for side in ("plain", "checked")]
    arguments = [library_tours.__file__, name, ROOT / "tools"]
    plain, checked = runs.finish(
        runs.start(*arguments, files[0], checked=False, **VARIABLES),
        runs.start(*arguments, files[1], flags=mode("all"), **VARIABLES),
    )
    assert plain.status == 0 and files[1].exists()
    expected, actual = (pickle.loads(file.read_bytes()) for file in files)
    problems = [
        f"{call}: {problem}"
        for call in tour.calls
        for problem in differences(expected[call], actual[call], call in tour.exact_calls)
    ]
    print(*problems, sep="\n")
    checked.assert_clean_in_machine_code(tour.launches)
    assert checked.summary["launches_not_sampled"] == 0
    assert not problems


def differences(plain, checked, exact):
    if isinstance(plain, str) or isinstance(checked, str):
        yield f"raised: plain {plain!r:.300}, checked {checked!r:.300}"
        return
    for expected, actual in zip(plain, checked, strict=True):
        if expected.shape != actual.shape:
            yield f"shape {actual.shape}, not {expected.shape}"
        elif expected.tobytes() != actual.tobytes() and (exact or not close(expected, actual)):
            where = expected != actual
            yield f"{where.sum()} differ: {actual[where][:3]!r}, not {expected[where][:3]!r}"


def close(expected, actual):
    """To within a last place of bfloat16."""
    return np.allclose(actual, expected, rtol=2**-7, atol=1e-3 * np.abs(expected).max())
