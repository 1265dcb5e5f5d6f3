"""Bugs in Triton kernels and extensions on PyTorch's tensors, and their clean versions."""

import ctypes

import cases
import numpy as np
import torch
import triton
import triton.language as tl

N = 100


def ramp(n):
    return torch.arange(n, dtype=torch.float32, device="cuda")


@triton.jit
def mark_rows(rows, stride, WIDE: tl.constexpr):
    row = tl.program_id(0)
    if WIDE:
        row = row.to(tl.int64)
    tl.store(rows + row * stride, 1)  # BUG index_wraps


def index_wraps(bug):
    rows = torch.zeros((5, 1 << 29), dtype=torch.uint8, device="cuda")
    mark_rows[(5,)](rows, rows.stride(0), WIDE=not bug)
    return rows[:, 0].cpu(), np.ones(5)


@triton.jit
def twice(source, target, limit, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + i, mask=i < limit)  # BUG wrong_mask, BUG broadcast_view
    tl.store(target + i, 2 * x, mask=i < limit)  # BUG graph_workspace, BUG autotuned


def doubled(source, limit, size=N):
    target = torch.zeros(size, device="cuda")
    twice[(1,)](source, target, limit, BLOCK=128)
    return target.cpu()


def wrong_mask(bug):
    expected = np.pad(2 * np.arange(N), (0, 20))
    return doubled(ramp(N), 120 if bug else N, size=120), expected


def broadcast_view(bug):
    view = torch.ones(1, device="cuda").expand(N)
    return doubled(view if bug else view.contiguous(), N), np.full(N, 2)


@triton.jit
def write_cache(cache, slots, SKIP_PADDING: tl.constexpr):
    slot = tl.load(slots + tl.program_id(0))
    if SKIP_PADDING:  # noqa: SIM102
        if slot < 0:
            return
    tl.store(cache + slot * 16 + tl.arange(0, 16), 1.0)  # BUG padding_slot


def padding_slot(bug):
    before = torch.zeros(128, device="cuda")  # ends just where the cache starts
    cache = torch.zeros((8, 16), device="cuda")
    write_cache[(3,)](cache, torch.tensor([0, 7, -1], device="cuda"), SKIP_PADDING=not bug)
    return (cache.sum() + before.sum()).item(), 32


@triton.jit
def sum_each(table, sums):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    values = tl.load(row + tl.arange(0, 64))  # BUG dead_tensors
    tl.store(sums + tl.program_id(0), tl.sum(values))


def dead_tensors(bug):
    sums = torch.zeros(3, device="cuda")
    rows = [torch.ones(64, device="cuda") for _ in range(3)]
    table = torch.tensor([row.data_ptr() for row in rows], device="cuda")
    if bug:
        rows.clear()
    sum_each[(3,)](table, sums)
    return sums.cpu(), np.full(3, 64)


def graph_workspace(bug):
    source, workspace = ramp(N), torch.zeros(N, device="cuda")
    doubled(source, N)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        twice[(1,)](source + 1, workspace, N, BLOCK=128)
    if bug:
        workspace = torch.zeros(10 * N, device="cuda")
    graph.replay()
    return workspace.cpu(), 2 * np.arange(1, N + 1)


def autotuned(bug):
    configs = [triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 128})]
    tuned = triton.autotune(configs, key=["limit"])(twice)
    target = torch.zeros(N, device="cuda")
    tuned[lambda meta: (triton.cdiv(N + bug, meta["BLOCK"]),)](ramp(128), target, N + bug)
    return target.cpu(), 2 * np.arange(N)


FILL = """
extern "C" __global__ void fill(float* out, int n) {
    if (threadIdx.x < n) out[threadIdx.x] = threadIdx.x;  // BUG cupy_kernel, BUG extension
}
"""


def cupy_kernel(bug):
    import cupy

    out = torch.zeros(N, device="cuda")
    cupy.RawKernel(FILL, "fill")((1,), (128,), (cupy.asarray(out), np.int32(N + bug)))
    return out.cpu(), np.arange(N)


def extension(bug):
    from torch.utils.cpp_extension import load_inline

    launcher = 'extern "C" void launch(float* out, int n) { fill<<<1, 128>>>(out, n); }'
    library = load_inline(
        f"fill_{bug:d}", "", FILL + launcher, is_python_module=False, no_implicit_headers=True
    )
    out = torch.zeros(N, device="cuda")
    ctypes.CDLL(library).launch(ctypes.c_void_p(out.data_ptr()), N + bug)
    return out.cpu(), np.arange(N)


def compiled_graphs(bug):
    """Inductor's CUDA graphs give out tensors in blocks that the allocator counts as free."""
    function = torch.compile(lambda x: (x + 1) * 2, mode="reduce-overhead")
    for _ in range(4):
        result = doubled(function(ramp(N)), N)
    return result, 4 * np.arange(1, N + 1)


if __name__ == "__main__":
    cases.run(globals())
