"""Bugs in CuPy programs, and their clean versions."""

import subprocess
import tempfile
import threading
import zlib
from pathlib import Path

import cases
import cupy as cp
import numpy as np
from cupyx import jit

import cucatch

N = 100  # 400 bytes of a 512-byte block, so the pool hides small overruns


def filler(name, prefix='extern "C"', before=""):
    return f"""{before}
    {prefix} __global__ void fill(float* out, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = i;  // BUG {name}
        if (n == -{zlib.crc32(name.encode()) >> 1}) __trap();  // so that no two are one cubin
    }}"""


def fill(kernel, bug, out=None):
    out = cp.zeros(N, cp.float32) if out is None else out
    kernel((1,), (128,), (out, np.int32(N + bug)))
    return out.get(), np.arange(N)


def raw(source, name, **options):
    return cp.RawKernel(f'extern "C" __global__ void {name}{source}', name, **options)


def tail_guard(bug):
    source = """(float* x, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (GUARDED && i >= n) return;
        x[i] = 2 * i;  // BUG tail_guard
    }"""
    x = cp.zeros(N, cp.float32)
    raw(source, "twice", options=(f"-DGUARDED={not bug:d}",))((2,), (64,), (x, np.int32(N)))
    return x.get(), 2 * np.arange(N)


SUM_FOURS = """(const float4* x, float* sums) {
    float4 v = x[threadIdx.x];  // BUG vector_load, BUG misaligned_slice
    sums[threadIdx.x] = v.x + v.y + v.z + v.w;
}"""


