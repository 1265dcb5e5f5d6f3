"""The detection suite and the generated kernels, under a real `cucatch run` with its shim."""

from functools import partial

import pytest
from checked_programs import TIME_LIMIT_SECONDS, shared_cache
from detection_cases.cases import CASES
from detection_cases.in_process import run_through_shim
from detection_cases.script import BUILDS
from generators.checking import check_affine, check_programs, through_shim
from harness.under_run import SHIM_SETTINGS

SHIM = partial(through_shim, timeout=TIME_LIMIT_SECONDS)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("CUCATCH_CACHE_DIR", str(shared_cache(tmp_path_factory)))


@pytest.mark.parametrize("build", BUILDS)
def test_bugs_are_caught_and_clean_versions_are_quiet(backend, build):
    verdicts = run_through_shim([*CASES], build, backend, "default", TIME_LIMIT_SECONDS)
    assert verdicts.keys() == CASES.keys()
    problems = {name: verdict.problem(CASES[name]) for name, verdict in verdicts.items()}
    assert {name: problem for name, problem in problems.items() if problem} == {}


@pytest.mark.parametrize(
    ("seeds", "settings", "options"),
    [(range(20, 30), [*SHIM_SETTINGS], ()), (range(30, 33), ["default"], ("-G",))],
    ids=["O3", "G"],
)
def test_planted_bugs_are_found_and_clean_kernels_are_exact(backend, seeds, settings, options):
    findings = check_programs(seeds, backend, settings, options, SHIM)
    assert findings.problems == []
    assert findings.reported == len(seeds)
    assert findings.misplaced <= len(seeds) // 3


def test_the_shims_bounds_and_proofs_let_nothing_through(backend):
    findings = check_affine(range(20, 50), backend, 8, SHIM)
    assert findings.problems == []
    # Otherwise agreement would be easy: by proving nothing, or by never being near a bug.
    assert findings.proved >= (findings.launches - findings.reported) / 5
    assert findings.reported >= findings.launches / 10
