"""Each signal reaches the program once, and a terminal works as it does without cucatch."""

import contextlib
import ctypes
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
import time

import pytest
from shim_harness import SECONDS

from cucatch.run.supervisor.process import process_status

# Prints each signal as it takes it, so that two in a row cannot pass for one.
LISTENER = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
if sys.argv[1:]: os.setpgid(0, 0)
print("ready", os.getpid(), flush=True)
while True:
    info = signal.sigwaitinfo(signal.valid_signals())
    print("got", info.si_signo, *[info.si_status] * (info.si_code == -1), flush=True)
"""
SLEEPER = "import os, time; print('ready', os.getpid(), flush=True); time.sleep(200)"
# Signals sent to cucatch alone keep their order, so after this one no earlier one can still come.
LAST = signal.SIGRTMAX
NUMBERS = (
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1),
    *(signal.SIGALRM, signal.SIGXCPU, signal.SIGPIPE, signal.SIGABRT, signal.SIGWINCH),
    *(signal.SIGTSTP, signal.SIGRTMIN),
)


@contextlib.contextmanager
def job(runner, code, *arguments, before=(), **options):
    command = [*before, *runner.command("--", sys.executable, "-S", "-c", code, *arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    options = options or {"process_group": 0}
    with subprocess.Popen(command, env=runner.environment, **pipes, **options) as process:
        try:
            process.program = int(process.stdout.readline().split()[1])
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def delivered(process):
    os.kill(process_status(process.program)[1], LAST)
    lines = iter(process.stdout.readline, f"got {LAST}\n")
    return sorted(int(line.split()[1]) for line in lines)


def reaches_state(pid, states):
    deadline = time.monotonic() + 20
    while process_status(pid)[0] not in states and time.monotonic() < deadline:
        time.sleep(0.01)
    return process_status(pid)[0] in states


@pytest.mark.parametrize("options", [{"process_group": 0}, {"start_new_session": True}])
def test_each_signal_comes_once(stand_in, options):
    with job(stand_in, LISTENER, **options) as process:
        for send in (os.killpg, os.kill, os.killpg):
            for number in NUMBERS:
                send(process.pid, number)
            assert delivered(process) == sorted(NUMBERS), send
        for _ in range(3):  # these queue up
            os.kill(process.pid, signal.SIGRTMIN)
        assert delivered(process) == [signal.SIGRTMIN] * 3
        ctypes.CDLL(None).sigqueue(process.pid, signal.SIGRTMIN, ctypes.c_long(42))
        assert process.stdout.readline() == f"got {signal.SIGRTMIN} 42\n"


def test_timeout_signals_both_and_means_one(stand_in):
    with job(stand_in, LISTENER, before=["timeout", "200"]) as process:
        process.send_signal(signal.SIGALRM)  # its time is up
        assert process.stdout.readline() == f"got {signal.SIGTERM}\n"
        assert signal.SIGTERM not in delivered(process)


def test_a_program_that_makes_its_own_group_still_gets_the_jobs_signals(stand_in):
    with job(stand_in, LISTENER, "own group") as process:
        os.killpg(process.pid, signal.SIGTERM)
        assert delivered(process) == [signal.SIGTERM]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_stop_continue_and_kill(stand_in, send):
    with job(stand_in, SLEEPER, preexec_fn=lead_a_job) as process:
        for sender, stop in ((send, signal.SIGTSTP), (os.killpg, signal.SIGSTOP)):
            sender(process.pid, stop)
            assert os.waitid(os.P_PID, process.pid, os.WSTOPPED).si_status == stop
            assert reaches_state(process.program, "T")
            send(process.pid, signal.SIGCONT)
            assert reaches_state(process.program, "S")
        send(process.pid, signal.SIGKILL)
        assert reaches_state(process.program, "XZ")


def lead_a_job():
    os.setpgid(0, 0)
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def test_the_program_inherits_the_mask_and_what_is_ignored(stand_in):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    stand_in.run("true")  # builds the shim
    program = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status", "/no/such/file"]
    plain, checked = (
        subprocess.run(c, env=stand_in.environment, capture_output=True, preexec_fn=prepare)
        for c in (program, stand_in.command("--", *program))
    )
    assert b"SigBlk" in plain.stdout
    assert (checked.returncode, checked.stdout) == (plain.returncode, plain.stdout)


class Terminal:
    """A command that leads a session on a terminal of its own."""

    def __init__(self, command, environment):
        self.master, slave = pty.openpty()
        self.process = subprocess.Popen(
            command, env={**environment, "TERM": "dumb"}, preexec_fn=lambda: self._log_in(slave)
        )
        os.close(slave)
        self.unread = ""

    @staticmethod
    def _log_in(slave):
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
        os.login_tty(slave)

    def type(self, keys, expected):
        os.write(self.master, keys.encode())
        while not (found := re.search(expected, self.unread, re.DOTALL)):
            assert select.select([self.master], [], [], 60)[0], self.unread
            self.unread += os.read(self.master, 4096).decode()
        self.unread = self.unread[found.end() :]
        return found

    def hang_up(self):
        os.close(self.master)
        return self.process.wait(SECONDS)


def test_keys_under_a_shell(stand_in, tmp_path):
    def checked(code):
        (script := tmp_path / "program.py").write_text(code)
        return shlex.join(stand_in.command(sys.executable, "-S", script))

    terminal = Terminal(["bash", "--norc", "+o", "history", "-i"], stand_in.environment)
    try:
        program = int(terminal.type(checked(LISTENER) + "\n", r"ready (\d+)\s")[1])
        for key, number in (("\x03", signal.SIGINT), ("\x1c", signal.SIGQUIT)):
            terminal.type(key, f"got {number}")
            for more in ([], [number]):  # then to cucatch alone, though it is in the foreground
                for sent in (*more, LAST):
                    os.kill(process_status(program)[1], sent)
                got = terminal.type("", f"(.*)got {LAST}")[1].split()[1::2]
                assert list(map(int, got)) == more
        os.kill(program, signal.SIGKILL)
        terminal.type("", "0 unchecked")

        reader = checked("print('ready', flush=True); print(input().upper())")
        terminal.type(f"{reader} | cat\n", "ready")
        terminal.type("\x1a", "Stopped")
        terminal.type("fg\n", "program.py")
        terminal.type("typed\n", "TYPED")

        terminal.type(f"for i in 1 2; do {checked(SLEEPER)}; done\n", "ready")
        terminal.type("\x03", "0 unchecked")
        assert "ready" not in terminal.type("echo status $?\n", "(.*)status 130")[1]
    finally:
        terminal.hang_up()


def test_hang_up_reaches_the_program_of_a_session_leader(stand_in):
    environment = {**stand_in.environment, "PYTHONUNBUFFERED": ""}  # the summary then stays unsent
    terminal = Terminal(stand_in.command(sys.executable, "-c", SLEEPER), environment)
    terminal.type("", "ready.*\n")
    assert terminal.hang_up() == 128 + signal.SIGHUP
