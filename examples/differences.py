"""A CuPy program with one bug, which a plain run does not show: it reads one element too many."""

import cupy as cp

differences = cp.RawKernel(
    r"""
extern "C" __global__ void differences(float* out, const float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[i + 1] - x[i];
}
""",
    "differences",
)

x = cp.arange(1000, dtype=cp.float32)
out = cp.empty_like(x)
differences((4,), (256,), (out, x, cp.int32(x.size)))
print(out[:3])
