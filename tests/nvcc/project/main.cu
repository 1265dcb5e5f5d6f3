// Usage: app [WRITE READ]. The kernel goes that many elements past its output and its input.
#include <cstdio>
#include <cstdlib>

#include "library.h"

// These bounds leave 32 registers, for the kernel and for all that it calls.
__global__ void __launch_bounds__(1024, 2) fill(int *output, const int *input, int count, int shift) {
    int i = threadIdx.x;
    if (i < count) output[i] = triple_of(input, i % 100 + shift);  // @fill
}

int main(int argc, char **argv) {
    const int count = 100;
    int *input, *output, host[count] = {};
    cudaMalloc(&input, sizeof host);
    cudaMalloc(&output, sizeof host);
    cudaMemset(input, 0, sizeof host);
    increment_all(input, count);
    fill<<<1, 1024>>>(output, input, count + (argc > 2 ? atoi(argv[1]) : 0), argc > 2 ? atoi(argv[2]) : 0);
    cudaError_t status = cudaMemcpy(host, output, sizeof host, cudaMemcpyDeviceToHost);
    printf("%s, last %d\n", cudaGetErrorName(status), host[count - 1]);
    cudaFree(input);
    cudaFree(output);
}
