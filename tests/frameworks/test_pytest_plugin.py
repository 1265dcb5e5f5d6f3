"""`pytest --cucatch`, without a GPU."""

import os
import re
import subprocess
import sys

import pytest
from hooked_programs import ROOT

ALLOW = "--cucatch-options=--allow-unchecked"
# Stands in for the run: each checkpoint hands over what the tests have queued.
CONFTEST = """
from cucatch.run import client
client.pending = []
client.checkpoint = lambda: [client.pending.pop() for _ in list(client.pending)]
"""
SUITE = """
import pytest
from cucatch.run.client import pending

pending.append("bug at import")

@pytest.fixture
def bad_fixture():
    pending.append("bug in a fixture")

def test_innocent(): pass
def test_guilty(): pending.append("bug in the call")
def test_fixture(bad_fixture): pass
def test_fails_anyway(): pending.append("bug beside a failure"); assert False
@pytest.mark.xfail
def test_expected_to_fail(): pending.append("bug in an xfail"); assert False
def test_innocent_too(): pass
"""


def run_pytest(folder, suite, *flags, start=()):
    (folder / "test_suite.py").write_text(suite)
    command = [sys.executable, *start, "-m", "pytest", "-p", "cucatch.integrations.pytest_plugin"]
    variables = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        [*command, "-rA", *flags],
        cwd=folder,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_restarts_under_cucatch_run_and_fails_the_very_test(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST + "assert client.active()")
    done = run_pytest(tmp_path, SUITE, "--cucatch")
    verdicts = re.findall(r"^([A-Z]+) test_suite.py::test_(\w+)", done.stdout, re.MULTILINE)
    assert {name: verdict for verdict, name in verdicts} == {
        "innocent": "PASSED",
        "innocent_too": "PASSED",
        "guilty": "FAILED",
        "fixture": "ERROR",
        "fails_anyway": "FAILED",
        "expected_to_fail": "FAILED",
    }, done.stdout + done.stderr
    assert "bug beside a failure" in done.stdout and "bug at import" not in done.stdout
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("flags", "status"), [([], 2), (["--collect-only"], 0), (["--fixtures"], 0), (["--help"], 0)]
)
def test_tests_that_check_no_kernel_fail_the_run_if_they_were_to_run(tmp_path, flags, status):
    done = run_pytest(tmp_path, "def test_nothing(): pass", "--cucatch", *flags)
    assert done.returncode == status, done.stdout + done.stderr
    assert ("unless you pass --allow-unchecked" in done.stderr) == bool(status)


def test_without_the_flag_nothing_is_loaded(tmp_path):
    suite = "import sys\ndef test_light(): assert 'cucatch.run.client' not in sys.modules"
    done = run_pytest(tmp_path, suite)
    assert done.returncode == 0, done.stdout


def test_a_projects_modules_do_not_hide_pythons_from_cucatch(tmp_path):
    (tmp_path / "selectors.py").write_text("raise SystemExit('a script of the project')")
    done = run_pytest(tmp_path, "def test_nothing(): pass", "--cucatch", ALLOW, start=["-P"])
    assert done.returncode == 0, done.stdout + done.stderr


def test_options_that_come_too_late_are_not_ignored_in_silence(tmp_path):
    flags = ["--cucatch", ALLOW]
    outer = ["-m", "cucatch", "run", "--allow-unchecked", "--", sys.executable]
    for start, warnings in (([], 0), (outer, 1)):
        done = run_pytest(tmp_path, "def test_nothing(): pass", *flags, start=start)
        assert (done.returncode, done.stderr.count("--cucatch-options is ignored")) == (0, warnings)
