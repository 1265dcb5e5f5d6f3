// Usage: mistakes SCENARIO bug|clean. Tests find lines by their @names.
#include <cucatch.h>

#include <cstdio>
#include <cstring>

#define OUT_OF_LINE __attribute__((noinline))

constexpr int COUNT = 100, BYTES = COUNT * sizeof(int);

__global__ void fill(int *values, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] = i;  // @store
}

OUT_OF_LINE int *allocate(int bytes) {
    int *values = nullptr;
    cudaMalloc(&values, bytes);  // @allocate
    return values;
}

OUT_OF_LINE void launch(int *values, int count) {
    fill<<<1, 128>>>(values, count);  // @launch
    cudaDeviceSynchronize();
}

OUT_OF_LINE void release(int *values) {
    cudaFree(values);  // @free
    cudaGetLastError();
}

static void print_last(const int *values) {
    int last = -1;
    cudaError_t status = cudaMemcpy(&last, values + COUNT - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%s, last %d\n", cudaGetErrorName(status), last);
}

static void use_pool(bool overflow, bool late) {
    int *pool = allocate(4 * BYTES), *first = pool + 4, *second = first + COUNT;
    cucatch_declare_allocation(first, BYTES);  // @declare
    cucatch_declare_allocation(second, BYTES);
    launch(second, COUNT);
    launch(first, COUNT + overflow);
    cucatch_release_allocation(first);  // @release
    if (late) launch(first, COUNT);
    cucatch_release_allocation(second);
    release(pool);
}

int main(int argc, char **argv) {
    if (argc != 3) return 64;
    bool bug = !strcmp(argv[2], "bug");
    auto is = [&](const char *scenario) { return !strcmp(argv[1], scenario); };
    int host[2 * COUNT] = {};
    int *values = allocate(BYTES);
    launch(values, COUNT + (is("overflow") && bug));
    print_last(values);
    if (is("memcpy")) cudaMemcpy(values, host, BYTES + 4 * bug, cudaMemcpyHostToDevice);  // @memcpy
    if (is("memcpy-back")) cudaMemcpy(host, values + bug, BYTES, cudaMemcpyDeviceToHost);  // @back
    if (is("memset")) cudaMemsetAsync(values, 0, BYTES + bug);  // @memset
    if (is("pool-overflow") || is("pool-late")) use_pool(is("pool-overflow") && bug, is("pool-late") && bug);
    if (is("invalid-free") && bug) release(values + 1);
    if (!(is("leak") && bug)) release(values);
    if (is("double-free") && bug) release(values);
    if (is("use-after-free") && bug) launch(values, COUNT);
    cudaDeviceSynchronize();
}
