"""Compiles the shim on first use, so that installing cucatch needs no compiler."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.run.shim.header import layout_header
from cucatch.toolchain.cache import build_once, seal_library

LIBRARY_NAME = "libcucatch-shim.so"
SOURCES = Path(__file__).parent
# -O2 makes dlsym's forwarding a tail call, which RTLD_NEXT depends on.
FLAGS = ("-std=gnu11", "-O2", "-g1", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE")
_LINK_FLAGS = ("-shared", "-Wl,-Bsymbolic,--version-script=versions.map", "-pthread", "-ldl")
# The folders, from the bottom up. A file uses only its own and those below, and none in a circle.
LAYERS = (
    "base",  # maps, locks, the driver's functions, and the connection to `cucatch run`
    "stacks",  # the host's call stacks
    "builds",  # how compilers made their outputs
    "device",  # contexts, captures, logs and trails, and the reading of graphs
    "table",  # the allocations' entries, and which address leads to which
    "order",  # what comes before what in streams, and races between a block's uses
    "memory",  # allocations' lives and bounds, and the device's copy of the table
    "work",  # operations and copies, idle devices, and faults
    "kernels",  # images, plans, proofs, arguments and twins
    "patching",  # checks for kernels without PTX
    "launch",  # how each launch is checked
    "graphs",  # captures, instantiated graphs and their replays
    "pools",  # what pools call
    "hooks",  # what the program calls in place of the driver
)
# Compiled side by side; a unit for each file would take twice the work. Calls within one can be
# inlined, so layers that call each other at every allocation or launch share theirs.
_UNITS = (
    ("table", "order", "memory", "pools"),
    ("kernels", "patching", "launch"),
    ("device", "work", "graphs"),
    ("base", "stacks", "builds"),
)
_HOOK_UNITS = 4  # the hooks are half of the work


def shim_library(cache: Path) -> Path:
    """The shim for this version of cucatch and this machine, from the cache or built into it."""
    if sys.platform != "linux":
        raise CucatchError("`cucatch run` needs Linux")
    header = layout_header()
    system = (platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"), FLAGS, _LINK_FLAGS)
    digest = hashlib.sha256(f"{system}{header}".encode())
    for source in sorted([*SOURCES.glob("*/*.[ch]"), *SOURCES.glob("*.map")]):
        digest.update(source.read_bytes())
    library = cache / "shim" / digest.hexdigest()[:24] / LIBRARY_NAME

    def build() -> None:
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            os.replace(_compile(Path(folder), header), library)

    build_once(library, build)
    return library


def _compile(folder: Path, header: str) -> Path:
    (folder / "layout.h").write_text(header)
    shutil.copy(SOURCES / "versions.map", folder)
    compiler, units = _compiler(), _units()

    def run(*arguments: str) -> None:
        done = subprocess.run(
            [*compiler, *FLAGS, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise CucatchError(f"{compiler[0]} could not compile cucatch's shim:\n{done.stderr}")

    def compile_unit(number: int) -> str:
        includes = (f'#include "{source.relative_to(SOURCES)}"\n' for source in units[number])
        (folder / f"unit{number}.c").write_text("".join(includes))
        run("-I", str(SOURCES), "-I.", "-c", f"unit{number}.c")
        return f"unit{number}.o"

    with ThreadPoolExecutor(len(units)) as pool:
        run(*pool.map(compile_unit, range(len(units))), "-o", LIBRARY_NAME, *_LINK_FLAGS)
    seal_library(folder / LIBRARY_NAME)
    return folder / LIBRARY_NAME


def _units() -> list[list[Path]]:
    hooks = sorted(SOURCES.glob("hooks/*.c"), key=os.path.getsize)
    return [
        *([c for layer in unit for c in sorted(SOURCES.glob(f"{layer}/*.c"))] for unit in _UNITS),
        *(hooks[number::_HOOK_UNITS] for number in range(_HOOK_UNITS)),
    ]


def _compiler() -> list[str]:
    for command in (["cc"], ["gcc"], ["clang"], shlex.split(os.environ.get("CC", ""))):
        if command and (path := shutil.which(command[0])):
            return [os.path.abspath(path), *command[1:]]
    raise CucatchError(
        "`cucatch run` compiles a small library on first use, but found no C compiler: "
        "install gcc or clang, or set CC"
    )
