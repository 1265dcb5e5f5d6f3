#include "library.h"

__device__ int triple_of(const int *values, int index) {
    return 3 * values[index];  // @triple
}

__global__ void increment(int *values, int count) {
    if (threadIdx.x < count) values[threadIdx.x] += 1;
}

void increment_all(int *values, int count) { increment<<<1, 1024>>>(values, count); }
