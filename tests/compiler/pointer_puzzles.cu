// Kernels whose roots are easy to mistake. Each is clean unless `bug` is 1, and then it overflows
// on the line that names it. They run with four threads, n = 8 and m = -3.
#define KERNEL(name) \
    extern "C" __global__ void name(int* a, int* b, int* out, char** table, int n, long m, int bug)
#define CALLED __device__ __noinline__
#define T threadIdx.x

CALLED char at(long offset, char* p) { return *(char*)(offset + (long)p); }  // distance_passed
CALLED char* find(char* p, char* end, int c) {
    while (p != end && *p != c) ++p;
    return p;
}

KERNEL(negative_offset_from_memory) {
    table[T] = (char*)a + 16 - 14 * bug;
    table[8 + T] = (char*)m;
    __syncthreads();
    out[T] = *(char*)((long)table[8 + (T ^ 1)] + (long)table[T ^ 1]);  // negative_offset_from_memory
}

KERNEL(distance_passed) {
    char *start = (char*)a, *found = find(start, start + 40, 9);
    out[T] = *found + at(found - start, (char*)b + 243 + bug);
}

KERNEL(distance_joined) {
    table[T] = (char*)b + 243 + bug;
    __syncthreads();
    char *start = (char*)a, *found = find(start, start + 40, 9);
    long distance = 1;
    if (*found == 9 && n > T) distance = found - start;
    out[T] = table[T ^ 1][distance];  // distance_joined
}

KERNEL(distance_in_index) {
    long distance = b - a;
    out[T] = a[distance + T + 60 + bug];  // distance_in_index
}

KERNEL(distance_under_a_mask) {
    size_t offset = ((size_t)b - (size_t)a) & -(size_t)(T & 1);
    out[T] = ((int*)((size_t)a + offset))[T + 60 + bug];  // distance_under_a_mask
}

CALLED int load_shared(size_t address) {
    int value;
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(value) : "l"(address));  // window_from_memory
    return value;
}

KERNEL(window_from_memory) {
    __shared__ int x[4];
    x[T] = T + 5;
    table[T] = (char*)__cvta_generic_to_shared(x + T + bug);
    __syncthreads();
    out[T] = load_shared((size_t)table[T ^ 1]);
}

KERNEL(one_based_shared) {
    __shared__ int x[4], y[4];
    x[T] = T;
    y[T] = n;
    table[T] = (char*)((T & 1 ? x : y) - 1);
    __syncthreads();
    out[T] = ((int*)table[T ^ 1])[T + 1] + x[T + bug];  // one_based_shared
}

KERNEL(compressed_pointer) {
    size_t page = ((size_t)a >> 8) + b[0] - 100;
    out[T] = *(char*)(page * 256 + ((size_t)a & 255) + 16 + m);
    out[T] += b[T + 60 + bug];  // compressed_pointer
}

// These differ only in alignment, so neither may be called with the other's argument.
struct Ints { int x[4]; };
struct Longs { long x[2]; };
CALLED int first_int(Ints v, int* p) { return p[v.x[1]]; }  // similar_prototypes
CALLED int first_long(Longs v, int* p) { return p[v.x[1]]; }
__device__ int (*by_ints)(Ints, int*) = first_int;
__device__ int (*by_longs)(Longs, int*) = first_long;

KERNEL(similar_prototypes) { out[T] = by_ints({{0, 63 + bug}}, a) + by_longs({{0, n}}, b); }

#line 1 "/usr/include/library.h"
__device__ __forceinline__ int library_load(int* p, int i) { return p[i]; }
#line 87 "pointer_puzzles.cu"

KERNEL(inlined_from_a_library) {
    out[T] = library_load(a, T + 60 + bug);  // inlined_from_a_library
}
