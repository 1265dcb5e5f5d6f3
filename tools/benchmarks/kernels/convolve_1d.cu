constexpr int RADIUS = 4;
__constant__ float taps[2 * RADIUS + 1] = {.02f, .05f, .12f, .2f, .22f, .2f, .12f, .05f, .02f};

// The block stages its window, halo included, in dynamic shared memory.
extern "C" __global__ void convolve_1d(const float* in, float* out, int n) {
  extern __shared__ float window[];
  int first = blockIdx.x * blockDim.x;
  for (int j = threadIdx.x; j < blockDim.x + 2 * RADIUS; j += blockDim.x) {
    int at = first + j - RADIUS;
    window[j] = at >= 0 && at < n ? in[at] : 0.f;
  }
  __syncthreads();
  float sum = 0;
  for (int j = 0; j <= 2 * RADIUS; ++j) sum += taps[j] * window[threadIdx.x + j];
  if (first + threadIdx.x < n) out[first + threadIdx.x] = sum;
}
