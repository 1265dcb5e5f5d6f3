// Every kernel here runs one block of 32 threads.
#include "common.cuh"

extern __shared__ __align__(16) unsigned char dynamic_bytes[];

KERNEL shared_halo_read(int* out, int reach) {
  __shared__ int a[32];
  a[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = a[threadIdx.x + reach];  // bug: shared_halo_read
}

KERNEL shared_loop_write(int* out, int count) {
  __shared__ int a[100];
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    a[i] = i;  // bug: shared_loop_write
  __syncthreads();
  out[threadIdx.x] = a[3 * threadIdx.x];
}

KERNEL shared_far_read(int* out, int stride) {
  __shared__ int a[32];
  a[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = a[(threadIdx.x & 1) * stride];  // bug: shared_far_read
}

KERNEL shared_underflow_atomic(int* out, int lowest) {
  __shared__ int bins[32];
  bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[lowest + (int)threadIdx.x / 4], 1);  // bug: shared_underflow_atomic
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x];
}

KERNEL shared_sibling_read(int* out, int shift) {
  __shared__ int before[32], a[32], after[32];
  int t = threadIdx.x;
  before[t] = t, a[t] = 2 * t, after[t] = 3 * t;
  __syncthreads();
  out[t] = a[t + shift];  // bug: shared_sibling_read
  out[32 + t] = before[31 - t] + after[31 - t];
}

KERNEL shared_sibling_far_write(int* out, int row) {
  __shared__ int before[256], tile[4][32], after[256];
  int t = threadIdx.x;
  before[t] = t, tile[3][t] = 0, after[t] = 3 * t;
  __syncthreads();
  tile[row][t] = t;  // bug: shared_sibling_far_write
  __syncthreads();
  out[t] = before[31 - t] + tile[3][31 - t] + after[31 - t];
}

FUNCTION int read_shared(const int* p, int i) {
  return p[i];  // bug: shared_passed_read
}

KERNEL shared_passed_read(int* out, int i) {
  __shared__ int before[32], a[32], after[32];
  int t = threadIdx.x;
  before[t] = t, a[t] = 2 * t, after[t] = 3 * t;
  __syncthreads();
  out[t] = read_shared(before, t) + read_shared(a, i) + read_shared(after, t);
}

KERNEL shared_swapped_write(int* out, int rounds, int shift) {
  __shared__ int a[32], b[32];
  int *from = a, *to = b, t = threadIdx.x;
  from[t] = to[t] = t;
  for (int r = 0; r < rounds; ++r) {
    __syncthreads();
    int v = from[31 - t];
    to[t + shift] = v + r;  // bug: shared_swapped_write
    int* swap = from;
    from = to;
    to = swap;
  }
  __syncthreads();
  out[t] = from[t];
}

KERNEL dynamic_wrong_type_write(int* out) {
  double* values = (double*)dynamic_bytes;
  values[threadIdx.x] = threadIdx.x;  // bug: dynamic_wrong_type_write
  __syncthreads();
  out[threadIdx.x] = values[threadIdx.x / 2];
}

KERNEL dynamic_into_static_read(int* out, int i) {
  __shared__ int fixed[32];
  int* values = (int*)dynamic_bytes;
  fixed[threadIdx.x] = values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int v = values[i];  // bug: dynamic_into_static_read
  out[threadIdx.x] = v + fixed[31 - threadIdx.x];
}

// Two arrays carved from one dynamic region: nothing in the PTX says where the first ends.

KERNEL carved_read(int* out, int count, int i) {
  int *keys = (int*)dynamic_bytes, *values = keys + count;
  keys[threadIdx.x] = 1, values[threadIdx.x] = 2;
  __syncthreads();
  out[threadIdx.x] = keys[i];  // bug: carved_read
}

KERNEL carved_write(int* out, int count, int i) {
  int *keys = (int*)dynamic_bytes, *values = keys + count;
  keys[threadIdx.x] = 1, values[threadIdx.x] = 2;
  __syncthreads();
  if (threadIdx.x == 0) keys[i] = 99;  // bug: carved_write
  __syncthreads();
  out[threadIdx.x] = keys[threadIdx.x] + values[threadIdx.x];
}