def sum_fours(x):
    sums = cp.zeros(-(-x.size // 4), cp.float32)
    raw(SUM_FOURS, "sum_fours")((1,), (sums.size,), (x, sums))
    return sums.get(), np.full(sums.size, 4)


def vector_load(bug):
    return sum_fours(cp.ones(N + 2 * bug, cp.float32))


def misaligned_slice(bug):
    start = 1 if bug else 4
    return sum_fours(cp.ones(N + 4, cp.float32)[start : start + N])


def shared_size(bug):
    source = """(double* x) {
        extern __shared__ double tile[];
        tile[threadIdx.x] = x[threadIdx.x];  // BUG shared_size
        __syncthreads();
        x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];  // BUG shared_size
    }"""
    x = cp.arange(64, dtype=cp.float64)
    raw(source, "reverse")((1,), (64,), (x,), shared_mem=64 * (4 if bug else 8))
    return x.get(), np.arange(64)[::-1]


def host_pointer(bug):
    kernel = cp.RawKernel(filler("host_pointer"), "fill")
    if not bug:
        return fill(kernel, False)
    host = np.zeros(N, np.float32)
    kernel((1,), (128,), (np.uint64(host.ctypes.data), np.int32(N)))
    cp.cuda.Device().synchronize()
    return host, None


def read_through_table(name, bug, newer_arrays):
    source = f"""(float** rows, float* out) {{
        out[threadIdx.x] = rows[0][threadIdx.x];  // BUG {name}
    }}"""
    row, out = cp.ones(N, cp.float32), cp.zeros(N, cp.float32)
    table = cp.array([row.data.ptr], cp.uint64)
    if bug:
        del row
    newer = [cp.zeros(N, cp.float32) for _ in range(newer_arrays)]
    raw(source, name)((1,), (N,), (table, out))
    return sum(newer, out).get(), np.ones(N)


def dead_block(bug):
    return read_through_table("dead_block", bug, 0)


def reused_block(bug):
    """The pool would hand the dead array's block straight to the next one."""
    return read_through_table("reused_block", bug, 1)


def wrong_stream(bug):
    """Without the wait, the block can be reused while the other stream still writes to it."""
    side = cp.cuda.Stream(non_blocking=True)
    scratch, kept = cp.empty(N, cp.float32), cp.empty(N, cp.float32)
    with side:
        cp.RawKernel(filler("wrong_stream"), "fill")((1,), (128,), (scratch, np.int32(N)))
        cp.copyto(kept, scratch)
    if not bug:
        cp.cuda.get_current_stream().wait_event(side.record())
    del scratch
    cp.zeros(N, cp.float32)
    side.synchronize()
    return kept.get(), np.arange(N)


def elementwise(bug):
    operation = "y = x[i + shift] /* BUG elementwise */"
    kernel = cp.ElementwiseKernel("raw T x, int32 shift", "T y", operation, "shifted")
    y = kernel(cp.arange(N, dtype=cp.float32), int(bug), cp.empty(N, cp.float32))
    return y.get(), np.arange(N)


def reduction(bug):
    mapping = "x[index] /* BUG reduction */"
    kernel = cp.ReductionKernel("int32 index, raw T x", "T y", mapping, "a + b", "y = a", "0", "r")
    total = kernel(cp.arange(N + bug, dtype=cp.int32), cp.ones(N, cp.float32))
    return total.get(), N


def name_expression(bug):
    module = cp.RawModule(
        code=filler("name_expression", "template <int Unused>"), name_expressions=["fill<3>"]
    )
    return fill(module.get_function("fill<3>"), bug)


def separate_compilation(bug):
    return fill(cp.RawKernel(filler("separate_compilation"), "fill", options=("-dc",)), bug)


def cooperative(bug):
    source = filler("cooperative", before="#include <cooperative_groups.h>").replace(
        "int i =", "cooperative_groups::this_grid().sync(); int i ="
    )
    return fill(cp.RawKernel(source, "fill", enable_cooperative_groups=True), bug)


def nvcc_backend(bug):
    return fill(cp.RawKernel(filler("nvcc_backend"), "fill", backend="nvcc"), bug)


def ptx_file(bug):
    source = Path(tempfile.mkdtemp(), "fill.cu")
    source.write_text(filler("ptx_file"))
    ptx = source.with_suffix(".ptx")
    subprocess.run(["nvcc", "-ptx", "-lineinfo", source, "-o", ptx], check=True)
    return fill(cp.RawModule(path=str(ptx)).get_function("fill"), bug)


@jit.rawkernel()
def jit_fill(out, n):
    i = jit.threadIdx.x
    if i < n:
        out[i] = i


def cupyx_jit(bug):
    return fill(jit_fill, bug)


def with_allocator(allocator, name, bug):
    with cp.cuda.using_allocator(allocator):
        return fill(cp.RawKernel(filler(name), "fill"), bug)


def async_pool(bug):
    return with_allocator(cp.cuda.MemoryAsyncPool().malloc, "async_pool", bug)


def managed_pool(bug):
    return with_allocator(cp.cuda.MemoryPool(cp.cuda.malloc_managed).malloc, "managed_pool", bug)


def no_pool(bug):
    return with_allocator(None, "no_pool", bug)


def custom_allocator(bug):
    """Once the array is gone, others may use its memory without telling anyone."""
    arena = cp.cuda.Memory(4096)
    results = with_allocator(lambda _: cp.cuda.MemoryPointer(arena, 512), "custom_allocator", bug)
    cp.ndarray(512, cp.float32, cp.cuda.MemoryPointer(arena, 512))[...] = 1
    return results


def other_thread(bug):
    results = []
    kernel = cp.RawKernel(filler("other_thread"), "fill")
    thread = threading.Thread(target=lambda: results.append(fill(kernel, bug)))
    thread.start()
    thread.join()
    return results[0]


def own_pool(bug):
    block = cp.zeros(4 * N, cp.float32)[N : 2 * N]
    cucatch.declare_allocation(block.data.ptr, block.nbytes)
    results = fill(cp.RawKernel(filler("own_pool"), "fill"), bug, block)
    cucatch.release_allocation(block.data.ptr)
    return results


def graph(bug):
    """Its temporaries go back to the pool during the capture, which is no bug."""
    x, out = cp.arange(N, dtype=cp.float32), cp.zeros(N, cp.float32)
    kernel = cp.RawKernel(filler("graph"), "fill")
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kernel((1,), (128,), (out, np.int32(N + bug)))
        cp.add(out, x * 2, out=out)
        recorded = stream.end_capture()
        recorded.launch()
        recorded.launch()
        return out.get(), 3 * np.arange(N)


if __name__ == "__main__":
    cases.run(globals())
