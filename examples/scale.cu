extern "C" __global__ void scale(float* x, int n)
{
#pragma unroll 1
    for (int i = threadIdx.x; i <= n; i += blockDim.x)
        x[i] *= 3;
}
