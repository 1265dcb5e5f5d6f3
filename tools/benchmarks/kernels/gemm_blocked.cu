// A 64 x 64 tile for each block and 4 x 4 in each thread's registers. Sizes are multiples of 64.
constexpr int BM = 64, BN = 64, BK = 16, TM = 4, TN = 4;

extern "C" __global__ void __launch_bounds__(256)
    gemm_blocked(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c,
                 int m, int n, int k) {
  __shared__ float as[BK][BM + 4], bs[BK][BN];
  int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
  a += blockIdx.y * BM * k;
  b += blockIdx.x * BN;
  c += blockIdx.y * BM * n + blockIdx.x * BN;
  float sum[TM][TN] = {};
  for (int t = 0; t < k; t += BK) {
#pragma unroll
    for (int r = 0; r < BM; r += 16) as[tx][ty + r] = a[(ty + r) * k + tx];
#pragma unroll
    for (int r = 0; r < BK; r += 4)
      bs[threadIdx.x / BN + r][threadIdx.x % BN] = b[(threadIdx.x / BN + r) * n + threadIdx.x % BN];
    __syncthreads();
    a += BK;
    b += BK * n;
#pragma unroll
    for (int p = 0; p < BK; ++p)
#pragma unroll
      for (int i = 0; i < TM; ++i)
#pragma unroll
        for (int j = 0; j < TN; ++j) sum[i][j] += as[p][ty * TM + i] * bs[p][tx * TN + j];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < TM; ++i)
#pragma unroll
    for (int j = 0; j < TN; ++j) c[(ty * TM + i) * n + tx * TN + j] = sum[i][j];
}
