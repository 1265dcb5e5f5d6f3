constexpr int MAX_K = 16;

// Each thread keeps the k largest values of its column in a sorted local array.
extern "C" __global__ void top_k(const float* scores, float* out, int rows, int cols, int k) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= cols) return;
  float best[MAX_K];
  for (int j = 0; j < k; ++j) best[j] = -1e30f;
  for (int row = 0; row < rows; ++row) {
    float v = scores[row * cols + col];
    if (v <= best[k - 1]) continue;
    int j = k - 1;
    for (; j > 0 && best[j - 1] < v; --j) best[j] = best[j - 1];
    best[j] = v;
  }
  for (int j = 0; j < k; ++j) out[j * cols + col] = best[j];
}
