// The runtime API's ways to launch. With an argument, each of them overflows by one element.
#include <cstdio>
#include <cstdlib>

#define MUST(call)                                                       \
    if (cudaError_t error = (call)) {                                    \
        std::printf("line %d: %s\n", __LINE__, cudaGetErrorName(error)); \
        std::exit(3);                                                    \
    }

enum Way { PLAIN, SHARED, CLUSTER, COOPERATIVE, CAPTURED, NODE, AFTER_RESET };
constexpr int kCount = 100, kSharedBytes = 60000;

template <Way way>
__global__ void fill(int *out, int count) {
    if (threadIdx.x < count) out[threadIdx.x] = way + 1;
}

static int *fresh() {
    int *out;
    MUST(cudaMalloc(&out, kCount * sizeof(int)));
    return out;
}

static void check(int *out, Way way) {
    int last;
    MUST(cudaGetLastError());
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(&last, out + kCount - 1, sizeof last, cudaMemcpyDeviceToHost));
    MUST(cudaFree(out));
    if (last != way + 1) std::exit(4);
}

static void replay(cudaGraph_t graph) {
    cudaGraphExec_t exec;
    MUST(cudaGraphInstantiate(&exec, graph));
    MUST(cudaGraphLaunch(exec, 0));
}

int main(int argc, char **) {
    int count = kCount + (argc > 1), *out = fresh();
    void *arguments[] = {&out, &count};

    cudaStream_t stream;
    cudaGraph_t graph;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    fill<CAPTURED><<<1, 128, 0, stream>>>(out, count);
    MUST(cudaStreamEndCapture(stream, &graph));
    replay(graph);
    check(out, CAPTURED);

    fill<PLAIN><<<1, 128>>>(out = fresh(), count);
    check(out, PLAIN);

    MUST(cudaFuncSetAttribute(fill<SHARED>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              kSharedBytes));
    fill<SHARED><<<1, 128, kSharedBytes>>>(out = fresh(), count);
    check(out, SHARED);

    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    int has_clusters;
    MUST(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0));
    cudaLaunchConfig_t config = {2, 128, 0, stream, &cluster, has_clusters ? 1u : 0u};
    MUST(cudaLaunchKernelEx(&config, fill<CLUSTER>, out = fresh(), count));
    check(out, CLUSTER);

    out = fresh();
    MUST(cudaLaunchCooperativeKernel((void *)fill<COOPERATIVE>, 2, 128, arguments));
    check(out, COOPERATIVE);

    out = fresh();
    cudaGraphNode_t node;
    cudaKernelNodeParams given = {(void *)fill<NODE>, 1, 128, 0, arguments, nullptr}, read;
    MUST(cudaGraphCreate(&graph, 0));
    MUST(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &given));
    MUST(cudaGraphKernelNodeGetParams(node, &read));
    if (read.func != given.func) return 5;
    replay(graph);
    check(out, NODE);

    MUST(cudaDeviceReset());
    fill<AFTER_RESET><<<1, 128>>>(out = fresh(), count);
    check(out, AFTER_RESET);
}
