// Prints what the driver says of allocations, pools and limits, and in `bug` of calls that overrun.
// expect: clean=quiet bug=out-of-bounds
// unchanged: bug
// build: -lcuda
#include <cuda.h>

#include <cstdio>
#include <cstring>

#define SHOW(value) printf("%s: %lld\n", #value, (long long)(value))

__device__ __noinline__ int descend(int *out, int depth) {
    return depth < 0 ? 0 : out[depth] = descend(out, depth - 1) + 1;
}

__global__ void recurse(int *out, int depth) { descend(out, depth); }

__global__ void take(int *out, size_t size) {
    if (malloc(size)) atomicAdd(out, 1);
}

static void describe(const char *what, CUdeviceptr address) {
    cudaPointerAttributes found = {};
    cudaError_t status = cudaPointerGetAttributes(&found, (void *)address);
    size_t size = 0, range = 0;
    CUresult by_attribute = cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
    CUresult by_range = cuMemGetAddressRange(nullptr, &range, address);
    printf("%s: %d, type %d, %d %d; %d, %zu; %d, %zu\n", what, status, found.type,
           found.devicePointer == (void *)address, found.hostPointer == (void *)address,
           by_attribute, size, by_range, range);
}

static void describe_pool(CUstream stream) {
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice, 0}};
    properties.maxSize = 256 << 20;
    cudaMemPool_t pool;
    cudaMemPoolCreate(&pool, &properties);
    void *block;
    for (size_t size : {128 << 20, 96 << 20, 4096, 100})
        SHOW(cudaMallocFromPoolAsync(&block, size, pool, stream));
    for (auto attribute : {cudaMemPoolAttrUsedMemCurrent, cudaMemPoolAttrReservedMemCurrent}) {
        size_t bytes = 0;
        cudaMemPoolGetAttribute(pool, attribute, &bytes);
        SHOW(bytes);
    }
}

static void describe_limits(int *out) {
    int taken = 0;
    recurse<<<1, 1>>>(out, 10);
    for (size_t size : {16 << 20, 16}) {
        cudaMemset(out, 0, sizeof *out);
        take<<<240, 250>>>(out, size);
        SHOW(cudaMemcpy(&taken, out, sizeof taken, cudaMemcpyDeviceToHost));
        SHOW(taken);
    }
    for (auto limit : {cudaLimitStackSize, cudaLimitMallocHeapSize}) {
        size_t bytes = 0;
        cudaDeviceGetLimit(&bytes, limit);
        SHOW(bytes);
    }
}

int main(int, char **argv) {
    const size_t size = 1000, length = size + !strcmp(argv[1], "bug");
    CUdeviceptr device, managed, pinned, large, freed;
    CUstream stream;
    CUcontext context;
    cudaStreamCreate(&stream);
    cuCtxGetCurrent(&context);
    cuMemAlloc(&large, 1 << 22), cuMemAlloc(&device, size), cuMemAlloc(&freed, size);
    cuMemAllocManaged(&managed, size, CU_MEM_ATTACH_GLOBAL), cuMemAllocHost((void **)&pinned, size);
    describe_pool(stream);
    describe_limits((int *)large);
    cuMemFree(freed);
    describe("freed", freed);
    for (CUdeviceptr address : {device, managed, pinned}) describe("last byte", address + length - 1);

    CUarray array;
    CUDA_ARRAY_DESCRIPTOR shape = {4096, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1};
    cuArrayCreate(&array, &shape);
    SHOW(cuMemcpyAtoD(device, array, 0, length));
    SHOW(cuMemcpyDtoA(array, 0, device, length));
    SHOW(cuMemcpyHtoA(array, 0, (void *)pinned, length));
    SHOW(cuMemcpyHtoD(large, (void *)pinned, length));
    SHOW(cuMemcpyDtoD(large, managed, length));
    CUDA_MEMCPY3D_BATCH_OP box = {{CU_MEMCPY_OPERAND_TYPE_POINTER, {large}},
                                  {CU_MEMCPY_OPERAND_TYPE_POINTER, {device}},
                                  {length, 1, 1},
                                  CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    SHOW(cuMemcpy3DBatchAsync(1, &box, 0, stream));

    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphCreate(&graph, 0);
    SHOW(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, (void *)device, (void *)large, length,
                                  cudaMemcpyDeviceToDevice));
    CUDA_MEMSET_NODE_PARAMS fill = {device, 0, 0, 1, length, 1};
    SHOW(cuGraphAddMemsetNode(&node, graph, nullptr, 0, &fill, context));

    CUmemLocation here = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    int read_mostly;
    SHOW(cuMemPrefetchAsync(managed, length, here, 0, stream));
    SHOW(cuMemAdvise(managed, length, CU_MEM_ADVISE_SET_READ_MOSTLY, here));
    SHOW(cuMemRangeGetAttribute(&read_mostly, 4, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, managed, length));
    void *value = &read_mostly;
    size_t room = 4, first = 0, bytes = length;
    CUmem_range_attribute attribute = CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY;
    SHOW(cuMemRangeGetAttributes(&value, &room, &attribute, 1, managed, length));
    SHOW(cuMemPrefetchBatchAsync(&managed, &bytes, 1, &here, &first, 1, 0, stream));
    SHOW(cuMemDiscardAndPrefetchBatchAsync(&managed, &bytes, 1, &here, &first, 1, 0, stream));
    SHOW(cudaMemPrefetchAsync((void *)managed, length, {cudaMemLocationTypeDevice, 0}, 0, stream));
    SHOW(cuStreamWriteValue32(stream, device + (length - 1) / 4 * 4, 1, 0));
    SHOW(cuStreamWriteValue64(stream, pinned + (length - 1) / 8 * 8, 1, 0));
    SHOW(cuStreamWaitValue32(stream, device + (length - 1) / 4 * 4, 1, CU_STREAM_WAIT_VALUE_EQ));
    SHOW(cuStreamSynchronize(stream));
    puts("ok");
}
