extern "C" __global__ void triad(float4* __restrict__ a, const float4* __restrict__ b,
                                 const float4* __restrict__ c, float s, size_t n) {
  size_t stride = (size_t)gridDim.x * blockDim.x;
  for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
    float4 u = b[i], v = c[i];
    a[i] = make_float4(u.x + s * v.x, u.y + s * v.y, u.z + s * v.z, u.w + s * v.w);
  }
}
