"""Turns the PTX that a compiler has just made into PTX that `cucatch run` can check.

Importing this module, and using it, leaves xDSL and NumPy out of the calling process.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.integrations import cache, client, worker
from cucatch.lowering.registers import assemble_or_relax
from cucatch.settings import Settings
from cucatch.textio import printable, write_atomically

KEEP_FAILURES_VARIABLE = "CUCATCH_KEEP_FAILURES"

CountRegisters = Callable[[str], dict[str, int]]

_KERNEL = re.compile(r"^[ \t]*(?:\.\w+\s+)*\.entry\s+([\w$]+)", re.MULTILINE)
_DIAGNOSTIC = re.compile(r"\b(error|fatal) *:")
_warned: set[str] = set()


def prepare_ptx(
    ptx: str,
    name: str,
    settings: Settings,
    *,
    count_registers: CountRegisters | None,
    sources: Mapping[str, str] | None = None,
    no_end_pointers: bool = False,
) -> str:
    """Checked PTX with its launch plans, from the disk cache if it is there.

    `count_registers` is given the original PTX (see `register_counts`). The other keywords are
    those of `plans.attach_plans`. Raises `CucatchError`.
    """
    request = worker.Request(
        ptx,
        name,
        dict(vars(settings)),
        count_registers(ptx) if count_registers else None,
        dict(sources or {}),
        no_end_pointers,
    )
    key = cache.make_key("prepared", request.to_json())
    prepared = cache.load(key)
    if prepared is None:
        progress = f"instrumenting {name} ({len(ptx) // 1024:,} KiB of PTX); later runs reuse it"
        prepared = worker.compile_in_helper(request, on_delay=lambda: show_progress(progress))
        cache.store(key, prepared)
    return prepared


def assemble_checked(
    ptx: str,
    name: str,
    settings: Settings,
    assemble: Callable[[str], bytes],
    *,
    count_registers: CountRegisters | None,
    sources: Mapping[str, str] | None = None,
    no_end_pointers: bool = False,
) -> bytes | None:
    """What `assemble` makes of the prepared PTX.

    Nothing here may break the program. After a failure it warns, and assembles the original with
    a note of the reason, which the summary gives even once a framework has cached the result.
    If that fails too it returns None, and the caller uses what it would have without cucatch.
    """
    problem = "it cannot be instrumented"
    try:
        prepared = prepare_ptx(
            ptx,
            name,
            settings,
            count_registers=count_registers,
            sources=sources,
            no_end_pointers=no_end_pointers,
        )
        problem = "its checked code does not assemble"
        return assemble_or_relax(prepared, assemble)
    except Exception as error:
        reason = f"{problem} ({first_line(error)})"
    warn_once(f"{name} runs unchecked: {reason}")
    _keep_failure(ptx)
    with contextlib.suppress(Exception):
        from cucatch.integrations.plans import mark_unchecked

        return assemble(mark_unchecked(ptx, reason))
    return None


def kernel_names(ptx: str) -> list[str]:
    return _KERNEL.findall(ptx)


def warn_once(message: str) -> None:
    if message in _warned:
        return
    _warned.add(message)
    if client.run_directory():
        client.warn(message)
    else:
        _say(f"warning: {message}")


def show_progress(message: str) -> None:
    (client.progress if client.run_directory() else _say)(message)


def first_line(error: BaseException) -> str:
    """The line of an error that says the most. Assemblers put headings before it."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if _DIAGNOSTIC.search(line)), lines[0])[:400]


def _say(message: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"cucatch: {printable(message)}\n")
        sys.stderr.flush()


def _keep_failure(ptx: str) -> None:
    folder = os.environ.get(KEEP_FAILURES_VARIABLE)
    if folder:
        data = ptx.encode(errors="replace")
        with contextlib.suppress(OSError, CucatchError):
            os.makedirs(folder, exist_ok=True)
            write_atomically(Path(folder, hashlib.sha256(data).hexdigest()[:16] + ".ptx"), data)
