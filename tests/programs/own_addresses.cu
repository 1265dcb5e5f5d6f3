// The address of a kernel or a constant string has one value, whichever kernel takes it and however
// it is passed on. A kernel that only launches through it is still checked: in `bug`, that one goes
// one too far.
// expect: clean=quiet bug=out-of-bounds
// build: -rdc=true
// build: -rdc=true -G
#include <cstdio>
#include <cstring>

using Kernel = void (*)(int *);

__global__ void child(int *out) { out[0] = 9; }
__device__ Kernel known = child;
constexpr const char *EMPTY = "empty";
__device__ const char *words[2] = {EMPTY};

__device__ __noinline__ void put(Kernel *to, Kernel kernel) { *to = kernel; }
__device__ __noinline__ Kernel get() { return child; }
__device__ __noinline__ void start(const Kernel &kernel, int *out) { kernel<<<1, 1>>>(out); }

// Indices are loaded from memory, so that no launch can be proved safe.
__global__ void store(Kernel *kept, const int *index) {
    put(kept + index[0], child);
    kept[index[1]] = get();
}

__global__ void name(const int *index) { words[index[1]] = EMPTY; }

__global__ void compare(const Kernel *kept, const int *index, int *out) {
    out[1] = (kept[index[0]] == known) + (kept[index[1]] == known) + (words[0] == words[1]);
}

__global__ void parent(const int *index, int *out) {
    out[index[2]] = 5;  // <- culprit
    start(get(), out);
}

int main(int argc, char **argv) {
    int indices[] = {0, 1, argc > 1 && !strcmp(argv[1], "bug") ? 3 : 2}, *index, *out, got[3];
    Kernel *kept;
    cudaMalloc(&kept, 2 * sizeof(Kernel));
    cudaMalloc(&index, sizeof indices);
    cudaMalloc(&out, sizeof got);
    cudaMemcpy(index, indices, sizeof indices, cudaMemcpyHostToDevice);
    store<<<1, 1>>>(kept, index);
    name<<<1, 1>>>(index);
    compare<<<1, 1>>>(kept, index, out);
    parent<<<1, 1>>>(index, out);
    cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
    if (got[0] != 9 || got[1] != 3) return printf("wrong: %d, %d\n", got[0], got[1]), 3;
    puts("ok");
}
