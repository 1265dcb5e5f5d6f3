__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);
  return v;
}

// One block for each row.
extern "C" __global__ void rms_norm(const float* __restrict__ in, const float* __restrict__ gain,
                                    float* __restrict__ out, int cols) {
  __shared__ float sums[32];
  const float* row = in + (size_t)blockIdx.x * cols;
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float sum = 0;
  for (int j = threadIdx.x; j < cols; j += blockDim.x) sum += row[j] * row[j];
  sum = warp_sum(sum);
  if (lane == 0) sums[warp] = sum;
  __syncthreads();
  sum = warp_sum(lane < blockDim.x / 32 ? sums[lane] : 0.f);
  float scale = rsqrtf(sum / cols + 1e-5f);
  for (int j = threadIdx.x; j < cols; j += blockDim.x)
    out[(size_t)blockIdx.x * cols + j] = row[j] * scale * gain[j];
}
