"""Times one call on the device, and sums up its result. It uses CuPy, whatever the family."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from benchmarks.calls import Call, Make

REPEATED, NEW, REHEARSAL, WARM = 0, range(1, 8), 8, (10, 9)  # steps, the largest first
WARM_CALLS, TIMED_CALLS = 3, 9
SHORTEST_DELAY, LONGEST_DELAY = 0.003, 0.5  # seconds

_KERNELS = cupy.RawModule(
    code="""
extern "C" __global__ void benchmark_delay(long long nanoseconds) {
  long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < nanoseconds);
}

extern "C" __global__ void benchmark_digest(const float* x, long long n, double* sums) {
  double weighted = 0, size = 0;
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    double term = x[i] * (1 + i % 1021 / 1021.0);
    weighted += term;
    size += fabs(term);
  }
  atomicAdd(sums, weighted);
  atomicAdd(sums + 1, size);
}"""
)
wait = cupy.cuda.runtime.deviceSynchronize


def _arrays(result: Any) -> Iterator[cupy.ndarray]:
    if isinstance(result, tuple | list):
        for part in result:
            yield from _arrays(part)
    else:
        is_tensor = hasattr(result, "detach")
        array = cupy.asarray(result.detach().float().flatten() if is_tensor else result)
        yield cupy.ascontiguousarray(array, "f4")


def digest(result: Any) -> list[float]:
    """A sum that is weighted by position, and the same of the absolute values."""
    sums = cupy.zeros(2, "f8")
    for array in _arrays(result):
        _KERNELS.get_function("benchmark_digest")(
            (256,), (256,), (array, np.int64(array.size), sums)
        )
    return sums.get().tolist()


def host_seconds(call: Call) -> float:
    wait()
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    wait()
    return seconds


def timed(call: Call, host: float, *, digested: bool = False) -> dict[str, Any]:
    """The device is kept busy while the host, which should need `host` seconds, queues the call.

    If the delay ends first, as it does when the call waits for the device, host time is included.
    """
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    delay = min(SHORTEST_DELAY + 2 * host, LONGEST_DELAY)
    wait()
    _KERNELS.get_function("benchmark_delay")((1,), (1,), (np.int64(delay * 1e9),))
    start.record()
    result = call()
    end.record()
    waited = start.done
    wait()
    sample = {"microseconds": 1e3 * cupy.cuda.get_elapsed_time(start, end), "waited": waited}
    return sample | {"digest": digest(result)} if digested else sample


def empty_pools() -> None:
    """Many processes share the device."""
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def warm_up(make: Make, *, brief: bool) -> None:
    for step in (REPEATED,) if brief else (*WARM, REPEATED):
        call = make(step)
        for _ in range(0 if brief else WARM_CALLS):
            host_seconds(call)
        timed(call, 0, digested=not brief)


def measure(make: Make, *, brief: bool) -> dict[str, Any]:
    if brief:
        call = make(REPEATED)
        host = host_seconds(call)
        return {"repeated": [timed(call, host)], "new": [timed(make(NEW[0]), host)]}
    host_seconds(make(WARM[0]))  # fills the pools
    new_host = host_seconds(make(REHEARSAL))
    new = [timed(make(step), new_host, digested=True) for step in NEW]
    call = make(REPEATED)
    host = min(host_seconds(call) for _ in range(WARM_CALLS))
    repeated = [timed(call, host) for _ in range(TIMED_CALLS - 1)]
    # Some calls overwrite their inputs, so the result to compare comes from fresh ones.
    repeated.append(timed(make(REPEATED), host, digested=True))
    return {"repeated": repeated, "new": new, "host_seconds": {"repeated": host, "new": new_host}}
