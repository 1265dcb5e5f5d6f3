// A three-point blur with a common bug: the last thread reads one element too many.

extern "C" __global__ void blur(float* out, const float* in, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float left = i > 0 ? in[i - 1] : 0.0f;
    float right = i < n ? in[i + 1] : 0.0f;
    out[i] = (left + in[i] + right) / 3;
}

extern "C" __global__ void blur_fixed(float* out, const float* in, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float left = i > 0 ? in[i - 1] : 0.0f;
    float right = i + 1 < n ? in[i + 1] : 0.0f;
    out[i] = (left + in[i] + right) / 3;
}
