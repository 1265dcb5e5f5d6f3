"""Warp-wide matrix instructions. Products are summed as doubles and rounded once."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from cucatch.frontends.ptx.syntax import Operand
from cucatch.simulator.addressing import locate
from cucatch.simulator.ieee import narrow, widen
from cucatch.simulator.instructions.collectives import WHOLE_WARP, warp_wide
from cucatch.simulator.operands import Site, compiles
from cucatch.simulator.threads import Step, Threads
from cucatch.simulator.values import (
    DTYPES,
    WARP,
    Array,
    FaultError,
    UnsupportedError,
    is_float,
    spread,
    unsigned,
)

_SHAPE = re.compile(r"m([0-9]{1,2})n([0-9]{1,2})k([0-9]{1,2})")
_TF32_BITS = 0xFFFFE000
_LANES = np.arange(WARP)[:, None]


class _Fragment:
    """A vector operand, as an array indexed by warp, lane and element."""

    def __init__(self, site: Site, operand: Operand, type_name: str) -> None:
        self.type = type_name
        self.dtype = DTYPES[type_name]
        self._site = site
        self._word = "b64" if self.dtype.itemsize == 8 else "b32"
        self._items = site.elements(operand, self._word)[0]
        self._readers = [site.vector(item, self._word) for item in self._items]
        self.per_register = DTYPES[self._word].itemsize // self.dtype.itemsize
        self.length = self.per_register * len(self._items)

    def read(self, threads: Threads) -> Array:
        words = np.stack([read(threads) for read in self._readers], axis=1)
        return words.view(self.dtype).reshape(-1, WARP, self.length)

    def write(self, threads: Threads, elements: Array) -> None:
        rows = np.ascontiguousarray(elements).reshape(threads.count, -1).view(DTYPES[self._word])
        for item, column in zip(self._items, rows.T, strict=True):
            self._site.target(item, self._word)(threads, column)


class _Matrix(NamedTuple):
    fragment: _Fragment
    rows: int
    columns: int
    places: Array  # by lane and element: row * columns + column

    def read(self, threads: Threads) -> Array:
        bits, kind = self.fragment.read(threads), self.fragment.type
        values = (
            widen(bits & _TF32_BITS if kind == "tf32" else bits, kind) if is_float(kind) else bits
        )
        matrix = np.zeros((len(bits), self.rows * self.columns))
        matrix[:, self.places] = values
        return matrix.reshape(-1, self.rows, self.columns)

    def write(self, threads: Threads, matrix: Array, *, saturates: bool) -> None:
        values, kind = matrix.reshape(len(matrix), -1)[:, self.places], self.fragment.type
        if is_float(kind):
            self.fragment.write(threads, narrow(values, kind))
            return
        values = np.clip(values, -(2.0**31), 2.0**31 - 1) if saturates else values
        self.fragment.write(threads, values.astype(np.int64).astype(np.int32))


def _whole_warps(site: Site, finish: Step) -> Step:
    def checked(threads: Threads) -> None:
        if threads.count % WARP or np.any(threads.lanes.reshape(-1, WARP) % WARP != _LANES.T):
            raise FaultError(f"{site.name} needs all 32 threads of a warp")
        finish(threads)

    return warp_wide(site, site, WHOLE_WARP, checked)


def _shape(site: Site) -> dict[str, tuple[int, int]]:
    """The rows and columns of each matrix of d = a * b + c."""
    match = next(filter(None, map(_SHAPE.fullmatch, site.modifiers)), None)
    if not match or site.has("sp", "sp::ordered_metadata", "block_scale", "s4", "u4", "b1"):
        raise UnsupportedError
    m, n, k = map(int, match.groups())
    return {"a": (m, k), "b": (k, n), "c": (m, n), "d": (m, n)}


def _transposed(tiles: Array) -> Array:
    """Transpose 8x8 tiles that are indexed by warp, lane, tile and element."""
    warps, _, count, _ = tiles.shape
    square = tiles.transpose(0, 2, 1, 3).reshape(warps, count, 8, 8).swapaxes(2, 3)
    return square.reshape(warps, count, WARP, 2).transpose(0, 2, 1, 3)


@compiles("movmatrix")
def _transpose(site: Site) -> Step:
    target, source = (_Fragment(site, operand, "b16") for operand in site.operands)
    return _whole_warps(
        site, lambda threads: target.write(threads, _transposed(source.read(threads)[:, :, None]))
    )


@compiles("ldmatrix", "stmatrix")
def _move_tiles(site: Site) -> Step:
    if not site.has("m8n8") or site.type != "b16":
        raise UnsupportedError
    loads = site.name == "ldmatrix"
    fragment = _Fragment(site, site.operands[not loads], "b16")
    address = site.address(site.operands[loads], site.space)
    count = fragment.length // 2
    # Lane 8t + r gives the address of row r of tile t.
    element = (2 * _LANES + np.arange(2))[:, None, :]
    row, column = divmod(element, 8)[:: -1 if site.has("trans") else 1]
    row = row + 8 * np.arange(count)[:, None]

    def finish(threads: Threads) -> None:
        memory = threads.batch.memory
        giving = threads.lanes % WARP < 8 * count
        addresses = spread(address(threads), threads.count)[giving]
        rows = locate(threads.batch, threads.lanes[giving], site.space, addresses, 16)
        offsets = rows.reshape(-1, 8 * count)[:, row] + 2 * column
        if loads:
            fragment.write(threads, memory.load(offsets, fragment.dtype))
        else:
            memory.store(offsets, fragment.read(threads).reshape(offsets.shape))
            memory.changes += 1

    return _whole_warps(site, finish)


def _multiply(site: Site, d: _Matrix, a: _Matrix, b: _Matrix, c: _Matrix) -> Step:
    saturates = site.has("satfinite")

    def finish(threads: Threads) -> None:
        d.write(threads, a.read(threads) @ b.read(threads) + c.read(threads), saturates=saturates)

    return _whole_warps(site, finish)


def _mma_matrix(site: Site, role: str, operand: Operand, type_name: str) -> _Matrix:
    """The layouts that the PTX manual gives for `mma`."""
    fragment = _Fragment(site, operand, type_name)
    rows, columns = _shape(site)[role]
    if fragment.length * WARP != rows * columns:
        raise UnsupportedError
    run = fragment.per_register if role in "ab" else 2
    piece, within = divmod(np.arange(fragment.length), run)
    group, along = _LANES // 4, _LANES % 4 * run + within
    if role == "b":
        row, column = along + piece * 4 * run, group
    else:
        bands = rows // 8
        row, column = group + piece % bands * 8, along + piece // bands * 4 * run
    return _Matrix(fragment, rows, columns, row * columns + column)


@compiles("mma")
def _mma(site: Site) -> Step:
    parts = zip("dabc", site.operands, site.types, strict=True)
    return _multiply(site, *(_mma_matrix(site, *part) for part in parts))


def _wmma_matrix(site: Site, role: str, operand: Operand, type_name: str) -> _Matrix:
    """A fragment's layout is opaque. Here lanes hold consecutive elements, repeated to fill it."""
    fragment = _Fragment(site, operand, type_name)
    rows, columns = _shape(site)[role]
    places = (_LANES * fragment.length + np.arange(fragment.length)) % (rows * columns)
    return _Matrix(fragment, rows, columns, places)


