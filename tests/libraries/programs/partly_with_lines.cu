// Three parts: a kernel, a function that it calls, and a program that loads them once they are
// linked: `partly_with_lines bug|clean CUBIN`.
#if defined(HELPER)
__device__ int twice(int value) { return 2 * value; }

#elif defined(KERNEL)
__device__ int twice(int value);

extern "C" __global__ void fill(int *values) {
    int value = twice(threadIdx.x);
    values[threadIdx.x] = value;  // <- access
}

#else
#include <cstdio>
#include <cstring>

int main(int, char **arguments) {
    cudaLibrary_t library;
    cudaKernel_t fill;
    int *values, last = 0, threads = 100 + !strcmp(arguments[1], "bug");
    cudaMalloc(&values, 100 * sizeof(int));  // <- buffer
    cudaLibraryLoadFromFile(&library, arguments[2], nullptr, nullptr, 0, nullptr, nullptr, 0);
    cudaLibraryGetKernel(&fill, library, "fill");
    void *parameters[] = {&values};
    cudaLaunchKernel((const void *)fill, 1, threads, parameters);  // <- culprit
    cudaMemcpy(&last, values + 99, sizeof last, cudaMemcpyDeviceToHost);
    if (last != 198) return printf("wrong: %d, %s\n", last, cudaGetErrorName(cudaGetLastError())), 3;
    puts("ok");
}
#endif
