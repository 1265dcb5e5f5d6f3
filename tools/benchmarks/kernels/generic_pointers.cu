__device__ __noinline__ float horner(const float* coefficients, int count, float x) {
  float sum = 0;
  for (int j = 0; j < count; ++j) sum = sum * x + coefficients[j];
  return sum;
}

// One function is handed global, shared and local pointers.
extern "C" __global__ void generic_pointers(const float* in, const float* coefficients, int count,
                                            float* out, int n) {
  __shared__ float halved[32];
  if (threadIdx.x < count) halved[threadIdx.x] = coefficients[threadIdx.x] / 2;
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float x = in[i], own[4] = {x, 1 - x, x * x, 1};
  out[i] = horner(coefficients, count, x) + horner(halved, count, x) + horner(own, 4, x);
}
