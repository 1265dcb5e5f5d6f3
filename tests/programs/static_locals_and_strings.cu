// Two kernels share a function's static array, and one reads a string that the other chose.
// In `static` and `string`, an access to that goes one too far. An empty file makes a link of two.
// expect: clean=quiet static=out-of-bounds string=out-of-bounds
// launches: twins=3 unchecked=0
// build: -O3
// build: -G
// build: -rdc=true
// build: -rdc=true -x=cu /dev/null
#include <cstdio>
#include <cstring>

__device__ int next(int which) {
    static int counts[2] = {10, 20};
    return ++counts[which];  // <- culprit
}

// Indices are loaded from memory, so that no launch can be proved safe.
__global__ void choose(const char **word, const int *index) {
    static int calls;
    *word = next(index[0]) + ++calls == 14 ? "second" : "first";
}

__global__ void spell(const char *const *word, const int *index, int *out) {
    out[0] = next(index[1]);
    out[1] = (*word)[index[2]];
    out[2] = "letters"[index[3]];  // <- culprit
}

int main(int, char **argv) {
    int order[4] = {0, strcmp(argv[1], "static") ? 0 : 2, 5, strcmp(argv[1], "string") ? 6 : 8};
    int *index, *out, got[3] = {};
    const char **word;
    cudaMalloc(&index, sizeof order);
    cudaMalloc(&out, sizeof got);
    cudaMalloc(&word, sizeof *word);
    cudaMemcpy(index, order, sizeof order, cudaMemcpyHostToDevice);
    for (int round = 0; round < 2; round++) choose<<<1, 1>>>(word, index);
    spell<<<1, 1>>>(word, index, out);
    cudaError_t status = cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
    if (status || got[0] != 13 || got[1] != 'd' || got[2] != 's')
        return printf("wrong: %d %d %d, %s\n", got[0], got[1], got[2], cudaGetErrorName(status)), 3;
    puts("ok");
}
