"""Starts the program with the shim and the hooks, and stays with it to its end."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import resource
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cucatch import textio
from cucatch.errors import CucatchError
from cucatch.run import client, protocol
from cucatch.run.compiling.service import Compiler
from cucatch.run.shim.build import LIBRARY_NAME, shim_library
from cucatch.run.supervisor.config import Config
from cucatch.run.supervisor.findings import Findings
from cucatch.run.supervisor.output import Output
from cucatch.run.supervisor.server import Server
from cucatch.run.supervisor.sightings import why_no_launch
from cucatch.run.supervisor.signals import Child, Relay
from cucatch.run.supervisor.summary import is_inconclusive, summary_document, summary_lines
from cucatch.toolchain import cache, patching

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 2  # between asking a halted program to end and killing it
_LONGEST_TEMPORARY_PATH = 70  # a socket's whole path must fit in 107 bytes
_NO_VERDICT = 2  # as for any command that could not do its job

Saver = Callable[[Findings, dict[str, Any]], None]
Adapter = Callable[[Mapping[str, str]], dict[str, str]]


def supervise(
    command: Sequence[str], config: Config, output: Output, save: Saver, adapt: Adapter
) -> int:
    """Gives the exit status. `save` gets the results while signals cannot yet end the run.

    `adapt` adds to the program's environment what the frameworks' adapters need.
    """
    findings = Findings(config, output)
    with contextlib.closing(Relay(command)) as relay, _run_directory() as name:
        directory = Path(name)
        environment = adapt(_environment(directory, config))
        compiler = Compiler(
            directory,
            config.settings,
            environment,
            say=output.say,
            warn=output.warn,
            interruptions=lambda: relay.interruptions,
        )
        with (
            contextlib.closing(compiler),
            contextlib.closing(Server(directory, config, findings, compiler)) as server,
        ):
            child = _start(relay, command[0], environment)
            _allow_many_files()  # only now, so that the program keeps the limit that it was given
            server.wake_on(relay.woken)
            while child.poll() is None and not server.must_halt:
                server.serve(_POLL_SECONDS)
            halted = child.returncode is None
            if halted:
                output.say("ending the program (--halt-on-error)")
                _halt(child, [process.pid for process in server.processes])
        findings.print_leaks()
        if child.returncode < 0 and not halted:
            output.say(f"the program was ended by a signal: {signal.strsignal(-child.returncode)}")
        tally = server.tally
        own_status = child.returncode if child.returncode >= 0 else 128 - child.returncode
        joined = tally.processes > 0
        no_launch = [] if tally.launches else why_no_launch(directory, command[0], joined=joined)
        summary = summary_document(tally, findings, no_launch)
        summary["program_status"] = own_status  # the program's own exit status
        summary["halted"] = halted  # whether --halt-on-error ended the program
        for line in summary_lines(findings.violations, summary):
            output.say(line)
        status = (0 if halted else own_status) or _verdict(findings, summary, config)
        save(findings, summary)
    relay.die_as(child)
    return status


def _verdict(findings: Findings, summary: Mapping[str, Any], config: Config) -> int:
    """`--error-exitcode 0` excuses what was found, but not what could not be looked at."""
    if config.error_exitcode and (findings.violations or findings.leaks or summary["faults"]):
        return config.error_exitcode
    if not is_inconclusive(summary, config):
        return 0
    if not (summary["faults"] or summary["lost_reports"]):
        findings.output.say("a run that checks no kernel fails, unless you pass --allow-unchecked")
    return _NO_VERDICT


def _run_directory() -> tempfile.TemporaryDirectory[str]:
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TEMPORARY_PATH or not _can_preload(parent):
        parent = "/tmp"
    return tempfile.TemporaryDirectory(prefix="cucatch-", dir=parent, ignore_cleanup_errors=True)


def _can_preload(path: str) -> bool:
    return not re.search(r"[ :$]", path)


def _environment(directory: Path, config: Config) -> dict[str, str]:
    shim = shim_library(cache.cache_root())
    if not _can_preload(str(shim)):
        (directory / LIBRARY_NAME).symlink_to(shim)
        shim = directory / LIBRARY_NAME
    try:
        ctypes.CDLL(str(shim))  # the loader would only complain, and run the program without it
    except OSError as error:
        raise CucatchError(f"cannot load cucatch's shim ({error}): {cache.NOEXEC_ADVICE}") from None
    preloaded = re.split(r"[ :]", os.environ.get("LD_PRELOAD", ""))
    others = [path for path in preloaded if path and os.path.basename(path) != LIBRARY_NAME]
    # AddressSanitizer otherwise refuses to start with any library ahead of its own.
    asan = ["verify_asan_link_order=0", *filter(None, [os.environ.get("ASAN_OPTIONS")])]
    environment = {
        **os.environ,
        "LD_PRELOAD": ":".join([*others, str(shim)]),
        "ASAN_OPTIONS": ":".join(asan),
        client.RUN_VARIABLE: str(directory),
    }
    environment.pop(protocol.PATCHER_VARIABLE, None)  # an outer run's
    if config.machine_code != "none":
        environment[protocol.PATCHER_VARIABLE] = str(patching.find_library() or "")
    return environment


def _start(relay: Relay, program: str, environment: Mapping[str, str]) -> Child:
    try:
        return relay.start(environment)
    except OSError as error:
        raise CucatchError(f"cannot run {program}: {textio.describe_error(error)}") from None


def _allow_many_files() -> None:
    """Each checked process takes two of our descriptors."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _halt(child: Child, checked: Sequence[int]) -> None:
    child.terminate()  # first, so that a shell script does not go on to its next command
    for pid in checked:
        if pid > 0:  # 0 where it is in another namespace
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_SECONDS)
    child.kill()
    child.wait()
