"""Thrust's and CUB's algorithms from thrust_calls.cu, on CuPy's arrays of 32-bit integers."""

import ctypes
import functools
from typing import Any

import cupy

from benchmarks.calls import Call, Make, adding_to
from benchmarks.calls.inputs import integers, length
from benchmarks.calls.thrust_build import library

CALLS: dict[str, Make] = {}
INEXACT: set[str] = set()
call = adding_to(CALLS)
SCRATCH_BYTES = 128 << 20


@functools.cache
def entry(name: str) -> Any:
    run = ctypes.CDLL(str(library(name))).run
    run.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
    run.restype = ctypes.c_char_p
    return run


def running(name: str, n: int, inputs: list[cupy.ndarray], *output_sizes: int) -> Call:
    outputs = [cupy.zeros(size, "i4") for size in output_sizes]
    scratch = cupy.empty(SCRATCH_BYTES, "u1")

    def run() -> list[cupy.ndarray]:
        pointers = [array.data.ptr for array in (*inputs, *outputs)]
        arrays = (ctypes.c_void_p * len(pointers))(*pointers)
        if problem := entry(name)(scratch.data.ptr, scratch.nbytes, n, arrays):
            raise RuntimeError(problem.decode())
        return outputs

    return run


def rising(n: int, gap: int, seed: int = 1) -> cupy.ndarray:
    """Sorted, and `gap` apart on average."""
    return cupy.arange(n, dtype="i4") * gap + integers(gap, n, seed=seed)


@call
def sort(step: int) -> Call:
    n = length(step, 16)
    return running("sort", n, [integers(2_000_000_000, n)], n)


@call
def sort_by_key(step: int) -> Call:
    n = length(step, 4)
    return running("sort_by_key", n, [integers(1 << 23, n), cupy.arange(n, dtype="i4")], n, n)


@call
def inclusive_scan(step: int) -> Call:
    n = length(step, 64)
    return running("inclusive_scan", n, [integers(16, n)], n)


@call
def copy_if(step: int) -> Call:
    n = length(step, 100)
    return running("copy_if", n, [integers(1000, n)], n)


@call
def gather(step: int) -> Call:
    n = length(step, 16)
    return running("gather", n, [integers(4_000_000, n), integers(1000, 4_000_000, seed=2)], n)


@call
def reduce_by_key(step: int) -> Call:
    n = length(step, 64)
    runs = n // 25
    return running("reduce_by_key", n, [rising(n, 4) // 100, integers(1000, n)], runs, runs)


@call
def merge(step: int) -> Call:
    n = length(step, 16)
    return running("merge", n, [rising(n, 50), rising(n, 51, seed=2)], 2 * n)


@call
def cub_reduce(step: int) -> Call:
    n = length(step, 100)
    return running("cub_reduce", n, [integers(16, n)], 1)


@call
def cub_histogram(step: int) -> Call:
    n = length(step, 100)
    return running("cub_histogram", n, [integers(1024, n)], 256)


@call
def cub_segmented_reduce(step: int) -> Call:
    n = 100_000 + 100 * step
    inputs = [integers(1000, 500 * (n + 1)), rising(n + 1, 500)]
    return running("cub_segmented_reduce", n, inputs, n)
