// Kernels whose names begin with `shows` let the address of a kernel or a string literal be seen.
// Those with `hides` do not.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <cub/device/device_scan.cuh>
#include <thrust/execution_policy.h>
#include <thrust/fill.h>

#define KERNEL extern "C" __global__ void
#define CALLED __device__ __noinline__

using Kernel = void (*)(int *);
struct Job { int count; Kernel kernel; };
struct Sink { CALLED virtual void take(const Kernel &) {} };
struct Keeper : Sink { Kernel *to; CALLED void take(const Kernel &k) override { *to = k; } };

__global__ void child(int *p) { p[0] = 1; }
__global__ void other(int *p) { p[0] = 2; }
__global__ void relay(Kernel kernel, Kernel *to) { *to = kernel; }

CALLED void put(Kernel *to, Kernel kernel) { *to = kernel; }
CALLED void copy(Kernel *to, Kernel *const *from) { *to = **from; }
CALLED Kernel get() { return child; }
CALLED Job job(int count) { return {count, child}; }
CALLED void keep(Kernel *to, Job job) { *to = job.kernel; }
CALLED bool same(Kernel a, const Kernel &b) { return a == b; }
CALLED void start(const Kernel &kernel, int *p) { kernel<<<1, 1>>>(p); }
CALLED void run(Job job, int *p) { if (job.count > 0) job.kernel<<<job.count, 1>>>(p); }
CALLED void bytes(char *to, const char *from, int n) { while (n--) *to++ = *from++; }
CALLED Kernel nested(int depth) { return depth ? nested(depth - 1) : child; }
__device__ Kernel (*getter)() = get;
__device__ void (*putter)(Kernel *, Kernel) = put;
__device__ Kernel *volatile published;

KERNEL shows_stored(Kernel *to) { *to = child; }
KERNEL shows_compared(Kernel *to, int *p) { *p = *to == child; }
KERNEL shows_argument(Kernel *to) { put(to, child); }
KERNEL shows_result(Kernel *to) { *to = get(); }
KERNEL shows_recursion(Kernel *to, int n) { *to = nested(n); }
KERNEL shows_struct(Kernel *to) { keep(to, job(1)); }
KERNEL shows_reference(Kernel *to, int *p) { *p = same(*to, child); }
KERNEL shows_two_levels(Kernel *to) { Kernel k = child, *at = &k; copy(to, &at); }
KERNEL shows_out_parameter(Kernel *to) { Kernel k; put(&k, child); *to = k; }
KERNEL shows_either(Kernel *to, int *p) { Kernel k = other; put(*p ? to : &k, child); start(k, p); }
KERNEL shows_bytes(Kernel *to, int n) { Kernel k = child; bytes((char *)to, (char *)&k, n); }
KERNEL shows_array(Kernel *to, int n) { Kernel all[] = {child, other, child}; *to = all[n]; }
KERNEL shows_hash(int *p) { p[(size_t)get() % 7] = 1; }
KERNEL shows_atomic(unsigned long long *p) { atomicExch(p, (unsigned long long)get()); }
KERNEL shows_printed() { printf("%p\n", child); }
KERNEL shows_to_a_child(Kernel *to) { relay<<<1, 1>>>(child, to); }
KERNEL shows_indirect_result(Kernel *to) { *to = getter(); }
KERNEL shows_indirect_argument(Kernel *to) { putter(to, child); }
KERNEL shows_virtual(Sink *sink) { sink->take(child); }
KERNEL shows_published(Kernel *to) { Kernel k = child; published = &k; *to = *published; }
KERNEL shows_rebased(Kernel *to, int n) {
    Kernel all[] = {child, other};
    *(Kernel *)((size_t)to - (size_t)all + (size_t)(all + n)) = all[n];
}
KERNEL shows_in_a_fill(int *p) { cudaMemsetAsync(p, (size_t)get() >> 8, 4); }
KERNEL shows_at_the_runtimes_index(Kernel *to) {
    cudaFuncAttributes found;
    cudaFuncGetAttributes(&found, child);
    to[found.localSizeBytes] = child;
}

