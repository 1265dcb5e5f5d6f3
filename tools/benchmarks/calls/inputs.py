"""Random CuPy arrays that are the same in each process, and need no cuRAND."""

import cupy

# SplitMix64 of the element's index.
_UNIFORM = cupy.ElementwiseKernel(
    "uint64 seed",
    "float32 x",
    """
    unsigned long long z = ((seed << 40) + i + 1) * 0x9e3779b97f4a7c15ull;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
    z = (z ^ z >> 27) * 0x94d049bb133111ebull;
    x = (z >> 41) / 8388608.0f;
    """,
    "benchmark_uniform",
)


def uniform(*shape: int, seed: int = 0) -> cupy.ndarray:
    return _UNIFORM(cupy.uint64(seed), cupy.empty(shape, "f4"))


def integers(limit: int, count: int, dtype: str = "i4", seed: int = 1) -> cupy.ndarray:
    return (uniform(count, seed=seed) * cupy.float32(limit)).astype(dtype)


def side(step: int, base: int = 4000) -> int:
    return base + 4 * step


def length(step: int, millions: int = 32) -> int:
    return millions * 1_000_000 + 1000 * step


def image(step: int, base: int = 4000, seed: int = 0) -> cupy.ndarray:
    return uniform(side(step, base), side(step, base) + 200, seed=seed)


def sparse_rows(rows: int, each: int) -> tuple[cupy.ndarray, cupy.ndarray, cupy.ndarray]:
    """The values, columns and row starts of a square matrix in CSR form."""
    band = rows // each  # one column from each band keeps a row sorted
    columns = integers(band, rows * each).reshape(rows, each) + cupy.arange(each, dtype="i4") * band
    return uniform(rows * each), columns.ravel(), cupy.arange(rows + 1, dtype="i4") * each
