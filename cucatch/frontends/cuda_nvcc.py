"""CUDA C++ to PTX through nvcc, for source with host code, which NVRTC does not take."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cucatch import textio
from cucatch.errors import CucatchError

# Without these nvcc refuses device code that NVRTC takes.
_LENIENT = ("--expt-relaxed-constexpr", "--extended-lambda")
# Private names hold a hash of the input's path, and its first public symbol or else a process id.
_PATH_HASH = re.compile(r"_[0-9a-f]{8}(?=_10_program_cu_)")
_FIRST_SYMBOL = b"void cucatch_program() {}\n"


class Rejected(Exception):
    """A compiler refused the source; the argument is its log."""


def compile_program(toolkit: Path, source: bytes, name: str, flags: Sequence[str]) -> str:
    """The PTX of a program's device code. None of its host code is built or run."""
    # nvcc hands its input's name to a shell, so it gets a plain one.
    with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
        program, output = Path(folder, "program.cu"), Path(folder, "program.ptx")
        program.write_bytes(_FIRST_SYMBOL + _stand_in(source, name))
        command = [str(toolkit / "nvcc"), "-ptx", *_LENIENT, *flags, str(program), f"-o={output}"]
        try:
            done = subprocess.run(command, capture_output=True)
        except OSError as error:
            raise CucatchError(f"cannot run {command[0]}: {textio.describe_error(error)}") from None
        if done.returncode or not output.exists():
            log = os.fsdecode(done.stderr + done.stdout).replace(os.path.abspath(name), name)
            if "Failed to preprocess host compiler properties" in log:
                raise CucatchError(f"nvcc has no working C++ compiler ({log.splitlines()[0]})")
            raise Rejected(log or "these options make nvcc emit no PTX")
        return textio.verbatim(output.read_bytes())


def with_steady_names(ptx: str) -> str:
    """Private kernels get the same names in each build."""
    return _PATH_HASH.sub("_00000000", ptx)


def _stand_in(source: bytes, name: str) -> bytes:
    """A file is included where it lies, so that it finds the headers beside it."""
    path = os.fsencode(os.path.abspath(name))
    is_file = os.path.isfile(path) and not re.search(rb'["\n]', path)
    if is_file and source in textio.read_bytes(name):
        return b'#include "%s"\n' % path
    return b'#line 1 "%s"\n%s\n' % (b"".join(b"\\%03o" % byte for byte in path), source)
