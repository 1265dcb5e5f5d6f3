// A node that drops its fixed checks after a clean replay keeps what its launch asked for.
// expect: cluster=quiet cooperative=quiet shared=quiet overlap=quiet bug=out-of-bounds
// launches: twins=2 unchecked=0 remembered=19 partly_remembered=1
#include <cooperative_groups.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

enum { BLOCKS = 4, REPLAYS = 20, LARGE = 100 << 10 };

// It runs until the next kernel has started, if that may start so early.
__global__ void wait_for_next(volatile int *started, int *overlaps) {
    cudaTriggerProgrammaticLaunchCompletion();
    for (long long start = clock64(); !*started && clock64() - start < 20000000;) continue;
    *overlaps = *started;
}

// No launch proof follows an index through floats. With `places`, one check stays.
template <bool has_places>
__global__ void look(int *seen, const int *places, float last, volatile int *started) {
    extern __shared__ int tile[];
    *started = 1;
    cudaGridDependencySynchronize();
    unsigned bytes, cluster_size;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster_size));
    volatile int *word = &tile[bytes / 4 - 1];
    *word = bytes << 8 | cooperative_groups::this_grid().is_valid() << 4 | cluster_size;
    int at = last - blockIdx.x;
    seen[has_places ? places[at] : at] = *word;  // <- culprit
}

static bool keeps_attributes(const char *mode, decltype(look<false>) *kernel, bool has_places) {
    cudaLaunchAttribute attribute = {};
    cudaLaunchConfig_t config = {BLOCKS, 1, 4, nullptr, &attribute, 1};
    cudaStreamCreate(&config.stream);
    int cluster_size = 1, is_cooperative = !strcmp(mode, "cooperative");
    bool overlaps = !strcmp(mode, "overlap");
    if (!strcmp(mode, "cluster")) {
        attribute.id = cudaLaunchAttributeClusterDimension;
        attribute.val.clusterDim = {unsigned(cluster_size = 2), 1, 1};
    } else if (is_cooperative) {
        attribute.id = cudaLaunchAttributeCooperative;
        attribute.val.cooperative = 1;
    } else if (overlaps) {
        attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attribute.val.programmaticStreamSerializationAllowed = 1;
    } else {
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, LARGE);
        config.dynamicSmemBytes = LARGE;
        config.numAttrs = 0;
    }
    int *seen, *places, *flags, host[BLOCKS] = {0, 1, 2, 3};
    cudaMalloc(&seen, sizeof host);  // <- buffer
    cudaMalloc(&places, sizeof host);
    cudaMalloc(&flags, 2 * sizeof(int));
    cudaMemcpy(places, host, sizeof host, cudaMemcpyHostToDevice);

    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaStreamBeginCapture(config.stream, cudaStreamCaptureModeGlobal);
    if (overlaps) wait_for_next<<<1, 1, 0, config.stream>>>(flags, flags + 1);
    cudaLaunchKernelEx(&config, kernel, seen, places, BLOCKS - 1.f, flags);
    cudaStreamEndCapture(config.stream, &graph);
    cudaGraphInstantiate(&exec, graph);
    cudaGraphDestroy(graph);

    int wanted = config.dynamicSmemBytes << 8 | is_cooperative << 4 | cluster_size;
    int overlapped[REPLAYS], late_overlaps = 0;
    for (int replay = 0; replay < REPLAYS; replay++) {
        cudaMemset(seen, 0, sizeof host);
        cudaMemset(flags, 0, 2 * sizeof(int));
        if (has_places && !strcmp(mode, "bug") && replay == REPLAYS - 1) {
            cudaMemcpy(places, &(host[0] = BLOCKS), sizeof(int), cudaMemcpyHostToDevice);
            return !cudaGraphLaunch(exec, config.stream);
        }
        cudaDeviceSynchronize();
        usleep(10000);  // a twin is loaded only on an idle device
        cudaError_t status = cudaGraphLaunch(exec, config.stream);
        status = status ? status : cudaMemcpy(host, seen, sizeof host, cudaMemcpyDeviceToHost);
        if (status || host[0] != wanted || host[BLOCKS - 1] != wanted)
            return !printf("wrong: replay %d saw %#x, %s\n", replay, host[0],
                           cudaGetErrorName(status));
        cudaMemcpy(&overlapped[replay], flags + 1, sizeof(int), cudaMemcpyDeviceToHost);
        late_overlaps += replay >= REPLAYS / 2 && overlapped[replay];
    }
    if (overlaps && !late_overlaps)
        return !printf("wrong: no overlap, and at the first replay %d\n", overlapped[0]);
    return true;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "shared";
    if (!keeps_attributes(mode, look<false>, false) || !keeps_attributes(mode, look<true>, true) ||
        cudaDeviceSynchronize())
        return 3;
    puts("ok");
}
