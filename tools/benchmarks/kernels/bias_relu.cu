// NCHW: the channel comes from a division and a remainder.
extern "C" __global__ void bias_relu(const float* in, const float* bias, float* out, int n,
                                     int channels, int plane) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    out[i] = fmaxf(in[i] + bias[i / plane % channels], 0.f);
}
