// Compiled twice, with different options, and linked. Prints whether each half fuses a product.
#include <cstdio>

__device__ float other_half(float a, float b);

static __device__ float rest(float a, float b) {
    float result;
    asm("{ .reg .f32 t; mul.f32 t, %1, %1; add.f32 %0, t, %2; }" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

#ifndef MAIN
__device__ float other_half(float a, float b) { return rest(a, b); }
#else
// The slot is loaded from memory, so the launch cannot be proved safe.
__global__ void both(int *out, float a, float b) {
    int *slot = out + out[0];
    slot[1] = rest(a, b) != 0;  // only a fused product keeps its last bit
    slot[2] = other_half(a, b) != 0;
}

int main() {
    int *out, host[3] = {};
    cudaMalloc(&out, sizeof host);
    cudaMemset(out, 0, sizeof host);
    both<<<1, 1>>>(out, 1 + 0x1p-12f, -1 - 0x1p-11f);
    cudaError_t status = cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    printf("%s, fused %d and %d\n", cudaGetErrorName(status), host[1], host[2]);
}
#endif
