"""Bugs in Numba programs, and their clean versions."""

import os
import sys

import cases
import numpy as np

if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack  # numba-cuda 0.30 needs it, and NumPy 2.5 dropped it

if "allocates" in sys.argv:
    os.environ["NUMBA_CUDA_ENABLE_NRT"] = "1"

from numba import cuda, float32

N = 100


@cuda.jit(cache=True)
def interpolate(table, positions, out, last):
    i = cuda.grid(1)
    if i < out.size:
        low = int(positions[i])
        weight = positions[i] - low
        above = table[min(low + 1, last)]  # BUG zero_weight
        out[i] = table[low] * (1 - weight) + above * weight


def zero_weight(bug):
    values = np.arange(N, dtype=np.float32)
    table, out = cuda.to_device(values), cuda.device_array(N, np.float32)
    interpolate[1, 128](table, table, out, N if bug else N - 1)
    return out.copy_to_host(), values


@cuda.jit
def count_nearest(points, centres, counts, default):
    point = points[cuda.threadIdx.x]
    best, distance = default, np.inf
    for k in range(centres.size):
        if abs(point - centres[k]) < distance:
            best, distance = k, abs(point - centres[k])
    cuda.atomic.add(counts, best, 1)  # BUG nan_index


def nan_index(bug):
    points = cuda.to_device(np.array([0.1, np.nan, 2.2, 0.9]))
    centres, counts = cuda.to_device(np.arange(3.0)), cuda.to_device(np.zeros(3, np.int32))
    count_nearest[1, 4](points, centres, counts, 3 if bug else 0)
    return counts.copy_to_host(), [2, 1, 1]


@cuda.jit
def reverse_rows(rows):
    row = rows[cuda.threadIdx.x]
    window = cuda.local.array(16, float32)
    for k in range(row.size):
        window[k] = row[k]  # BUG local_array
    for k in range(row.size):
        row[k] = window[row.size - 1 - k]  # BUG local_array


def local_array(bug):
    values = np.arange(4 * (24 if bug else 16), dtype=np.float32).reshape(4, -1)
    rows = cuda.to_device(values)
    reverse_rows[1, 4](rows)
    return rows.copy_to_host(), values[:, ::-1]


@cuda.jit(device=True)
def put(out, i):
    out[i] = i  # BUG cupy_array, BUG dead_array


@cuda.jit
def fill(out, n):
    if cuda.threadIdx.x < n:
        put(out, cuda.threadIdx.x)


def cupy_array(bug):
    import cupy

    out = cupy.zeros(N, cupy.float32)
    fill[1, 128](out, N + bug)
    return out.get(), np.arange(N)


def dead_array(bug):
    """The view does not keep its array alive, and Numba has only queued the free."""
    owner = cuda.device_array(N, np.float32)
    view = cuda.from_cuda_array_interface(owner.__cuda_array_interface__)
    if bug:
        del owner
    fill[1, 128](view, N)
    cuda.synchronize()
    return None if bug else view.copy_to_host(), np.arange(N)


def allocates(bug):
    """Numba's runtime is linked in, which its own line info would not survive."""

    @cuda.jit
    def through_scratch(out, i):
        scratch = np.empty(10, np.int64)
        scratch[0] = 3
        out[i] = scratch[0]  # BUG allocates

    out = cuda.to_device(np.zeros(1, np.int64))
    through_scratch[1, 1](out, int(bug))
    return out.copy_to_host(), [3]


@cuda.jit
def fill_together(out, n):
    cuda.cg.this_grid().sync()
    if cuda.grid(1) < n:
        out[cuda.grid(1)] = cuda.grid(1)  # BUG grid_sync


def grid_sync(bug):
    """It is linked with libcudadevrt, which has no PTX."""
    out = cuda.device_array(N, np.float32)
    fill_together[2, 64](out, N + bug)
    return out.copy_to_host(), np.arange(N)


if __name__ == "__main__":
    cases.run(globals())
