"""A launch as plain data, so that the same one can run plain, checked, and on either back end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(eq=False)
class Buffer:
    """Memory and what it holds before the launch. `buffer + n` is n bytes into it."""

    data: NDArray[Any]
    output: bool = False
    # A "host" buffer is pageable memory. A "value" has no address: it is a struct argument.
    home: Literal["device", "managed", "host", "value"] = "device"
    links: list[Link] = field(default_factory=list)

    def __add__(self, offset: int) -> Pointer:
        return Pointer(self, offset)

    def link(self, words: ArrayLike, target: Buffer, offsets: ArrayLike = 0) -> Buffer:
        """Make some of its 64-bit words point to byte offsets in `target`."""
        self.links.append(Link(np.asarray(words), target, np.asarray(offsets, np.int64)))
        return self


class Link(NamedTuple):
    words: NDArray[Any]
    target: Buffer
    offsets: NDArray[np.int64]


class Pointer(NamedTuple):
    buffer: Buffer
    offset: int


class Distance(NamedTuple):
    """The bytes from one buffer to another, as a 64-bit integer."""

    start: Buffer
    end: Buffer


Argument = Buffer | Pointer | Distance | np.generic | int | float  # int and float have 32 bits


@dataclass
class Launch:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Argument, ...]
    shared: int = 0

    def buffers(self) -> list[Buffer]:
        """Every allocation that the kernel can reach, in a fixed order."""
        found = [a.buffer if isinstance(a, Pointer) else a for a in self.arguments]
        reached = list(dict.fromkeys(a for a in found if isinstance(a, Buffer)))
        for buffer in reached:
            targets = dict.fromkeys(link.target for link in buffer.links)
            reached.extend([target for target in targets if target not in reached])
        return [buffer for buffer in reached if buffer.home in ("device", "managed")]


def pointer_to(target: Buffer | Pointer) -> Pointer:
    return target if isinstance(target, Pointer) else target + 0


def zeros(count: int, dtype: Any) -> Buffer:
    return Buffer(np.zeros(count, dtype), output=True)


def table(*targets: Buffer | Pointer, by_value: bool = False) -> Buffer:
    """An array of pointers, or a struct of them."""
    result = Buffer(np.zeros(len(targets), np.int64), home="value" if by_value else "device")
    for word, target in enumerate(targets):
        result.link(word, *pointer_to(target))
    return result