@compiles("wmma")
def _wmma(site: Site) -> Step:
    if site.has("mma"):
        types = site.types if len(site.types) == 4 else [site.types[0], "f16", "f16", site.type]
        parts = zip("dabc", site.operands, types, strict=True)
        return _multiply(site, *(_wmma_matrix(site, *part) for part in parts))
    loads, by_rows = site.has("load"), site.has("row")
    matrix = _wmma_matrix(site, site.choice(tuple("abcd")), site.operands[not loads], site.type)
    fragment, size = matrix.fragment, matrix.fragment.dtype.itemsize
    address = site.address(site.operands[loads], site.space)
    major, minor = divmod(matrix.places, matrix.columns)[:: 1 if by_rows else -1]
    default_stride = np.array([matrix.columns if by_rows else matrix.rows])
    stride = site.source(site.operands[2], "s64") if len(site.operands) > 2 else None

    def finish(threads: Threads) -> None:
        memory = threads.batch.memory
        starts, strides = (
            spread(values, threads.count).reshape(-1, WARP, 1)
            for values in (address(threads), stride(threads) if stride else default_stride)
        )
        addresses = (starts + (major * strides + minor) * size).ravel()
        lanes = threads.lanes.repeat(fragment.length)
        try:
            offsets = locate(threads.batch, lanes, site.space, addresses, size)
        except FaultError as fault:
            fault.index //= fragment.length
            raise
        if loads:
            fragment.write(threads, memory.load(offsets, fragment.dtype))
        else:
            memory.store(offsets, unsigned(fragment.read(threads).ravel()))
            memory.changes += 1

    return _whole_warps(site, finish)
