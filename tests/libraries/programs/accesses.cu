// `accesses bug|clean CASE...`: each kind of access to global memory. A bug goes one step too far.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr int N = 100, LIVE_VALUES = 80;

__device__ int index_of_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void copy_values(const int *from, int *to, int count) {
    if (int i = index_of_thread(); i < count) to[i] = from[i];
}

__global__ void fill(int *values, int count) {
    if (int i = index_of_thread(); i < count) values[i] = 7;
}

__global__ void increment(int *values, int count) {
    if (int i = index_of_thread(); i < count) atomicAdd(values + i, 1);
}

__global__ void fill_row(int **rows, int count) {
    if (int i = index_of_thread(); i < count) rows[1][i] = 7;
}

// Each thread copies 16 bytes. Those beyond `bytes` are not read, and become zeros.
__global__ void stage(const int *from, int *to, int bytes) {
#if __CUDA_ARCH__ >= 800
    __shared__ int4 tile[32];
    unsigned place = __cvta_generic_to_shared(tile + threadIdx.x);
    size_t source = __cvta_generic_to_global(from + 4 * threadIdx.x);
    if (int left = bytes - 16 * threadIdx.x; left >= 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(source) : "memory");
    else
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(source), "r"(max(left, 0)) : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    reinterpret_cast<int4 *>(to)[threadIdx.x] = tile[threadIdx.x];
#endif
}

__global__ void load_in_bulk(const int *from, int *to, int bytes) {
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(16) int tile[128];
    __shared__ alignas(8) unsigned long long barrier;
    unsigned place = __cvta_generic_to_shared(tile), signal = __cvta_generic_to_shared(&barrier);
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" ::"r"(signal) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(signal), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(place), "l"(__cvta_generic_to_global(from)), "r"(bytes), "r"(signal) : "memory");
    for (int done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(signal) : "memory");
    for (int i = 0; i < N; i++) to[i] = tile[i];
#endif
}

__global__ void store_in_bulk(int *to, int bytes) {
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(16) int tile[128];
    for (int &value : tile) value = 7;
    unsigned place = __cvta_generic_to_shared(tile);
    asm volatile("fence.proxy.async;" ::: "memory");
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 ::"l"(__cvta_generic_to_global(to)), "r"(place), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
#endif
}

__device__ int kept[N];
__constant__ int step = 2;

__global__ void through_variable(int *values, int *same) {
    kept[threadIdx.x] = values[threadIdx.x] + step;
    __syncthreads();
    values[threadIdx.x] = same[N - 1 - threadIdx.x];
}

// It wants more registers than 1,024 threads can have, so a check finds none to spare.
__global__ void __launch_bounds__(1024) crowded(const volatile int *from, int *to, int shift) {
    int values[LIVE_VALUES], sum = 0;
#pragma unroll
    for (int i = 0; i < LIVE_VALUES; i++) values[i] = from[i];
#pragma unroll
    for (int i = LIVE_VALUES - 1; i >= 0; i--) sum += values[i] * from[i];
    to[threadIdx.x + shift] = sum;
}

__global__ void count_blocks(int *blocks, int *values, int count) {
    if (threadIdx.x == 0) atomicAdd(blocks, 1);
    cooperative_groups::this_grid().sync();
    if (int i = index_of_thread(); i < count) values[i] = *blocks;
}

void check(cudaError_t status) {
    if (status) printf("wrong: %s\n", cudaGetErrorName(status)), exit(3);
}

int *ones(int count) {
    int *values;
    check(cudaMalloc(&values, count * sizeof(int)));
    check(cudaMemcpy(values, std::vector<int>(count, 1).data(), count * sizeof(int), cudaMemcpyHostToDevice));
    return values;
}

bool holds(const int *values, int count, int value) {
    std::vector<int> got(count);
    check(cudaGetLastError());
    check(cudaMemcpy(got.data(), values, count * sizeof(int), cudaMemcpyDeviceToHost));
    return got == std::vector<int>(count, value);
}

int *zeros(int count) {
    int *values = ones(count);
    check(cudaMemset(values, 0, count * sizeof(int)));
    return values;
}

template <class Kernel> cudaFuncAttributes attributes_of(Kernel kernel) {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel));
    return attributes;
}

