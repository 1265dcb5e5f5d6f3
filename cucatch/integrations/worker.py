"""Runs the compiler in a helper process.

The program being checked keeps its own imports, NumPy and garbage collector, and may run under
another interpreter than cucatch's. Helpers start on first use and serve one request at a time,
as a line of JSON each way. They end when their pipe closes.
"""

from __future__ import annotations

import atexit
import dataclasses
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cucatch.errors import CucatchError

INTERPRETER_VARIABLE = "CUCATCH_INTERPRETER"
PATIENCE_SECONDS = 3.0
TIME_LIMIT_SECONDS = 1200

# The fork leaves the program without a child of ours, which its own `os.wait` would meet.
_START = """\
import os, sys
if os.fork(): os._exit(0)
sys.path[:] = sys.argv[1:]
from cucatch.integrations.worker import serve
serve()
"""


@dataclasses.dataclass(frozen=True)
class Request:
    ptx: str
    name: str
    settings: dict[str, Any]
    registers: dict[str, int] | None
    sources: dict[str, str]
    no_end_pointers: bool

    def to_json(self) -> str:
        return json.dumps(vars(self), sort_keys=True)


def describe_interpreter() -> str:
    """The value of `INTERPRETER_VARIABLE` with which other processes find this cucatch."""
    path = [entry for entry in sys.path if os.path.isabs(entry) and entry != os.getcwd()]
    package_parent = str(Path(__file__).resolve().parents[2])
    if package_parent not in path:
        path.insert(0, package_parent)
    return json.dumps([sys.executable, *path])


def compile_here(request: Request) -> str:
    """Checked PTX with its launch plans. Whatever goes wrong is a `CucatchError`."""
    from cucatch.compiler import instrument
    from cucatch.integrations.plans import attach_plans
    from cucatch.lowering.registers import limit_registers
    from cucatch.settings import Settings

    try:
        module = instrument(request.ptx, request.name, Settings(**request.settings))
        ptx = attach_plans(
            module,
            sources=request.sources,
            no_end_pointers=request.no_end_pointers,
        )
        if request.registers is None:
            return ptx
        return limit_registers(ptx, module.manifest, request.registers)
    except CucatchError:
        raise
    except Exception as error:
        raise CucatchError(f"internal error: {type(error).__name__}: {error}") from error


def serve() -> None:
    with socket.socket(fileno=os.dup(0)) as channel, channel.makefile("rwb") as stream:
        for line in stream:
            signal.alarm(TIME_LIMIT_SECONDS)
            try:
                reply = {"ptx": compile_here(Request(**json.loads(line)))}
            except (CucatchError, ImportError) as error:
                reply = {"error": str(error)}
            signal.alarm(0)
            stream.write(json.dumps(reply).encode() + b"\n")
            stream.flush()


_idle: list[socket.socket] = []


def _forget_helpers() -> None:
    while _idle:
        _idle.pop().close()


os.register_at_fork(after_in_child=_forget_helpers)
atexit.register(_forget_helpers)  # or Python warns of an unclosed socket


def compile_in_helper(request: Request, on_delay: Callable[[], None]) -> str:
    """As `compile_here`. Threads that ask at the same time get a helper each."""
    try:
        channel = _idle.pop()
    except IndexError:
        channel = _start_helper()
    try:
        reply = json.loads(_exchange(channel, request.to_json().encode() + b"\n", on_delay))
    except (OSError, ValueError):
        channel.close()
        raise CucatchError("the instrumenting process ended without an answer") from None
    except BaseException:
        channel.close()
        raise
    _idle.append(channel)
    if "error" in reply:
        raise CucatchError(reply["error"])
    return str(reply["ptx"])


def _start_helper() -> socket.socket:
    python, *path = json.loads(os.environ.get(INTERPRETER_VARIABLE) or describe_interpreter())
    environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    environment["OPENBLAS_NUM_THREADS"] = "1"
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.setblocking(True)  # whatever default the program has set
        try:
            subprocess.run(
                [python, "-I", "-c", _START, *path],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the program
            )
        except OSError as error:
            ours.close()
            raise CucatchError(f"cannot start {python}: {error.strerror}") from None
    return ours


def _exchange(channel: socket.socket, line: bytes, on_delay: Callable[[], None]) -> bytes:
    channel.settimeout(None)
    channel.sendall(line, socket.MSG_NOSIGNAL)
    channel.settimeout(PATIENCE_SECONDS)
    reply = bytearray()
    while not reply.endswith(b"\n"):
        try:
            chunk = channel.recv(1 << 20)
        except TimeoutError:
            channel.settimeout(None)
            on_delay()
            continue
        if not chunk:
            raise ConnectionResetError
        reply += chunk
    return bytes(reply)
