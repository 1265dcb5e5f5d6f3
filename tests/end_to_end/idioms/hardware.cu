// Correct kernels that use what only a GPU has, or that only just fit on one.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
#define K extern "C" __global__ void

// Many values stay live at once, and their indices come from memory, so nothing can be proved.
template <int VALUES>
__device__ float crowded(const float* in, const int* order, int rounds) {
  float v[VALUES], sum = 0;
#pragma unroll
  for (int j = 0; j < VALUES; ++j) v[j] = in[order[j] + threadIdx.x];
#pragma unroll 1
  for (int r = 0; r < rounds; ++r) {
    float x = in[order[r] + threadIdx.x];
#pragma unroll
    for (int j = 0; j < VALUES; ++j) v[j] = v[j] * x + v[(j + 1) % VALUES];
  }
#pragma unroll
  for (int j = 0; j < VALUES; ++j) sum = sum / 2 + v[j];
  return sum;
}
K many_registers(const float* in, const int* order, float* out, int rounds) {
  out[threadIdx.x] = crowded<40>(in, order, rounds);
}
K __launch_bounds__(1024, 2) launch_bounds(const float* in, const int* order, float* out, int rounds) {
  out[threadIdx.x] = crowded<40>(in, order, rounds);
}
// The grid's barrier goes through a pointer that no allocation accounts for.
K whole_grid(const float* in, const int* order, float* out, int rounds) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, all = gridDim.x * blockDim.x;
  out[i] = crowded<16>(in, order, rounds) + blockIdx.x;
  cg::this_grid().sync();
  out[all + i] = out[all - 1 - i];
}
K all_shared_memory(int* out, int words) {
  extern __shared__ int pool[];
  for (int i = threadIdx.x; i < words; i += blockDim.x) pool[i] = i;
  __syncthreads();
  out[threadIdx.x] = pool[words - 1 - out[threadIdx.x]];
}
// Tiles wider than a warp use the shared memory that the driver reserves.
K wide_tile(int* out) {
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  out[threadIdx.x] = cg::reduce(tile, out[threadIdx.x], cg::plus<int>());
}
K two_stage(const int* in, int* out, int batches) {
  extern __shared__ int ring[];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  int w = block.size();
  for (int use = 0, fetch = 0; use < batches; ++use) {
    for (; fetch < batches && fetch < use + 2; ++fetch) {
      pipe.producer_acquire();
      cuda::memcpy_async(block, ring + fetch % 2 * w, in + fetch * w, sizeof(int) * w, pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    out[use * w + threadIdx.x] = 2 * ring[use % 2 * w + threadIdx.x];
    pipe.consumer_release();
  }
}
K with_barrier(const int4* in, int4* out, unsigned bytes) {
  __shared__ int4 tile[128];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, block.size());
  block.sync();
  cuda::memcpy_async(block, tile, in, cuda::aligned_size_t<16>(bytes), barrier);
  barrier.arrive_and_wait();
  out[threadIdx.x] = tile[127 - threadIdx.x];
}
K library_byte_atomic(char* bytes) {
  cuda::atomic_ref<char, cuda::thread_scope_device>(bytes[threadIdx.x]).fetch_add(1);
}
K sample(cudaTextureObject_t texture, float* out) {
  out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x);
}
K mapped_host_memory(const int* direct, const int* const* loaded, int* out) {
  out[threadIdx.x] = direct[threadIdx.x] + (*loaded)[threadIdx.x];
}
