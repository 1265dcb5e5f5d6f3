// Hillis and Steele's scan, between two shared buffers.
extern "C" __global__ void block_scan(const int* in, int* out, int n) {
  __shared__ int a[256], b[256];
  int *from = a, *to = b;
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  from[t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int d = 1; d < blockDim.x; d *= 2) {
    to[t] = t >= d ? from[t] + from[t - d] : from[t];
    __syncthreads();
    int* swap = from;
    from = to;
    to = swap;
  }
  if (i < n) out[i] = from[t];
}
