// A PyTorch extension with a C entry point: torch/extension.h would take a minute to compile.
#include <cuda_runtime.h>

__global__ void double_all(const float *input, float *output, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) output[i] = 2 * input[i];  // @double
}

extern "C" int run_double_all(const float *input, float *output, int count, cudaStream_t stream) {
    double_all<<<(count + 127) / 128, 128, 0, stream>>>(input, output, count);
    return cudaGetLastError();
}
