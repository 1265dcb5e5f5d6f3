"""Starts the program, and sees that each signal reaches it once, as it would without cucatch.

The program stays in our process group, so the terminal and whoever signals the group reach it
directly. We block every signal, and pass on those that came to us alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cucatch.run.supervisor.witness import Witness, is_readable, is_stopped

Child = subprocess.Popen[bytes]

#: A signal that is sent to cucatch alone reaches the program {:seconds} later. SIGSTOP sent that
#: way stops only cucatch.
_HOLD_SECONDS = 0.1  # `timeout` signals us and then the group, and means one signal
_IDLE_SECONDS = 1.0  # what only the witness got is forgotten after this
_SUMMARY_SECONDS = 2.0  # this long after the program's end, signals act on us again
_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_PR_SET_PDEATHSIG = 1
_SIGSET_BYTES = 128
_SI_QUEUE, _SI_KERNEL = -1, 0x80


class _Held(NamedTuple):
    until: float
    info: signal.struct_siginfo


class Relay:
    def __init__(self, command: Sequence[str]) -> None:
        self.woken, self._waker = socket.socketpair()  # the first is readable once the program ends
        self._command = command
        self._libc = ctypes.CDLL(None)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, no status
        self._witness = Witness(command)
        self._thread: threading.Thread | None = None
        self._held: list[_Held] = []
        self._stop_signal = 0
        self.interruptions = 0  # signals that ask the program to end
        self._had_ctrl_c = False
        self._ended_at: float | None = None
        self._closing = False

    def start(self, environment: Mapping[str, str]) -> Child:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        child = subprocess.Popen(
            self._command, env=environment, close_fds=False, preexec_fn=self._prepare_child
        )
        self._thread = threading.Thread(target=self._relay, args=(child,), daemon=True)
        self._thread.start()
        return child

    def close(self) -> None:
        self._closing = True
        if self._thread and self._thread.ident:
            signal.pthread_kill(self._thread.ident, signal.SIGCHLD)
            self._thread.join()
            while signal.sigtimedwait(signal.valid_signals(), 0):
                pass  # they were meant for the program
        self._witness.close()
        self.woken.close()
        self._waker.close()
        signal.signal(signal.SIGCHLD, self._on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def die_as(self, child: Child) -> None:
        """After Ctrl-C a shell leaves its loop or script only if the command dies of the signal."""
        has_shell = os.getsid(0) != os.getpid()
        if child.returncode == -signal.SIGINT and self._had_ctrl_c and has_shell:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)

    def _prepare_child(self) -> None:
        """Between fork and exec."""
        self._libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        self._witness.signals()  # the program has missed these, so they must be passed on
        signal.signal(signal.SIGCHLD, self._on_child)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _relay(self, child: Child) -> None:
        # Python's sigtimedwait cannot do the waiting: after a stop it can return a made-up signal.
        arrivals = self._libc.signalfd(-1, b"\xff" * _SIGSET_BYTES, os.O_CLOEXEC)
        while not self._closing:
            wait = self._held[0].until - time.monotonic() if self._held else _IDLE_SECONDS
            is_readable(arrivals, wait)
            self._receive()
            now = time.monotonic()
            to_group = self._witness.signals()
            self._receive()  # our copies of the latest among those
            self._pass_on(child, to_group, now)
            if self._stop_signal and is_stopped(child.pid):
                self._stop_with(child)
            if self._ended_at is None and child.poll() is not None:
                self._ended_at = now
                self._waker.send(b"\0")
        os.close(arrivals)

    def _receive(self) -> None:
        while info := signal.sigtimedwait(signal.valid_signals(), 0):
            number, now = info.si_signo, time.monotonic()
            if _is_about_us(info):
                continue
            if self._ended_at is not None and now - self._ended_at > _SUMMARY_SECONDS:
                signal.raise_signal(number)
                _let_through(number)
            if number in _STOPS or number == signal.SIGCONT:  # each cancels the other
                cancelled = {signal.SIGCONT} if number in _STOPS else _STOPS
                self._held = [held for held in self._held if held.info.si_signo not in cancelled]
                self._stop_signal = number if number in _STOPS else 0
            self.interruptions += number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            self._had_ctrl_c |= (number, info.si_code) == (signal.SIGINT, _SI_KERNEL)
            self._held.append(_Held(now + _HOLD_SECONDS, info))

    def _pass_on(self, child: Child, to_group: set[int], now: float) -> None:
        ours = [held for held in self._held if held.info.si_signo not in to_group]
        self._held = [held for held in ours if held.until > now]
        if child.returncode is not None:
            return
        with contextlib.suppress(OSError):
            for info in (held.info for held in ours if held.until <= now):
                if info.si_code == _SI_QUEUE:  # `si_status` lies where its value does
                    self._libc.sigqueue(child.pid, info.si_signo, ctypes.c_long(info.si_status))
                else:
                    os.kill(child.pid, info.si_signo)
            # A program that makes a group of its own would, without us, have led the job's.
            if (group := os.getpgid(child.pid)) != os.getpgrp():
                for number in to_group:
                    os.killpg(group, number)

    def _stop_with(self, child: Child) -> None:
        """The shell takes the terminal back when we stop, so we stop only once the program has."""
        number, self._stop_signal = self._stop_signal, 0
        signal.raise_signal(number)  # first, so that a SIGCONT from now on takes it back
        if is_stopped(child.pid):
            _let_through(number)
        else:
            signal.sigtimedwait([number], 0)


def _is_about_us(info: signal.struct_siginfo) -> bool:
    """A child's change of state, our own limit on processor time, or our own doing."""
    from_kernel = info.si_code > 0 and info.si_signo in (signal.SIGCHLD, signal.SIGXCPU)
    return from_kernel or info.si_pid == os.getpid()


def _let_through(number: int) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])
