"""The programs that tools/benchmark_run.py times: `python -m benchmarks.programs NAME [FILE]`.

Each prints RESULT and then JSON. One that measures a steady state prints READY once it is warm,
and waits for its input to end.
"""

import contextlib
import hashlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

SCALE = """
extern "C" __global__ void scale(const float* x, const int* index, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[INDEX];
}"""
TILE = 16
THREADS = 80


def random(*shape: int) -> Any:
    return np.random.default_rng(shape).random(shape, np.float32)


def cupy_calls() -> Iterator[Any]:
    import cupy
    from cupyx.scipy import ndimage, special

    image, values, weights = (cupy.asarray(random(*s)) for s in [(701, 503), (100_003,), (5, 5)])
    picks = (values * 999).astype(cupy.int32)
    results = [
        *(image * 2 + 1, image.sum(axis=0), image.argmax(axis=1), cupy.cumsum(image, axis=0)),
        *(values[picks], cupy.bincount(picks), cupy.pad(image, 3, "reflect"), special.erf(image)),
        *(ndimage.correlate(image, weights), ndimage.binary_erosion(image > 0.2)),
        *(ndimage.median_filter(image, 3), ndimage.zoom(image, 1.5, order=1)),
    ]
    return (result.get() for result in results)


def numba_calls() -> Iterator[Any]:
    np.row_stack = np.vstack  # numba-cuda 0.30 needs it, and NumPy 2.5 dropped it
    from numba import cuda, float32

    @cuda.jit
    def matmul(a, b, out):
        left, right = (
            cuda.shared.array((TILE, TILE), float32),
            cuda.shared.array((TILE, TILE), float32),
        )
        (column, row), x, y, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
        for start in range(0, a.shape[1], TILE):
            left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
            cuda.syncthreads()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            cuda.syncthreads()
        out[row, column] = total

    @cuda.jit
    def smooth(a, _, out):
        j, i = cuda.grid(2)
        if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
            out[i, j] = (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4

    @cuda.jit
    def histogram(a, b, out):
        j, i = cuda.grid(2)
        cuda.atomic.add(out, (int(a[i, j] * 100), int(b[i, j] * 100)), 1)

    @cuda.jit
    def look_up(a, b, out):
        j, i = cuda.grid(2)
        out[i, j] = a[i, int(b[i, j] * (a.shape[1] - 1))]

    a = cuda.to_device(random(512, 512))
    for kernel in (matmul, smooth, histogram, look_up):
        out = cuda.to_device(np.zeros(a.shape, np.float32))
        kernel[(512 // TILE,) * 2, (TILE, TILE)](a, a, out)
        yield out.copy_to_host()


def inductor_calls(device: str = "cuda") -> Iterator[Any]:
    import torch
    from torch.nn import functional

    x = torch.from_numpy(random(8, 3, 101, 203)).to(device)
    for function in (
        lambda x: functional.gelu(functional.layer_norm(x, x.shape[-1:])),
        lambda x: x.softmax(-1),
        lambda x: functional.interpolate(x, scale_factor=1.5, mode="bilinear"),
        lambda x: x.gather(-1, (x * 200).long()),
    ):
        # Without this, reductions are tuned by timing, and add in another order from run to run.
        yield torch.compile(function, options={"deterministic": True})(x).cpu().numpy()


def kd_tree_calls() -> Iterator[Any]:
    import cupy
    from cupyx.scipy.spatial import KDTree

    points, queries = (cupy.asarray(random(count, 3), "f8") for count in (5000, 300))
    tree = KDTree(points)
    yield from (found.get() for found in tree.query(queries, k=4))
    yield tree.query_ball_point(queries, 0.1, return_length=True).get()


def delaunay_calls() -> Iterator[Any]:
    """The triangles come in another order from run to run."""
    import cupy
    from cupyx.scipy.spatial import Delaunay

    points, queries = (cupy.asarray(random(count, 2), "f8") for count in (2000, 300))
    mesh = Delaunay(points)
    yield np.unique(np.sort(mesh.simplices.get()), axis=0)
    yield mesh.find_simplex(queries).get() >= 0


def in_stages(stages: dict[str, Callable[[], Iterator[Any]]]) -> dict[str, Any]:
    results = {}
    for name, calls in stages.items():
        start = time.perf_counter()
        digests = [hashlib.sha256(array.tobytes()).hexdigest()[:8] for array in calls()]
        results[name] = {"seconds": time.perf_counter() - start, "digests": digests}
    return results


def tour() -> dict[str, Any]:
    return in_stages({"CuPy": cupy_calls, "Numba": numba_calls, "Inductor": inductor_calls})


def spatial() -> dict[str, Any]:
    return in_stages({"KDTree": kd_tree_calls, "Delaunay": delaunay_calls})


def wait_for_turn() -> None:
    print("READY", flush=True)
    with contextlib.suppress(EOFError):
        input()


def median_seconds(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(times))


def launch(cubin: str) -> dict[str, float]:
    """Microseconds for each launch of kernels so short that the host is the limit."""
    import cupy

    kernels = {
        "proved": cupy.RawKernel(SCALE.replace("INDEX", "i"), "scale"),
        "checked": cupy.RawKernel(SCALE.replace("INDEX", "index[i]"), "scale"),
        "without PTX": cupy.RawModule(path=cubin).get_function("scale"),
    }
    x, y = cupy.ones(256, "f4"), cupy.ones(256, "f4")
    arguments = (x, cupy.arange(256, dtype="i4"), y, np.int32(256))
    proved, runtime = kernels["proved"], cupy.cuda.runtime
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    event = cupy.cuda.Event(disable_timing=True)
    # Only the proved kernel gets these, and it reads no index.
    blocks = (*(np.uint64(runtime.mallocAsync(1024, first.ptr)) for _ in range(3)), np.int32(256))
    first.synchronize()

    def launches(kernel: Any) -> None:
        for _ in range(1000):
            kernel((1,), (256,), arguments)

    def pooled(*streams: Any) -> None:
        for stream in streams * (1000 // len(streams)):
            proved((1,), (256,), blocks, stream=stream)

    def events() -> None:
        for recording, waiting in [(first, second), (second, first)] * 500:
            event.record(recording)
            waiting.wait_event(event)

    def short_lived() -> None:
        for _ in range(1000):
            block = runtime.mallocAsync(1024, first.ptr)
            proved((1,), (256,), (*blocks[:2], np.uint64(block), blocks[3]), stream=first)
            runtime.freeAsync(block, first.ptr)

    cases = {f"{name} launch": partial(launches, kernel) for name, kernel in kernels.items()}
    cases |= {
        "launch on cudaMallocAsync blocks, one stream": partial(pooled, first),
        "launch on cudaMallocAsync blocks, two streams in turn": partial(pooled, first, second),
        "event record and wait": events,
        "cudaMallocAsync, launch and cudaFreeAsync": short_lived,
    }

    def thousand(work: Callable[[], None]) -> None:
        work()
        cupy.cuda.Device().synchronize()

    for work in cases.values():
        thousand(work)
    wait_for_turn()
    return {name: median_seconds(partial(thousand, work), 15) * 1e3 for name, work in cases.items()}


def pool() -> dict[str, float]:
    """Microseconds for each use of CuPy's pool."""
    import cupy

    x, malloc = cupy.ones(256, "f4"), cupy.get_default_memory_pool().malloc
    streams = [cupy.cuda.Stream() for _ in range(THREADS)]
    threads = ThreadPoolExecutor(THREADS)
    sizes = np.random.default_rng(0).integers(1, 10_000, 2000).tolist()

    def blocks() -> None:
        for _ in range(2000):
            malloc(400)

    def arrays() -> None:
        for _ in range(2000):
            cupy.empty(100)

    def varied_arrays() -> None:
        for size in sizes:
            cupy.empty(size)

    def rounds(stream: Any, count: int = 100) -> None:
        """In each, an array is allocated, filled by a kernel and freed."""
        with stream:
            for _ in range(count):
                x + x
        stream.synchronize()

    def together(streams: list[Any]) -> None:
        list(threads.map(rounds, streams))

    null, crowd = cupy.cuda.Stream.null, f"allocate, launch and free, {THREADS} threads"
    cases = {
        "pool.malloc and free": (blocks, 2000),
        "cupy.empty and free": (arrays, 2000),
        "cupy.empty and free, sizes that vary": (varied_arrays, 2000),
        "allocate, launch and free, 1 thread": (lambda: rounds(null, 2000), 2000),
        crowd: (lambda: together([null] * THREADS), 100 * THREADS),
        f"{crowd} with a stream each": (lambda: together(streams), 100 * THREADS),
    }
    for work, _ in cases.values():
        work()
    wait_for_turn()
    return {name: median_seconds(work, 3) / count * 1e6 for name, (work, count) in cases.items()}


def jax_step() -> dict[str, float]:
    """A step of gradient descent on a network of four layers."""
    import jax

    def loss(layers: list[Any], x: Any) -> Any:
        for weights in layers:
            x = jax.nn.gelu(jax.nn.standardize(x @ weights))
        return -jax.nn.log_softmax(x)[:, 0].mean()

    @jax.jit
    def descend(layers: list[Any], x: Any) -> list[Any]:
        return [w - 0.01 * g for w, g in zip(layers, jax.grad(loss)(layers, x), strict=True)]

    layers, x = jax.device_put(([random(512, 512) - 0.5] * 4, random(2048, 512)))

    def step() -> None:
        layers[:] = jax.block_until_ready(descend(layers, x))

    median_seconds(step, 5)
    wait_for_turn()
    return {"seconds": median_seconds(step, 300)}


if __name__ == "__main__":
    print("RESULT", json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
