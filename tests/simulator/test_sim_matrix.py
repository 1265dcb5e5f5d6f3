"""Tensor-core instructions multiply matrices as NumPy does."""

import numpy as np
import pytest
from sim_harness import compiled, launch

from cucatch.runtime.gpu import GpuDevice
from cucatch.simulator import SimDevice

SOURCE = r"""
#include <mma.h>
using namespace nvcuda::wmma;

extern "C" __global__ void by_wmma(const half *a, const half *b, float *c) {
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  load_matrix_sync(sum, c, 16, mem_row_major);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, 16, mem_row_major);
}

// b is stored by columns, so its tiles load plainly; its second half goes through a transpose.
extern "C" __global__ void by_mma(const half *a, const half *b, float *c) {
  __shared__ __align__(16) half left[256], right[256];
  int lane = threadIdx.x;
  for (int i = lane; i < 256; i += 32) {
    left[i] = a[i];
    right[i] = i < 128 ? b[i] : b[128 + i % 8 * 16 + (i - 128) / 8];
  }
  __syncwarp();
  unsigned x[4], y[2], at = __cvta_generic_to_shared(left + lane % 16 * 16 + lane / 16 * 8);
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
      : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(at) : "memory");
  for (int part = 0; part < 2; part++) {
    at = __cvta_generic_to_shared(
        part ? right + 128 + lane % 16 * 8 : right + lane % 8 * 16 + lane / 8 % 2 * 8);
    if (part) asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
        : "=r"(y[0]), "=r"(y[1]) : "r"(at) : "memory");
    else asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
        : "=r"(y[0]), "=r"(y[1]) : "r"(at) : "memory");
    float *d = c + lane / 4 * 16 + part * 8 + lane % 4 * 2;
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[128]), "+f"(d[129])
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  }
}
"""


@pytest.mark.parametrize("kernel", ["by_wmma", "by_mma"])
def test_matrix_product(backend, kernel):
    device = SimDevice() if backend == "sim" else GpuDevice()
    a, b, c = np.random.default_rng(0).integers(-8, 8, (3, 16, 16))
    result = c.astype(np.float32)
    module = device.load(compiled(SOURCE), "matrix.ptx")
    launch(device, module, kernel, a.astype(np.float16), b.astype(np.float16), result)
    assert np.array_equal(result, a @ b.T + c)
