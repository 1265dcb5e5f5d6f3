"""What a case does on the host, recorded so that both Python and C++ can carry it out."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness.launches import Argument, Buffer, Launch, Pointer, pointer_to, table

from cucatch import Kind

KERNELS = Path(__file__).resolve().parent / "kernels"
BUILDS = {"O3": (), "G": ("-G",)}


class Allocate(NamedTuple):
    buffer: Buffer


class Free(NamedTuple):
    pointer: Pointer


class Run(NamedTuple):
    kernel: str
    launch: Launch


class Script:
    """New memory holds the 32-bit words 0, 1, 2... Each kernel's first argument is `out`."""

    def __init__(self, name: str, bug: bool) -> None:
        self.name = name
        self.bug = bug
        self.steps: list[Allocate | Free | Run] = []
        self.out = self.malloc(256)

    def pick(self, *, clean: Argument, bug: Argument) -> Argument:
        return bug if self.bug else clean

    def malloc(self, size: int, *, managed: bool = False, output: bool = True) -> Buffer:
        data = np.arange(size // 4 + 1, dtype=np.int32).view(np.uint8)[:size]
        buffer = Buffer(data, output, "managed" if managed else "device")
        self.steps.append(Allocate(buffer))
        return buffer

    def table(self, *targets: Buffer) -> Buffer:
        self.steps.append(Allocate(buffer := table(*targets)))
        return buffer

    def pageable(self) -> Buffer:
        return Buffer(np.zeros(16, np.int32), home="host")

    def free(self, target: Buffer | Pointer) -> None:
        self.steps.append(Free(pointer_to(target)))

    def launch(
        self,
        *arguments: Argument,
        kernel: str = "",
        blocks: int = 1,
        threads: int = 1,
        shared: int = 0,
    ) -> None:
        """Launches `kernel`, or else the one that has the case's name."""
        launch = Launch((blocks,), (threads,), (self.out, *arguments), shared)
        self.steps.append(Run(kernel or self.name, launch))


@dataclass(frozen=True)
class Case:
    """A bug and its clean version, which differ only in what the host passes or when it frees."""

    name: str
    category: str
    file: str
    kind: Kind
    write: Callable[[Script], None]
    known_miss: bool = False

    def script(self, bug: bool) -> Script:
        script = Script(self.name, bug)
        self.write(script)
        return script

    @property
    def line(self) -> int | None:
        """The line that the report must name; None for an error on the host."""
        return marked_lines(self.file).get(self.name)


@functools.cache
def marked_lines(file: str) -> dict[str, int]:
    lines = (KERNELS / file).read_text("utf-8").splitlines()
    marks = ((number, re.search(r"// bug: (.*)", line)) for number, line in enumerate(lines, 1))
    return {name: number for number, mark in marks if mark for name in mark[1].split()}
