"""Kernels in the styles that Numba's users write, and those that numba-cuda makes itself."""

import math
from typing import Any

import cupy
import numpy as np

from benchmarks.calls import Call, Make, adding_to
from benchmarks.calls.inputs import image, length, side, sparse_rows, uniform

np.row_stack = np.vstack  # numba-cuda 0.30 needs it, and NumPy 2.5 dropped it
from numba import cuda, float32, guvectorize, vectorize  # noqa: E402

CALLS: dict[str, Make] = {}
INEXACT: set[str] = set()
call = adding_to(CALLS)
TILE = 16


def on_device(*arrays: cupy.ndarray) -> list[Any]:
    """Numba would wait for the device at each launch that is given another library's array."""
    return [cuda.as_cuda_array(array) for array in arrays]


def launching(kernel: Any, blocks: Any, threads: Any, *arrays: cupy.ndarray) -> Call:
    """The last array is the result."""
    arguments = on_device(*arrays)

    def launch() -> cupy.ndarray:
        kernel[blocks, threads](*arguments)
        return arrays[-1]

    return launch


def over_tiles(kernel: Any, *arrays: cupy.ndarray) -> Call:
    blocks = tuple(math.ceil(extent / TILE) for extent in reversed(arrays[-1].shape))
    return launching(kernel, blocks, (TILE, TILE), *arrays)


def matrices(step: int) -> tuple[cupy.ndarray, ...]:
    n = side(step, 1000)
    return uniform(n, n), uniform(n, n, seed=1), cupy.zeros((n, n), "f4")


@call
def matmul(step: int) -> Call:
    return over_tiles(_matmul, *matrices(step))


@cuda.jit
def _matmul(A, B, C):
    j, i = cuda.grid(2)
    if i < C.shape[0] and j < C.shape[1]:
        total = 0.0
        for k in range(A.shape[1]):
            total += A[i, k] * B[k, j]
        C[i, j] = total


@call
def tiled_matmul(step: int) -> Call:
    return over_tiles(_tiled_matmul, *matrices(step))


@cuda.jit
def _tiled_matmul(A, B, C):
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    j, i = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, A.shape[1], TILE):
        left[y, x] = 0
        right[y, x] = 0
        if i < A.shape[0] and start + x < A.shape[1]:
            left[y, x] = A[i, start + x]
        if j < B.shape[1] and start + y < B.shape[0]:
            right[y, x] = B[start + y, j]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    if i < C.shape[0] and j < C.shape[1]:
        C[i, j] = total


@call
def grid_stride(step: int) -> Call:
    n = length(step)
    return launching(_axpy, 2048, 256, uniform(n), uniform(n, seed=1), cupy.zeros(n, "f4"))


@cuda.jit
def _axpy(x, y, out):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        out[i] = 2 * x[i] + y[i]


@call
def stencil(step: int) -> Call:
    heat = image(step, 6000)
    return over_tiles(_diffuse, heat, cupy.zeros_like(heat))


@cuda.jit
def _diffuse(u, out):
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        out[i, j] = u[i, j] + 0.1 * (around - 4 * u[i, j])


@call
def histogram(step: int) -> Call:
    return launching(_histogram, 2048, 256, uniform(length(step, 16)), cupy.zeros(4096, "i4"))


@cuda.jit
def _histogram(x, counts):
    for i in range(cuda.grid(1), x.shape[0], cuda.gridsize(1)):
        place = int(x[i] * counts.shape[0])
        if 0 <= place < counts.shape[0]:
            cuda.atomic.add(counts, place, 1)


@call
def distances(step: int) -> Call:
    n = side(step, 3000)
    return over_tiles(_distances, uniform(n, 16), cupy.zeros((n, n), "f4"))


@cuda.jit
def _distances(points, out):
    j, i = cuda.grid(2)
    count, dimensions = points.shape
    if i < count and j < count:
        total = 0.0
        for k in range(dimensions):
            total += (points[i, k] - points[j, k]) ** 2
        out[i, j] = math.sqrt(total)


@call
def csr_matvec(step: int) -> Call:
    n = 1_000_000 + 100 * step
    arrays = (*sparse_rows(n, 16), uniform(n, seed=2), cupy.zeros(n, "f4"))
    return launching(_csr_matvec, math.ceil(n / 256), 256, *arrays)


@cuda.jit
def _csr_matvec(values, columns, starts, x, y):
    row = cuda.grid(1)
    if row < y.size:
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@call
def reduce(step: int) -> Call:
    total = cupy.zeros(1, "f4")
    x, out = on_device(uniform(length(step, 16)), total)

    def add_up() -> cupy.ndarray:
        _sum(x, res=out)
        return total

    return add_up


@cuda.reduce
def _sum(a, b):
    return a + b


@call
def ufunc(step: int) -> Call:
    n = length(step)
    x, y, out = on_device(uniform(n), uniform(n, seed=1), cupy.zeros(n, "f4"))
    return lambda: _damped(x, y, out=out)


@vectorize(["float32(float32, float32)"], target="cuda")
def _damped(x, y):
    return math.exp(-x) * math.cos(y)


@call
def gufunc(step: int) -> Call:
    n = 500_000 + 100 * step
    rows, out = on_device(uniform(n, 32), cupy.zeros((n, 32), "f4"))
    return lambda: _normalise(rows, out=out)


@guvectorize(["void(float32[:], float32[:])"], "(n)->(n)", target="cuda")
def _normalise(row, out):
    total = 0.0
    for value in row:
        total += value * value
    for k in range(row.shape[0]):
        out[k] = row[k] / math.sqrt(total)
