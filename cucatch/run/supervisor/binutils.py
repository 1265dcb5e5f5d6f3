"""Asks GNU binutils about a program's code. Where they are missing, nothing is known."""

from __future__ import annotations

import functools
import os
import platform
import re
import subprocess
from collections.abc import Sequence

_SECONDS = 20
_CALL_BYTES = 5 if platform.machine() == "x86_64" else 4
# A call or a jump to the start of a function. The mnemonics are those of x86-64 and AArch64.
_TO_FUNCTION = r"(?m)^ *([0-9a-f]+):\s+(?:bnd )?(?:{})\s+[0-9a-f]+ <([^+>@]+)(?:@[^+>]*)?>$"


def source_places(file: str, addresses: Sequence[int]) -> list[list[tuple[str, str]]]:
    """For each address, a function and a `FILE:LINE` for each inlined call, innermost first."""
    output = _output_of("addr2line", "-afiC", "-e", file, *map(hex, addresses))
    blocks = [block.splitlines() for block in re.split(r"(?m)^0x[0-9a-f]+\n", output)[1:]]
    return [list(zip(lines[::2], lines[1::2], strict=False)) for lines in blocks]


@functools.cache
def first_sources(file: str) -> dict[str, str]:
    """For each DWARF 5 line table, its file 1 by its file 0."""
    sources = {}
    for table in _output_of("readelf", "-W", "--debug-dump=rawline", file).split("Directory Table"):
        head, _, rest = table.partition("The File Name Table")
        folders = dict(re.findall(r"(?m)^ +(\d+)\t.*\): (.*)$", head))
        names = re.findall(r"(?m)^ +[01]\t(?:\(\w+\)\s+)?(\d+)\t.*\): (.*)$", rest)
        paths = [os.path.join(folders.get("0", ""), folders.get(n, ""), name) for n, name in names]
        if len(paths) == 2:
            sources[paths[0]] = paths[1]
    return sources


def symbol_at(file: str, address: int) -> str:
    """The function that holds an address, or ""."""
    label = re.search(r"(?m)^[0-9a-f]+ <([^+>@]+)", _instructions(file, address, address + 1))
    return label[1] if label else ""


def callee(file: str, last_byte: int) -> str:
    """The function that a call goes to, or "" if it goes through a pointer."""
    code = _instructions(file, last_byte + 1 - _CALL_BYTES, last_byte + 1)
    call = re.search(_TO_FUNCTION.format("callq?|bl"), code)
    return call[2] if call else ""


def jumps_out_of(file: str, symbol: str) -> list[tuple[int, str]]:
    """The address and the target of each jump from a function to another."""
    code = _output_of("objdump", "--no-show-raw-insn", f"--disassemble={symbol}", file)
    jumps = re.findall(_TO_FUNCTION.format(r"j\w+|b"), code)
    return [(int(address, 16), target) for address, target in jumps if target != symbol]


def _instructions(file: str, start: int, stop: int) -> str:
    span = (f"--start-address={start:#x}", f"--stop-address={stop:#x}")
    return _output_of("objdump", "--no-show-raw-insn", "-d", *span, file)


def _output_of(*command: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)
