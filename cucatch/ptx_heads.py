"""What the head of a module and the heads of its kernels say.

This is for PTX that is only passing through, which may be more than the reader can read.
"""

from __future__ import annotations

import re
from typing import NamedTuple

VERSION_LINE = re.compile(r"^[ \t]*\.version\b\s*([0-9]+\.[0-9]+)?", re.MULTILINE)
TARGET_LINE = re.compile(r"^[ \t]*\.target\s(.*?\b(?:sm|compute)_\d{2,4}[a-z]?\b.*)", re.MULTILINE)

_ANY_VERSION = re.compile(r"\.version\s{1,80}[0-9]")
_ARCHITECTURE = re.compile(r"\b(?:sm|compute)_(\d{2,4})([a-z]?)\b")
_KERNEL = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?")


class Target(NamedTuple):
    architecture: int  # 0 if it names none
    suffix: str  # "a" is for this architecture alone, and "f" for its family
    is_debug: bool


def isa_version(version: str) -> tuple[int, ...]:
    """Of what follows `.version`."""
    return tuple(map(int, version.split(".")))


def read_target(target: str) -> Target:
    """Of what follows `.target`."""
    number, suffix = [*_ARCHITECTURE.findall(target), (0, "")][0]
    return Target(int(number), suffix, "debug" in target)


def looks_like_ptx(text: str) -> bool:
    return _ANY_VERSION.search(text) is not None


def version_in(ptx: str) -> tuple[int, ...]:
    found = VERSION_LINE.search(ptx)
    return isa_version(found[1]) if found and found[1] else (0, 0)


def target_in(ptx: str) -> Target:
    found = TARGET_LINE.search(ptx)
    return read_target(found[1] if found else "")


def parameter_counts(ptx: str) -> dict[str, int]:
    """Each kernel's name, in order, with the number of its parameters."""
    return {
        kernel[1]: (kernel[2] or "").count(".param")
        for kernel in _KERNEL.finditer(ptx)
        if "//" not in ptx[ptx.rfind("\n", 0, kernel.start()) + 1 : kernel.start()]
    }
