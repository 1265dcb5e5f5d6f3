"""A function's registers, each a vector with an element for every lane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cucatch.simulator.values import UNSIGNED, Array, DType

WORD = 8  # call parameters and 128-bit registers are held as registers of this many bytes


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


def word_name(name: str, offset: int) -> str:
    """The register that holds a byte of a call parameter or of a 128-bit register."""
    return f"{name}#{offset // WORD}"
