"""Whatever is remembered gives the reports and the output that it gives when fully checked.

`tools/differential.py --remembered` runs as many of these as it is asked to.
"""

import functools

import pytest
from checked_programs import TIME_LIMIT_SECONDS, shared_cache
from generators.remembering import compared, compiled, play
from harness.under_run import under_run

SEEDS = range(4)
PLANTED_SEED = 1
# Each wrong rule, and a change that it must overlook.
PLANTED = {
    "loads_are_fixed": "data is",
    "branches_decide_nothing": "data is rare",
    "no_sizes": "shrinks",
    "no_low_bytes": "loses alignment",
    "no_scalars": "grows",
}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("CUCATCH_CACHE_DIR", str(shared_cache(tmp_path_factory)))


@functools.cache
def fully_checked(backend):
    ptx, generated = compiled(SEEDS)
    [expected], summary = under_run(
        play, [(ptx, generated)], backend, TIME_LIMIT_SECONDS, "optimised"
    )
    assert summary["launches_remembered"] == summary["launches_partly_remembered"] == 0
    return ptx, generated, expected


def test_remembering_changes_no_report_and_no_output(backend):
    ptx, generated, expected = fully_checked(backend)
    [found], summary = under_run(play, [(ptx, generated)], backend, TIME_LIMIT_SECONDS, "default")
    findings = compared(generated, expected, found, summary)
    assert findings.problems == []
    # Otherwise agreement would be easy: by remembering nothing, or by never being near a bug.
    assert findings.proved == 0 and findings.reported >= findings.launches / 6
    assert findings.remembered + findings.partly_remembered >= findings.launches / 4
    assert min(findings.remembered, findings.partly_remembered) >= findings.launches / 20


def test_each_unsound_rule_is_found_out():
    ptx, generated, expected = fully_checked("sim")
    sequence = generated[PLANTED_SEED]
    renamed = [sequence._replace(name=f"{sequence.name}__{rule}") for rule in PLANTED]
    jobs = [(ptx.replace(sequence.name, each.name), {PLANTED_SEED: each}) for each in renamed]
    results, summary = under_run(play, jobs, "sim", TIME_LIMIT_SECONDS, "default", "unsound_rules")
    for (rule, change), found in zip(PLANTED.items(), results, strict=True):
        problems = compared({PLANTED_SEED: sequence}, expected, found, summary).problems
        assert any(change in problem for _, problem in problems), (rule, problems)
