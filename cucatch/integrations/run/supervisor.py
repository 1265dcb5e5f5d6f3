"""Starts the program with the shim and the hooks, and stays with it to its end."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cucatch import textio
from cucatch.errors import CucatchError
from cucatch.integrations import cache, client, frameworks
from cucatch.integrations.run.config import Config
from cucatch.integrations.run.findings import Findings
from cucatch.integrations.run.output import Output
from cucatch.integrations.run.server import Server
from cucatch.integrations.run.summary import summary_document, summary_lines
from cucatch.integrations.shim.build import LIBRARY_NAME, shim_library
from cucatch.runtime.violation import Violation

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 2  # between asking a halted program to end and killing it
_LONGEST_TEMPORARY_PATH = 70  # a socket's whole path must fit in 107 bytes
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_FORWARDED = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)

Child = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Result:
    status: int
    violations: list[Violation]
    summary: dict[str, Any]


def supervise(command: Sequence[str], config: Config, output: Output) -> Result:
    findings = Findings(config, output)
    with _run_directory() as name:
        environment = _environment(Path(name), config)
        with contextlib.closing(Server(Path(name), config, findings)) as server:
            child = _start(command, environment)
            _allow_many_files()  # only now, so that the program keeps the limit that it was given
            with _forwarding_signals(child, server):
                while child.poll() is None and not server.must_halt:
                    server.serve(_POLL_SECONDS)
                halted = child.returncode is None
                if halted:
                    output.say("ending the program (--halt-on-error)")
                    _halt(child, [process.pid for process in server.processes])
    findings.print_leaks()
    if child.returncode < 0 and not halted:
        output.say(f"the program was ended by a signal: {signal.strsignal(-child.returncode)}")
    own_status = child.returncode if child.returncode >= 0 else 128 - child.returncode
    violations = findings.violations
    summary = {**summary_document(server.tally, findings, config), "program_status": own_status}
    for line in summary_lines(violations, summary):
        output.say(line)
    verdict = config.error_exitcode if violations or findings.leaks else 0
    return Result(verdict if halted else own_status or verdict, violations, summary)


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
    preloaded = re.split(r"[ :]", os.environ.get("LD_PRELOAD", ""))
    others = [path for path in preloaded if path and os.path.basename(path) != LIBRARY_NAME]
    # AddressSanitizer otherwise refuses to start with any library ahead of its own.
    asan = ["verify_asan_link_order=0", *filter(None, [os.environ.get("ASAN_OPTIONS")])]
    return frameworks.environment(
        {
            **os.environ,
            "LD_PRELOAD": ":".join([*others, str(shim)]),
            "ASAN_OPTIONS": ":".join(asan),
            client.RUN_VARIABLE: str(directory),
            client.OPTIMIZE_VARIABLE: str(int(config.settings.optimize)),
            client.PROVE_VARIABLE: str(int(config.settings.prove)),
        }
    )


def _start(command: Sequence[str], environment: dict[str, str]) -> Child:
    try:
        return subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise CucatchError(f"cannot run {command[0]}: {textio.describe_error(error)}") from None


def _allow_many_files() -> None:
    """Each checked process takes two of our descriptors."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextlib.contextmanager
def _forwarding_signals(child: Child, server: Server) -> Iterator[None]:
    """The program decides what a signal means, and the summary follows its end."""

    def forward(number: int, _: object) -> None:
        if number != signal.SIGCHLD and not (number in _FROM_KEYBOARD and _is_in_foreground()):
            child.send_signal(number)

    numbers = [n for n in _FORWARDED if signal.getsignal(n) != signal.SIG_IGN]
    woken, waker = socket.socketpair()
    with woken, waker:
        waker.setblocking(False)
        server.wake_on(woken)
        old_waker = signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
        old_handlers = {n: signal.signal(n, forward) for n in (*numbers, signal.SIGCHLD)}
        try:
            yield
        finally:
            signal.set_wakeup_fd(old_waker)
            for number, handler in old_handlers.items():
                signal.signal(number, handler)


def _is_in_foreground() -> bool:
    """If so, the terminal has already sent Ctrl-C to the program too."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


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
