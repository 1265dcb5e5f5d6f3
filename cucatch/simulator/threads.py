"""Groups of threads that run an instruction together, and the registers that they use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cucatch.simulator.values import UNSIGNED, Array, DType, spread

if TYPE_CHECKING:
    from cucatch.simulator.batch import Batch
    from cucatch.simulator.routine import Routine


class View(NamedTuple):
    """Some bytes of a register, seen as one type."""

    register: str
    size: int  # of the whole register
    dtype: DType
    offset: int


class Registers(dict[int, Array]):
    """A function's registers for every lane of a batch, by view number, made on first use."""

    def __init__(self, views: list[View], width: int) -> None:
        self.storage: dict[str, Array] = {}
        self._views = views
        self._width = width

    def __missing__(self, number: int) -> Array:
        name, size, dtype, offset = self._views[number]
        if name not in self.storage:
            self.storage[name] = np.zeros(self._width, UNSIGNED[size])
        step = dtype.itemsize
        view = self[number] = self.storage[name].view(dtype)[offset // step :: size // step]
        return view


class Frame(NamedTuple):
    """A function's activation. Threads that came by the same calls share it."""

    routine: Routine
    registers: Registers
    path: tuple[int, ...]  # for each call on the way here, its block and its callee
    caller: Frame | None
    resume: Callable[[Threads, Threads], None] | None  # given the threads as callee and as caller


class Threads:
    """Some lanes of a batch, in rising order, at one place in the code."""

    __slots__ = ("batch", "count", "frame", "index", "lanes", "registers")

    def __init__(self, batch: Batch, frame: Frame, lanes: Array) -> None:
        self.batch = batch
        self.frame = frame
        self.registers = frame.registers
        self.lanes = lanes
        self.count = count = len(lanes)
        first = lanes.item(0)
        # Slices are far faster than index arrays, and most groups are one run of lanes.
        is_run = lanes.item(-1) - first == count - 1
        self.index: slice | Array = slice(first, first + count) if is_run else lanes

    def subset(self, chosen: Array) -> Threads:
        return Threads(self.batch, self.frame, self.lanes[chosen])

    def within(self, frame: Frame) -> Threads:
        return Threads(self.batch, frame, self.lanes)

    def one_by_one(self, readers: Iterable[Reader]) -> Iterator[tuple[int, ...]]:
        """Each thread's lane, and then its values."""
        columns = (spread(read(self), self.count).tolist() for read in readers)
        return zip(self.lanes.tolist(), *columns, strict=True)


def merged(groups: list[Threads]) -> Threads:
    first = groups[0]
    if len(groups) == 1:
        return first
    lanes = np.concatenate([group.lanes for group in groups])
    lanes.sort(kind="stable")
    return Threads(first.batch, first.frame, lanes)


Step = Callable[[Threads], None]
Reader = Callable[[Threads], Array]
Writer = Callable[[Threads, Array], None]
