"""Stands in for programs that nvcc runs: ptxas, fatbinary, nvlink and, under `-ptx`, cicc.

The original code always goes through the real program first. That gives the user's diagnostics and
exit status, and the register counts that checked kernels must keep to. No input is ever changed.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.integrations.nvcc.command import become, complain
from cucatch.integrations.nvcc.linking import link_with_checks
from cucatch.integrations.nvcc.module import Module
from cucatch.integrations.nvcc.toolkit import STAGES_VARIABLE
from cucatch.textio import write_atomically

_PTX_IMAGE = re.compile(r"(--image\d*=(?:kind=ptx|profile=compute_).*?,file=)(.*)", re.DOTALL)

_WARNING_OF_A_TWIN = re.compile(rb"^nvlink warning *:.*__cucatch.*\n", re.MULTILINE)


def main() -> int:
    stage, *arguments = sys.argv[1:]
    try:
        return _STAGES[stage](arguments)
    except CucatchError as error:
        return complain(error)
    except KeyboardInterrupt:
        return 130


def _ptxas(arguments: list[str]) -> int:
    ptxas = _real("ptxas")
    if "-o" not in arguments and any(a.startswith("-arch=compute_") for a in arguments):
        # For a target that gets only PTX, nvcc just has it validated. `_fatbinary` adds its checks.
        become([ptxas, *arguments], dict(os.environ))
    # nvcc ends the line with `INPUT -o OUTPUT`, and options may stand on either side of that.
    at = _output_position(arguments)
    options, source = [*arguments[: at - 2], *arguments[at + 1 :]], arguments[at - 2]
    with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
        plain = Path(folder, "plain.cubin")
        if status := _run([ptxas, *options, source, "-o", str(plain)]):
            return status
        if plain.exists():
            cubin = plain.read_bytes()
            checked = Module(source, ptxas, options).checked_cubin(cubin)
            write_atomically(arguments[at], checked or cubin)
    return 0


def _fatbinary(arguments: list[str]) -> int:
    """Embeds checked PTX, which the driver compiles for GPUs that have no machine code here."""
    fatbinary = _real("fatbinary")
    if not any(_PTX_IMAGE.match(argument) for argument in arguments):
        become([fatbinary, *arguments], dict(os.environ))
    given = next((a for a in arguments if a.startswith("--cmdline=")), "").partition("=")[2]
    with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
        for index, argument in enumerate(arguments):
            image = _PTX_IMAGE.match(argument)
            if image and (checked := Module(image[2], _real("ptxas"), given.split()).checked_ptx()):
                replacement = Path(folder, f"{index}.ptx")
                write_atomically(replacement, checked)
                arguments[index] = f"{image[1]}{replacement}"
        return _run([fatbinary, *arguments])


def _nvlink(arguments: list[str]) -> int:
    nvlink = _real("nvlink")
    if "-o" not in arguments:
        become([nvlink, *arguments], dict(os.environ))
    at = _output_position(arguments)
    options = [*arguments[: at - 1], *arguments[at + 1 :]]
    with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
        plain = Path(folder, "plain.cubin")
        if status := _run([nvlink, *options, "-o", str(plain)], omit=_WARNING_OF_A_TWIN):
            return status
        if plain.exists():
            write_atomically(arguments[at], link_with_checks(nvlink, options, plain.read_bytes()))
    return 0


def _cicc(arguments: list[str]) -> int:
    at = _output_position(arguments)
    output = arguments[at]
    with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
        plain = Path(folder, Path(output).name)
        if status := _run([_real("cicc"), *arguments[:at], str(plain), *arguments[at + 1 :]]):
            return status
        if plain.exists():
            options = ["--compile-only"] if "--device-c" in arguments else []
            checked = Module(str(plain), _real("ptxas"), options).checked_ptx()
            write_atomically(
                "/dev/stdout" if output == "-" else output, checked or plain.read_bytes()
            )
    return 0


_STAGES: dict[str, Callable[[list[str]], int]] = {
    "ptxas": _ptxas,
    "fatbinary": _fatbinary,
    "nvlink": _nvlink,
    "cicc": _cicc,
}


def _output_position(arguments: Sequence[str]) -> int:
    positions = [index + 1 for index, word in enumerate(arguments[:-1]) if word == "-o"]
    if not positions:
        raise CucatchError(f"this nvcc runs {sys.argv[1]} without -o, which cucatch cannot follow")
    return positions[-1]


def _real(program: str) -> str:
    ours = os.environ.get(STAGES_VARIABLE)
    found = shutil.which(program, path=os.pathsep.join(p for p in os.get_exec_path() if p != ours))
    if found is None:
        raise CucatchError(f"the CUDA toolkit has no {program}")
    return found


def _run(command: Sequence[str], omit: re.Pattern[bytes] | None = None) -> int:
    errors = subprocess.PIPE if omit else None
    done = subprocess.run(command, stderr=errors, close_fds=False)  # make's job server is inherited
    if omit and done.stderr:
        sys.stderr.buffer.write(omit.sub(b"", done.stderr))
        sys.stderr.buffer.flush()
    return done.returncode if done.returncode >= 0 else 128 - done.returncode
