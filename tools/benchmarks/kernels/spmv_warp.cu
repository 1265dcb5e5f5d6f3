// CSR, one warp for each row.
extern "C" __global__ void spmv_warp(const int* __restrict__ starts,
                                     const int* __restrict__ columns,
                                     const float* __restrict__ values, const float* __restrict__ x,
                                     float* __restrict__ y, int rows) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float sum = 0;
  for (int j = starts[row] + lane; j < starts[row + 1]; j += 32) sum += values[j] * x[columns[j]];
  for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(0xffffffff, sum, d);
  if (lane == 0) y[row] = sum;
}
