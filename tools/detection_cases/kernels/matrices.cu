// Warp-wide loads and stores, which no lane may skip. Every kernel here runs one warp.
#include <mma.h>

#include "common.cuh"

#define LOAD_MATRICES(v, row)                                                       \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"   \
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)                         \
               : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory")
#define STORE_MATRICES(row, v)                                                                 \
  asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(               \
                   (unsigned)__cvta_generic_to_shared(row)), "r"(v), "r"(v + 1) : "memory")

KERNEL ldmatrix_read(int* out, int first) {
  __shared__ int4 rows[32];
  int t = threadIdx.x;
  rows[t] = make_int4(t, 2 * t, 3 * t, 4 * t);
  __syncwarp();
  int4 v;
  LOAD_MATRICES(v, rows + first + t);  // bug: ldmatrix_read
  out[t] = v.x + v.y + v.z + v.w;
}

// Two matrices take their rows from lanes 0 to 15, so the other lanes' addresses do not count.
KERNEL stmatrix_write(int* out, int first) {
  __shared__ int4 rows[16];
  int t = threadIdx.x;
  STORE_MATRICES(rows + first + t, t);  // bug: stmatrix_write
  __syncwarp();
  out[t] = rows[1 + t / 4].y;
}

using Accumulator = nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float>;
constexpr auto ROW_MAJOR = nvcuda::wmma::mem_row_major;

KERNEL wmma_copy(int* out, const float* from, int from_stride, float* to, int to_stride) {
  Accumulator tile;
  nvcuda::wmma::load_matrix_sync(tile, from, from_stride, ROW_MAJOR);  // bug: wmma_read
  nvcuda::wmma::store_matrix_sync(to, tile, to_stride, ROW_MAJOR);  // bug: wmma_write
}