KERNEL hides_launched(int *p) { child<<<1, 1>>>(p); }
KERNEL hides_chosen(int *p) { (*p ? child : other)<<<1, 1>>>(p); }
KERNEL hides_array(int *p) { Kernel all[] = {child, other, child}; all[*p]<<<1, 1>>>(p); }
KERNEL hides_reference(int *p) { start(get(), p); }
KERNEL hides_out_parameter(int *p) { Kernel k; put(&k, child); start(k, p); }
KERNEL hides_struct(int *p) { run(job(*p), p); }
KERNEL hides_null_test(int *p) { if (Kernel k = get()) k<<<1, 1>>>(p); }
KERNEL hides_indirect_launch(int *p) { getter()<<<1, 1>>>(p); }
KERNEL hides_other_signature(int *p, int (*f)(int)) { *p = f(*p); }
KERNEL hides_beside_a_print(int *p) { start(child, p); printf("%d\n", *p); }
KERNEL hides_occupancy(int *p) { cudaOccupancyMaxActiveBlocksPerMultiprocessor(p, child, 32, 0); }
KERNEL hides_thrust(int *p) { thrust::fill(thrust::device, p, p + 100, 1); }
KERNEL hides_cub(int *p, void *room, size_t n) { cub::DeviceScan::ExclusiveSum(room, n, p, p, 99); }

constexpr const char *EMPTY = "empty";
struct Shape {
    CALLED virtual const char *name() { return "shape"; }
    CALLED virtual double area() { return 2; }
    CALLED virtual float *corners() { return (float *)(this + 1); }
};
struct Tagged {
    CALLED virtual void first() {}
    CALLED virtual void second() {}
    CALLED virtual void third() {}
    CALLED virtual const char *tag() { return nullptr; }
};
struct Both : Shape, Tagged { CALLED const char *tag() override { return EMPTY; } };
CALLED const char *find(const char *text, char letter) {
    while (*text && *text != letter) text++;
    return text;
}
CALLED int length(const char *text) {
    const char *end = text;
    while (*end) end++;
    return end - text;
}

KERNEL shows_literal_stored(const char **slot) { *slot = EMPTY; }
KERNEL shows_literal_compared(const char **slot, int *p) { *p = *slot == EMPTY; }
KERNEL shows_literal_returned(Shape *shape, const char **slot) { *slot = shape->name(); }
KERNEL shows_literal_by_a_member_pointer(Shape *shape, const char *(Shape::*f)(), const char **slot) {
    *slot = (shape->*f)();
}
KERNEL shows_literal_from_a_second_base(Both *both, const char **slot) {
    *slot = static_cast<Tagged *>(both)->tag();
}
KERNEL shows_literal_in_a_graph(cudaGraphDeviceNode_t node) {
    cudaGraphKernelNodeSetParam(node, 0, +EMPTY);
}
KERNEL shows_literal_from_a_table(const char **slot, int n) {
    const char *all[] = {"zero", "one", "two", "three", "four", "five", "six", EMPTY};
    *slot = all[n];
}

KERNEL hides_literal_printed(int *p) { assert(*p); printf("%s\n", *p > 1 ? "many" : EMPTY); }
KERNEL hides_literal_read(int *p) { *p = "letters"[*p] + length(EMPTY); }
KERNEL hides_literal_measured(int *p) { const char *all = "ACGT"; *p = find(all, *p) - all; }
KERNEL hides_literal_range(int *p) { for (char letter : "letters") *p += letter; }
KERNEL hides_literal_returned(Shape *shape) { printf("%s\n", shape->name()); }
KERNEL hides_literal_beside_a_pointer(Shape *shape) { *shape->corners() = 1; }
KERNEL hides_literal_beside_a_double(Shape *shape, double *p) { *p = shape->area(); }

// So that the virtual functions are compiled.
KERNEL make(Keeper *keeper, Both *both) { new (keeper) Keeper, new (both) Both; }
