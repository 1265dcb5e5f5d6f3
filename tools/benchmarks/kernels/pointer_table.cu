// An optimiser step over many tensors, each in an allocation of its own.
extern "C" __global__ void pointer_table(float** weights, float** gradients, const int* sizes,
                                         float rate) {
  float* w = weights[blockIdx.y];
  const float* g = gradients[blockIdx.y];
  int n = sizes[blockIdx.y];
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    w[i] -= rate * g[i];
}
