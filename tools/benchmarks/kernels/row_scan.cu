// One warp for each row, with shuffles and a carry.
extern "C" __global__ void row_scan(const float* in, float* out, int rows, int cols) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float carry = 0;
  for (int start = 0; start < cols; start += 32) {
    int j = start + lane;
    float v = j < cols ? in[row * cols + j] : 0.f;
    for (int d = 1; d < 32; d *= 2) {
      float up = __shfl_up_sync(0xffffffff, v, d);
      if (lane >= d) v += up;
    }
    v += carry;
    if (j < cols) out[row * cols + j] = v;
    carry = __shfl_sync(0xffffffff, v, 31);
  }
}
