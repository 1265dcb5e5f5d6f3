"""`pytest --cucatch`: runs the tests under `cucatch run`, and fails each one that has a bug.

pytest loads this in every session once cucatch is installed, so it does nothing without the flag.
"""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

RESTARTED_VARIABLE = "CUCATCH_PYTEST_RESTARTED"
_RUNS_NO_TEST = (
    *("collectonly", "setuponly", "setupplan"),
    *("showfixtures", "show_fixtures_per_test", "markers", "cacheshow"),
)

# Not `-m cucatch`, under which a project's own `types.py` or `random.py` would hide Python's.
_START_CUCATCH = (
    f"import sys; sys.path.append({str(Path(__file__).resolve().parents[2])!a}); "
    "from cucatch.cli.main import main; sys.exit(main())"
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cucatch")
    group.addoption(
        "--cucatch", action="store_true", help="fail the tests whose CUDA kernels have memory bugs"
    )
    group.addoption(
        "--cucatch-options", default="", metavar="FLAGS", help="flags for `cucatch run`"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Restarts before a conftest.py can spend time on importing a framework."""
    options = early_config.known_args_namespace
    if getattr(options, "cucatch", False) and not (options.help or options.version):
        _ensure_checked(early_config, options)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("cucatch") and not config.getoption("help"):
        _ensure_checked(config, config.option)
        config.pluginmanager.register(_Checker(), "cucatch-checker")


def _ensure_checked(config: pytest.Config, options: argparse.Namespace) -> None:
    from cucatch.run import client

    flags = options.cucatch_options
    if client.active():
        if flags and RESTARTED_VARIABLE not in os.environ:
            client.warn("--cucatch-options is ignored: give its flags to the outer `cucatch run`")
        return
    if RESTARTED_VARIABLE in os.environ:
        raise pytest.UsageError("--cucatch: pytest was restarted, but without cucatch's shim")
    if list(config.invocation_params.args) != sys.argv[1:]:
        raise pytest.UsageError("--cucatch: start a program that calls pytest with `cucatch run`")
    try:
        run = [sys.executable, "-P", "-c", _START_CUCATCH, "run", *shlex.split(flags)]
    except ValueError as error:
        raise pytest.UsageError(f"--cucatch-options: {error}") from None
    if any(getattr(options, name, None) for name in _RUNS_NO_TEST):
        run.append("--allow-unchecked")
    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()  # gives the real stdout and stderr back
    sys.stdout.flush()
    sys.stderr.flush()
    os.chdir(config.invocation_params.dir)
    command = [*run, "--", sys.executable, *sys.orig_argv[1:]]
    os.execve(sys.executable, command, {**os.environ, RESTARTED_VARIABLE: "1"})


class _Checker:
    """Waits for the device after each phase of a test, so a bug lands on the test that made it."""

    def __init__(self) -> None:
        from cucatch.run.client import checkpoint

        self._checkpoint = checkpoint

    def pytest_collection_finish(self) -> None:
        self._checkpoint()  # bugs at import are no test's; the run still reports them, and fails

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        found = "\n\n".join(text.strip("\n") for text in self._checkpoint())
        if not found:
            return
        if report.failed:
            report.sections.append(("cucatch", found))
            return
        report.outcome, report.longrepr = "failed", found
        vars(report).pop("wasxfail", None)  # an expected failure does not excuse a memory bug