template <class Kernel> int occupancy(Kernel kernel, int threads) {
    int blocks;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
    return blocks;
}

template <class Kernel> void print_answers(Kernel kernel) {
    cudaFuncAttributes is = attributes_of(kernel);
    printf("answer: %d registers, %d threads, %zu local, %zu shared, %zu constant, %d and %d blocks\n", is.numRegs,
           is.maxThreadsPerBlock, is.localSizeBytes, is.sharedSizeBytes, is.constSizeBytes,
           occupancy(kernel, 256), occupancy(kernel, 1024));
}

bool gives_right_result(const char *name, int bug) {
    auto is = [name](const char *other) { return !strcmp(name, other); };
    if (is("read")) {
        int *from = ones(N);  // <- buffer read
        int *to = zeros(128);
        copy_values<<<2, 64>>>(from, to, N + bug);  // <- culprit read
        return holds(to, N, 1);
    }
    if (is("write")) {
        int *values = ones(N);  // <- buffer write
        fill<<<2, 64>>>(values, N + bug);  // <- culprit write
        return holds(values, N, 7);
    }
    if (is("atomic")) {
        int *values = ones(N);  // <- buffer atomic
        increment<<<2, 64>>>(values, N + bug);  // <- culprit atomic
        return holds(values, N, 2);
    }
    if (is("table")) {
        int *row = ones(N);  // <- buffer table
        int *rows[] = {nullptr, row}, **table = (int **)ones(4);
        check(cudaMemcpy(table, rows, sizeof rows, cudaMemcpyHostToDevice));
        fill_row<<<2, 64>>>(table, N + bug);  // <- culprit table
        return holds(row, N, 7);
    }
    if (is("async_copy")) {
        int *from = ones(N);  // <- buffer async_copy
        int *to = zeros(128);
        stage<<<1, N / 4 + bug>>>(from, to, 4 * N + 16 * bug);  // <- culprit async_copy
        return holds(to, N, 1);
    }
    if (is("partial_copy")) {  // one thread reads 4 of its 16 bytes, and those after it none
        int *from = ones(N + 1), *to = ones(128);
        stage<<<1, 32>>>(from, to, 4 * (N + 1));
        return holds(to, N + 1, 1) && holds(to + N + 1, 128 - N - 1, 0);
    }
    if (is("bulk_in")) {
        int *from = ones(N);  // <- buffer bulk_in
        int *to = zeros(128);
        load_in_bulk<<<1, 1>>>(from, to, 4 * N + 16 * bug);  // <- culprit bulk_in
        return holds(to, N, 1);
    }
    if (is("bulk_out")) {
        int *to = ones(N);  // <- buffer bulk_out
        store_in_bulk<<<1, 1>>>(to, 4 * N + 16 * bug);  // <- culprit bulk_out
        return holds(to, N, 7);
    }
    if (is("variable")) {
        int *values = ones(N), *same;
        check(cudaGetSymbolAddress((void **)&same, kept));
        through_variable<<<1, N>>>(values, same);
        return holds(values, N, 3);
    }
    if (is("full_block")) {
        int *from = ones(LIVE_VALUES);
        int *to = ones(1024);  // <- buffer full_block
        crowded<<<1, 1024>>>(from, to, bug);  // <- culprit full_block
        return holds(to, 1024, LIVE_VALUES) && attributes_of(crowded).numRegs == 64;
    }
    if (is("cooperative")) {
        int *values = ones(N);  // <- buffer cooperative
        int *counter = zeros(1), count = N + bug, processors;
        check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
        int blocks = processors * occupancy(count_blocks, 256);
        void *arguments[] = {&counter, &values, &count};
        check(cudaLaunchCooperativeKernel(count_blocks, blocks, 256, arguments));  // <- culprit cooperative
        return holds(values, N, blocks);
    }
    if (is("answers")) {
        print_answers(fill), print_answers(crowded), print_answers(count_blocks);
        return true;
    }
    return false;
}

int main(int count, char **arguments) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    int bug = !strcmp(arguments[1], "bug");
    for (int i = 2; i < count; i++) {
        if (!gives_right_result(arguments[i], bug) && !bug) return printf("wrong: %s\n", arguments[i]), 3;
        printf("finished %s\n", arguments[i]);
    }
}
