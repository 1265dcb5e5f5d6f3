"""A process that only sits in the job's process group, to tell which signals the whole group got.

Nothing in a signal says whether it was sent to one process or to its group.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
from collections.abc import Sequence

_PATIENCE_SECONDS = 0.1
# It starts with every signal blocked, and ends with its input.
_PROGRAM = """
import os, signal
while os.read(0, 1):
    pending = iter(lambda: signal.sigtimedwait(signal.valid_signals(), 0), None)
    numbers = {info.si_signo for info in pending if info.si_pid != os.getppid()}
    os.write(1, bytes([0, *numbers]))
"""


class Witness:
    def __init__(self, command: Sequence[str]) -> None:
        """Its command line holds the program's, so that `pkill -f` picks both or neither."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._process = subprocess.Popen(
                [os.path.realpath(sys.executable), "-I", "-S", "-c", _PROGRAM, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def signals(self) -> set[int]:
        """Those that it got since the last call. None, if somebody has killed it."""
        questions, answers = self._process.stdin, self._process.stdout
        assert questions is not None and answers is not None
        with contextlib.suppress(OSError):
            questions.write(b"?")
            while not is_readable(answers.fileno(), _PATIENCE_SECONDS):
                if is_stopped(self._process.pid):  # with the group, and only we were continued
                    self._process.send_signal(signal.SIGCONT)
            return set(answers.read(signal.NSIG)[1:])
        return set()

    def close(self) -> None:
        with self._process:
            self._process.kill()


def is_readable(descriptor: int, seconds: float) -> bool:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(max(seconds, 0) * 1000))


def is_stopped(child: int) -> bool:
    try:
        return os.waitid(os.P_PID, child, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False
