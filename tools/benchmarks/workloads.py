"""The launch of each benchmark kernel. A function here has its kernel's name.

Every kernel is deterministic, so outputs can be compared bit for bit, and does the same work each
time that it runs on the same buffers, so it can be timed repeatedly.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from harness.launches import Buffer, Launch, table, zeros
from numpy.typing import NDArray

M = 1 << 20
THREADS = 256


class Inputs:
    """Seeded data, at full size or small enough for the simulator."""

    def __init__(self, small: bool) -> None:
        self.small = small
        self.random = np.random.default_rng(1)

    def size(self, full: int, small: int) -> int:
        return small if self.small else full

    def floats(self, count: int, *, output: bool = False) -> Buffer:
        return Buffer(self.random.random(count, np.float32), output)

    def halves(self, count: int) -> Buffer:
        return Buffer((self.random.random(count, np.float32) - 0.5).astype(np.float16))

    def integers(self, count: int, limit: int, dtype: Any = np.int32) -> NDArray[Any]:
        return self.random.integers(0, limit, count, dtype)

    def resident_grid(self) -> tuple[int]:
        """For grid-stride loops: about as many blocks as a large GPU holds at once."""
        return (self.size(1024, 2),)

    def sparse_rows(self, rows: int, mean_length: int) -> tuple[Buffer, Buffer]:
        """CSR row starts, and columns that mostly lie near the diagonal."""
        lengths = self.integers(rows, 2 * mean_length + 1)
        starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        row_of = np.repeat(np.arange(rows, dtype=np.int32), lengths)
        return Buffer(starts), Buffer((row_of + self.integers(len(row_of), 4096)) % rows)


WORKLOADS: dict[str, Callable[[Inputs], Launch]] = {}
GROUPS: dict[str, str] = {}


def workload(group: str) -> Callable[[Callable[[Inputs], Launch]], None]:
    def register(function: Callable[[Inputs], Launch]) -> None:
        WORKLOADS[function.__name__] = function
        GROUPS[function.__name__] = group

    return register


def blocks(count: int, each: int = THREADS) -> int:
    return -(-count // each)


@workload("streaming")
def axpy(s: Inputs) -> Launch:
    n = s.size(32 * M, 1000)
    return Launch((blocks(n),), (THREADS,), (0.5, s.floats(n), s.floats(n, output=True), n))


@workload("streaming")
def triad(s: Inputs) -> Launch:
    n = s.size(16 * M, 4000)
    arguments = (zeros(n, np.float32), s.floats(n), s.floats(n), 3.0, np.uint64(n // 4))
    return Launch(s.resident_grid(), (THREADS,), arguments)


@workload("streaming")
def gather(s: Inputs) -> Launch:
    n = s.size(32 * M, 1000)
    arguments = (s.floats(n), Buffer(s.integers(n, n)), zeros(n, np.float32), n)
    return Launch((blocks(n),), (THREADS,), arguments)


@workload("streaming")
def transpose(s: Inputs) -> Launch:
    rows, cols = s.size(4000, 40), s.size(5000, 50)
    arguments = (s.floats(rows * cols), zeros(rows * cols, np.float32), rows, cols)
    return Launch((blocks(cols, 32), blocks(rows, 32)), (32, 8), arguments)


@workload("streaming")
def bias_relu(s: Inputs) -> Launch:
    batch, channels, plane = s.size(32, 2), s.size(192, 12), s.size(56 * 56, 49)
    n = batch * channels * plane
    arguments = (s.floats(n), s.floats(channels), zeros(n, np.float32), n, channels, plane)
    return Launch(s.resident_grid(), (THREADS,), arguments)


@workload("stencil")
def jacobi_2d(s: Inputs) -> Launch:
    w, h = s.size(5000, 50), s.size(4000, 20)
    arguments = (s.floats(w * h), zeros(w * h, np.float32), w, h)
    return Launch((blocks(w, 32), blocks(h, 8)), (32, 8), arguments)


@workload("stencil")
def stencil_3d(s: Inputs) -> Launch:
    x, y, z = s.size(512, 40), s.size(512, 10), s.size(80, 9)
    arguments = (s.floats(x * y * z), zeros(x * y * z, np.float32), x, y, z)
    return Launch((blocks(x, 32), blocks(y, 8)), (32, 8), arguments)


@workload("reduction")
def dot(s: Inputs) -> Launch:
    n, grid = s.size(32 * M, 3000), s.resident_grid()
    return Launch(grid, (THREADS,), (s.floats(n), s.floats(n), zeros(grid[0], np.float32), n))


@workload("reduction")
def tree_sum(s: Inputs) -> Launch:
    n = s.size(32 * M, 1500)
    grid = blocks(n, 2 * THREADS)
    arguments = (Buffer(s.integers(n, 100)), zeros(grid, np.int32), n)
    return Launch((grid,), (THREADS,), arguments, shared=4 * THREADS)


@workload("reduction")
def rms_norm(s: Inputs) -> Launch:
    rows, cols = s.size(4096, 3), s.size(4096, 600)
    arguments = (s.floats(rows * cols), s.floats(cols), zeros(rows * cols, np.float32), cols)
    return Launch((rows,), (THREADS,), arguments)


@workload("reduction")
def histogram(s: Inputs) -> Launch:
    n = s.size(64 * M, 3000)
    arguments = (Buffer(s.integers(n, 256, np.uint8)), zeros(256, np.uint32), n)
    return Launch(s.resident_grid(), (THREADS,), arguments)


@workload("scan")
def block_scan(s: Inputs) -> Launch:
    n = s.size(16 * M, 700)
    return Launch((blocks(n),), (THREADS,), (Buffer(s.integers(n, 100)), zeros(n, np.int32), n))


@workload("scan")
def row_scan(s: Inputs) -> Launch:
    rows, cols = s.size(16384, 10), s.size(1000, 100)
    arguments = (s.floats(rows * cols), zeros(rows * cols, np.float32), rows, cols)
    return Launch((blocks(32 * rows),), (THREADS,), arguments)


def _gemm(s: Inputs, n: int, tile: int, block: tuple[int, ...]) -> Launch:
    arguments = (s.floats(n * n), s.floats(n * n), zeros(n * n, np.float32), n, n, n)
    return Launch((blocks(n, tile), blocks(n, tile)), block, arguments)


@workload("GEMM")
def gemm_naive(s: Inputs) -> Launch:
    return _gemm(s, s.size(1024, 21), 16, (16, 16))


@workload("GEMM")
def gemm_tiled(s: Inputs) -> Launch:
    return _gemm(s, s.size(1024, 21), 16, (16, 16))


@workload("GEMM")
def gemm_blocked(s: Inputs) -> Launch:
    return _gemm(s, s.size(2048, 64), 64, (256,))


@workload("convolution")
def convolve_2d(s: Inputs) -> Launch:
    w, h, radius = s.size(3840, 40), s.size(2160, 10), 3
    taps = s.floats((2 * radius + 1) ** 2)
    arguments = (s.floats(w * h), taps, zeros(w * h, np.float32), w, h, radius)
    return Launch((blocks(w, 32), blocks(h, 8)), (32, 8), arguments)


@workload("convolution")
def convolve_1d(s: Inputs) -> Launch:
    n = s.size(16 * M, 700)
    arguments = (s.floats(n), zeros(n, np.float32), n)
    return Launch((blocks(n),), (THREADS,), arguments, shared=4 * (THREADS + 8))


@workload("all pairs")
def nbody(s: Inputs) -> Launch:
    n, threads = s.size(16384, 64), s.size(128, 32)
    arguments = (s.floats(4 * n), zeros(4 * n, np.float32), n)
    return Launch((n // threads,), (threads,), arguments, shared=16 * threads)


def _spmv(s: Inputs, rows: int, mean_length: int, threads_per_row: int) -> Launch:
    starts, columns = s.sparse_rows(rows, mean_length)
    values = s.floats(len(columns.data))
    arguments = (starts, columns, values, s.floats(rows), zeros(rows, np.float32), rows)
    return Launch((blocks(rows * threads_per_row),), (THREADS,), arguments)


@workload("sparse")
def spmv_scalar(s: Inputs) -> Launch:
    return _spmv(s, s.size(2 * M, 300), 8, 1)


@workload("sparse")
def spmv_warp(s: Inputs) -> Launch:
    return _spmv(s, s.size(M // 8, 20), 128, 32)


@workload("graph")
def bfs_step(s: Inputs) -> Launch:
    n = s.size(2 * M, 300)
    starts, edges = s.sparse_rows(n, 8)
    arguments = (starts, edges, Buffer(s.integers(n, 3) - 1), zeros(n, np.uint8), 1, n)
    return Launch((blocks(n),), (THREADS,), arguments)


@workload("hash table")
def hash_count(s: Inputs) -> Launch:
    capacity, n = s.size(4 * M, 512), s.size(8 * M, 1000)
    keys = np.arange(1, capacity, dtype=np.uint32) * np.uint32(40503)
    keys ^= keys >> 13
    stored = keys[: capacity // 2]
    home = (stored * np.uint32(2654435761) >> 7 & capacity - 1).astype(np.int64)
    # Inserted in the order of their home slots, each key lands at home or after its predecessor.
    order, rank = np.argsort(home), np.arange(len(stored))
    slots = np.maximum.accumulate(home[order] - rank) + rank
    filled = np.zeros(capacity, np.uint32)
    filled[slots[slots < capacity]] = stored[order][slots < capacity]
    queries = Buffer(keys[s.integers(n, len(keys))])
    arguments = (Buffer(filled), zeros(capacity, np.uint32), capacity, queries, n)
    return Launch(s.resident_grid(), (THREADS,), arguments)


@workload("search")
def binary_search(s: Inputs) -> Launch:
    size, n = s.size(M, 200), s.size(4 * M, 500)
    values, queries = Buffer(np.arange(size, dtype=np.int32) * 3), Buffer(s.integers(n, 3 * size))
    return Launch((blocks(n),), (THREADS,), (values, size, queries, zeros(n, np.int32), n))


@workload("pointers")
def pointer_table(s: Inputs) -> Launch:
    smallest = s.size(M // 4, 300)
    sizes = smallest + s.integers(s.size(48, 3), smallest)
    weights = table(*(s.floats(size, output=True) for size in sizes))
    gradients = table(*(s.floats(size) for size in sizes))
    arguments = (weights, gradients, Buffer(sizes), 0.01)
    return Launch((s.size(64, 1), len(sizes)), (THREADS,), arguments)


@workload("pointers")
def linked_list(s: Inputs) -> Launch:
    lists, length = s.size(M // 4, 100), 8
    order = s.random.permutation(lists * length).reshape(lists, length)
    nodes = Buffer(np.zeros((lists * length, 2), np.int64))
    nodes.data[:, 1] = s.integers(lists * length, 1000)
    nodes.link(2 * order[:, :-1], nodes, 16 * order[:, 1:])
    heads = Buffer(np.zeros(lists, np.int64)).link(np.arange(lists), nodes, 16 * order[:, 0])
    return Launch((blocks(lists),), (THREADS,), (heads, zeros(lists, np.int64), lists))


@workload("pointers")
def tree_search(s: Inputs) -> Launch:
    depth, n = s.size(18, 6), s.size(2 * M, 300)
    index = np.arange(1, 1 << depth)
    level = np.log2(index).astype(np.int64)
    nodes = Buffer(np.zeros((len(index), 4), np.int64))
    nodes.data[:, 2] = (2 * (index - (1 << level)) + 1) << (depth - level)
    nodes.data[:, 3] = index
    parents = index[: len(index) // 2]
    nodes.link(4 * (parents - 1), nodes, 32 * (2 * parents - 1))
    nodes.link(4 * (parents - 1) + 1, nodes, 32 * (2 * parents))
    arguments = (nodes, Buffer(s.integers(n, 2 << depth)), zeros(n, np.int64), n)
    return Launch((blocks(n),), (THREADS,), arguments)


@workload("local")
def top_k(s: Inputs) -> Launch:
    rows, cols, k = s.size(64, 20), s.size(M // 4, 100), 8
    arguments = (s.floats(rows * cols), zeros(k * cols, np.float32), rows, cols, k)
    return Launch((blocks(cols),), (THREADS,), arguments)


@workload("generic")
def generic_pointers(s: Inputs) -> Launch:
    n = s.size(8 * M, 300)
    arguments = (s.floats(n), s.floats(16), 16, zeros(n, np.float32), n)
    return Launch((blocks(n),), (THREADS,), arguments)


@workload("library")
def cub_sort(s: Inputs) -> Launch:
    n = s.size(8_000_000, 1500)
    arguments = (Buffer(s.integers(n, 1 << 32, np.uint32)), zeros(n, np.uint32), n)
    return Launch((blocks(n, 1024),), (128,), arguments)


# Triton adds two scratch pointers to every kernel, and passes null where it needs no scratch. Its
# compiler gives the dynamic shared size.
NO_SCRATCH = (np.uint64(0), np.uint64(0))


@workload("library")
def triton_softmax(s: Inputs) -> Launch:
    rows, cols = s.size(8192, 3), 2000
    arguments = (s.floats(rows * cols), zeros(rows * cols, np.float32), cols, cols)
    return Launch((rows,), (128,), (*arguments, *NO_SCRATCH))


@workload("library")
def triton_matmul(s: Inputs) -> Launch:
    n = s.size(4000, 144)
    arguments = (s.halves(n * n), s.halves(n * n), zeros(n * n, np.float16), n, n, n)
    return Launch((blocks(n, 128), blocks(n, 128)), (128,), (*arguments, *NO_SCRATCH))


@workload("library")
def triton_attention(s: Inputs) -> Launch:
    heads, n = s.size(32, 2), s.size(4000, 80)
    count = heads * n * 64
    arguments = (s.halves(count), s.halves(count), s.halves(count), zeros(count, np.float16), n)
    return Launch((blocks(n, 64), heads), (128,), (*arguments, *NO_SCRATCH))
