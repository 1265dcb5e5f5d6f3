// Copy and fill nodes, however they were added. Each graph fills `target` and copies `source`.
#include <dlfcn.h>

#include "cases.cuh"

static int *target, *source, *copied;
static size_t bytes;

static cudaMemsetParams fill_of(int *block) { return {block, 0, NEW, sizeof(int), bytes / 4, 1}; }

static cudaGraphExec_t captured() {
    begin_capture();
    OK(cudaMemsetAsync(target, NEW, bytes, idle));
    OK(cudaMemcpyAsync(copied, source, bytes, cudaMemcpyDeviceToDevice, idle));
    return end_capture();
}

static cudaGraphExec_t by_hand() {
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t node;
    cudaMemsetParams filling = fill_of(target);
    OK(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &filling));
    OK(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, copied, source, bytes,
                                cudaMemcpyDeviceToDevice));
    return instantiate(graph);
}

static void add_node(cudaGraph_t graph, cudaGraphNodeParams *parameters) {
    cudaGraphNode_t node;
#if CUDART_VERSION >= 13000
    OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, parameters));
#else
    OK(cudaGraphAddNode(&node, graph, nullptr, 0, parameters));
#endif
}

static cudaGraphExec_t generic() {
    cudaGraph_t graph = new_graph();
    cudaGraphNodeParams filling = {cudaGraphNodeTypeMemset}, copying = {cudaGraphNodeTypeMemcpy};
    filling.memset = {target, 0, NEW, sizeof(int), bytes / 4, 1};
    cudaMemcpy3DParms &copy = copying.memcpy.copyParams;
    copy.srcPtr = {source, bytes, bytes, 1};
    copy.dstPtr = {copied, bytes, bytes, 1};
    copy.extent = {bytes, 1, 1};
    copy.kind = cudaMemcpyDeviceToDevice;
    add_node(graph, &filling);
    add_node(graph, &copying);
    return instantiate(graph);
}

// What the nodes were made with is freed, which does no harm once they have other memory.
static cudaGraphExec_t updated() {
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t fill_node, copy_node;
    int *first;
    OK(cudaMalloc(&first, 4 * BYTES));
    cudaMemsetParams before = fill_of(first + 2 * COUNT), after = fill_of(target);
    OK(cudaGraphAddMemsetNode(&fill_node, graph, nullptr, 0, &before));
    OK(cudaGraphAddMemcpyNode1D(&copy_node, graph, nullptr, 0, copied, first, bytes,
                                cudaMemcpyDeviceToDevice));
    cudaGraphExec_t exec = instantiate(graph);
    OK(cudaGraphExecMemsetNodeSetParams(exec, fill_node, &after));
    OK(cudaGraphExecMemcpyNodeSetParams1D(exec, copy_node, copied, source, bytes,
                                          cudaMemcpyDeviceToDevice));
    OK(cudaFree(first));
    return exec;
}

static cudaGraphExec_t in_child() {
    cudaGraph_t graph = new_graph(), child = new_graph();
    cudaGraphNode_t node;
    cudaMemsetParams filling = fill_of(target);
    OK(cudaGraphAddMemsetNode(&node, child, nullptr, 0, &filling));
    OK(cudaGraphAddMemcpyNode1D(&node, child, nullptr, 0, copied, source, bytes,
                                cudaMemcpyDeviceToDevice));
    OK(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
    OK(cudaGraphDestroy(child));
    return instantiate(graph);
}

static void allocate(size_t size) {
    for (int **block : {&target, &source}) OK(cudaMalloc(block, size));  // <- buffer
    OK(cudaMalloc(&copied, 2 * BYTES));
    fill<<<1, COUNT, 0, idle>>>(source, OLD);
    bytes = BYTES;
}

// The driver refuses a node that overruns its allocation, but knows nothing of a pool's blocks.
static cudaGraphExec_t over_pool_blocks(cudaGraphExec_t (*build)()) {
    allocate(4096);
    using Declare = void (*)(uint32_t pool, int *address, uint64_t size, uint64_t extent);
    if (auto declare = (Declare)dlsym(RTLD_DEFAULT, "cucatch_pool_declare"))
        for (int *block : {target, source}) declare(0, block, BYTES, 512);  // <- buffer
    bytes += bug * sizeof(int);
    return build();
}

static cudaGraphExec_t replayed_before_free(cudaGraphExec_t (*build)(), int **block) {
    allocate(BYTES);
    cudaGraphExec_t exec = build();
    OK(cudaGraphLaunch(exec, idle));
    finish();
    if (bug) OK(cudaFree(*block));  // <- freed
    return exec;
}

static void expect_results(int filled = NEW) {
    if (bug) return;
    copy_out<<<1, COUNT, 0, idle>>>(copied, out);
    expect_out(OLD);
    copy_out<<<1, COUNT, 0, idle>>>(target, out);
    expect_out(filled);
}

// expect: out-of-bounds kernel=none size=400 actions=read+write
CASE(captured_past_the_end) {
    cudaGraphExec_t exec = over_pool_blocks(captured);  // <- use
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results(NEW * 0x01010101);
}

// expect: use-after-free kernel=none size=400
CASE(captured_fill_after_free) {
    cudaGraphExec_t exec = replayed_before_free(captured, &target);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results(NEW * 0x01010101);
}

// expect: use-after-free kernel=none size=400
CASE(captured_copy_after_free) {
    cudaGraphExec_t exec = replayed_before_free(captured, &source);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results(NEW * 0x01010101);
}

// expect: out-of-bounds kernel=none size=400 actions=read+write
CASE(by_hand_past_the_end) {
    cudaGraphExec_t exec = over_pool_blocks(by_hand);  // <- use
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(by_hand_fill_after_free) {
    cudaGraphExec_t exec = replayed_before_free(by_hand, &target);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(by_hand_copy_after_free) {
    cudaGraphExec_t exec = replayed_before_free(by_hand, &source);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: out-of-bounds kernel=none size=400 actions=read+write
CASE(generic_past_the_end) {
    cudaGraphExec_t exec = over_pool_blocks(generic);  // <- use
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(generic_fill_after_free) {
    cudaGraphExec_t exec = replayed_before_free(generic, &target);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(generic_copy_after_free) {
    cudaGraphExec_t exec = replayed_before_free(generic, &source);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: out-of-bounds kernel=none size=400 actions=read+write
CASE(updated_past_the_end) {
    cudaGraphExec_t exec = over_pool_blocks(updated);  // <- use
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(updated_fill_after_free) {
    cudaGraphExec_t exec = replayed_before_free(updated, &target);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(updated_copy_after_free) {
    cudaGraphExec_t exec = replayed_before_free(updated, &source);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: out-of-bounds kernel=none size=400 actions=read+write
CASE(in_child_past_the_end) {
    cudaGraphExec_t exec = over_pool_blocks(in_child);  // <- use
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(in_child_fill_after_free) {
    cudaGraphExec_t exec = replayed_before_free(in_child, &target);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

// expect: use-after-free kernel=none size=400
CASE(in_child_copy_after_free) {
    cudaGraphExec_t exec = replayed_before_free(in_child, &source);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_results();
}

int main(int count, char **arguments) { return run_cases(count, arguments); }
