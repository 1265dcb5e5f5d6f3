// Allocation and free nodes, in their graph and after its replay.
#include <vector>

#include "cases.cuh"

using Nodes = std::vector<cudaGraphNode_t>;

static cudaGraphNode_t add_allocation(cudaGraph_t graph, Nodes after, int count, int **block) {
    cudaGraphNode_t node;
    cudaMemAllocNodeParams allocation = {};
    allocation.poolProps.allocType = cudaMemAllocationTypePinned;
    allocation.poolProps.location = {cudaMemLocationTypeDevice, 0};
    allocation.bytesize = count * sizeof(int);
    OK(cudaGraphAddMemAllocNode(&node, graph, after.data(), after.size(), &allocation));
    *block = (int *)allocation.dptr;
    return node;
}

static cudaGraphNode_t add_free(cudaGraph_t graph, Nodes after, int *block) {
    cudaGraphNode_t node;
    OK(cudaGraphAddMemFreeNode(&node, graph, after.data(), after.size(), block));
    return node;
}

template <class First, class Second>
static cudaGraphNode_t add_kernel(cudaGraph_t graph, Nodes after, void (*kernel)(First *, Second),
                                  int threads, int *first, Second second) {
    cudaGraphNode_t node;
    void *arguments[] = {&first, &second};
    cudaKernelNodeParams launch = {(void *)kernel, 1, unsigned(threads), 0, arguments};
    OK(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &launch));
    return node;
}

static void add_edge(cudaGraph_t graph, cudaGraphNode_t from, cudaGraphNode_t to) {
#if CUDART_VERSION >= 13000
    OK(cudaGraphAddDependencies(graph, &from, &to, nullptr, 1));
#else
    OK(cudaGraphAddDependencies(graph, &from, &to, 1));
#endif
}

static int *begin_with_block() {
    int *block;
    begin_capture();
    OK(cudaMallocAsync(&block, BYTES, idle));  // <- buffer
    fill<<<1, COUNT, 0, idle>>>(block, OLD);
    return block;
}

// expect: use-after-free kernel=copy_out size=400
CASE(captured_after_the_free) {
    int *block = begin_with_block();
    if (bug) OK(cudaFreeAsync(block, idle));           // <- freed
    copy_out<OWN><<<1, COUNT, 0, idle>>>(block, out);  // <- use
    if (!bug) OK(cudaFreeAsync(block, idle));
    cudaGraphExec_t exec = end_capture();
    OK(cudaGraphLaunch(exec, idle));
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out size=400
CASE(captured_beside_the_free) {
    int *block = begin_with_block();
    order(idle, busy);
    copy_out<OWN><<<1, COUNT, 0, busy>>>(block, out);
    if (bug) OK(cudaFreeAsync(block, idle));  // <- freed
    order(busy, idle);
    if (!bug) OK(cudaFreeAsync(block, idle));
    cudaGraphExec_t exec = end_capture();
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_out(OLD);
}

// In both versions, the free node is made before the node that reads.
// expect: use-after-free kernel=copy_out size=400
CASE(built_after_the_free) {
    int *block;
    cudaGraph_t graph = new_graph();
    auto made = add_allocation(graph, {}, COUNT, &block);  // <- buffer
    auto filled = add_kernel(graph, {made}, fill<>, COUNT, block, OLD);
    auto freed = add_free(graph, {filled}, block);  // <- freed
    auto read = add_kernel(graph, {bug ? freed : filled}, copy_out<OWN>, COUNT, block, out);
    if (!bug) add_edge(graph, read, freed);
    cudaGraphExec_t exec = instantiate(graph);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out size=400
CASE(built_beside_the_free) {
    int *block;
    cudaGraph_t graph = new_graph();
    auto made = add_allocation(graph, {}, COUNT, &block);  // <- buffer
    auto filled = add_kernel(graph, {made}, fill<>, COUNT, block, OLD);
    auto read = add_kernel(graph, {filled}, copy_out<OWN>, COUNT, block, out);
    add_free(graph, {bug ? filled : read}, block);  // <- freed
    cudaGraphExec_t exec = instantiate(graph);
    OK(cudaGraphLaunch(exec, idle));  // <- use
    expect_out(OLD);
}

// Two allocations follow each other at one address, and only its edges tell which a kernel means.
static cudaGraphExec_t in_turn(void (*fill_small)(int *, int), bool small_first) {
    cudaGraph_t graph = new_graph();
    int *blocks[2], counts[2] = {small_first ? COUNT : 1000, small_first ? 1000 : COUNT};
    cudaGraphNode_t made[2], freed[2];
    for (int i = 0; i < 2; i++) {
        made[i] = add_allocation(graph, Nodes(freed, freed + i), counts[i], &blocks[i]);
        freed[i] = add_free(graph, {made[i]}, blocks[i]);
    }
    printf("the allocations %s an address\n", blocks[0] == blocks[1] ? "share" : "do not share");
    for (int i = 0; i < 2; i++) {
        bool is_small = counts[i] == COUNT;
        auto filled = add_kernel(graph, {made[i]}, is_small ? fill_small : fill<>,
                                 counts[i] + (bug && is_small), blocks[i], i ? NEW : OLD);
        add_edge(graph, add_kernel(graph, {filled}, copy_out<>, counts[i], blocks[i], out),
                 freed[i]);
    }
    return instantiate(graph);
}

// expect: out-of-bounds kernel=fill size=400
CASE(small_block_in_a_large_ones_place) {
    cudaGraphExec_t exec = in_turn(fill<OWN>, false);  // <- buffer, use
    OK(cudaGraphLaunch(exec, idle));                   // <- use
    expect_out(NEW);
}

// expect: out-of-bounds kernel=fill size=400
CASE(large_block_in_a_small_ones_place) {
    cudaGraphExec_t exec = in_turn(fill<OWN>, true);  // <- buffer, use
    OK(cudaGraphLaunch(exec, idle));                  // <- use
    expect_out(NEW);
}

// expect: use-after-free kernel=copy_out size=400
CASE(after_the_replay_that_freed_it) {
    int *block = begin_with_block();
    copy_out<<<1, COUNT, 0, idle>>>(block, out);
    OK(cudaFreeAsync(block, idle));  // <- freed
    cudaGraphExec_t exec = end_capture();
    OK(cudaGraphLaunch(exec, idle));                            // <- freed
    if (bug) copy_out<OWN><<<1, COUNT, 0, idle>>>(block, out);  // <- use
    OK(cudaGraphLaunch(exec, idle));
    expect_out(OLD);
}

static void launch_and_read(cudaGraphExec_t exec, int *block) {
    OK(cudaGraphLaunch(exec, idle));
    copy_out<<<1, COUNT, 0, idle>>>(block, out);
    expect_out(OLD);
}

// expect: use-after-free kernel=copy_out size=400
CASE(outlives_its_graph_until_free_async) {
    int *block = begin_with_block();
    cudaGraphExec_t exec = end_capture();
    for (int turn = 0; turn < 2; turn++) {
        launch_and_read(exec, block);
        OK(cudaFreeAsync(block, idle));                             // <- freed
        if (bug) copy_out<OWN><<<1, COUNT, 0, idle>>>(block, out);  // <- use
    }
}

// expect: use-after-free kernel=copy_out size=400
CASE(outlives_its_graph_until_free) {
    int *block = begin_with_block();
    cudaGraphExec_t exec = end_capture();
    for (int turn = 0; turn < 2; turn++) {
        launch_and_read(exec, block);
        OK(cudaFree(block));                                        // <- freed
        if (bug) copy_out<OWN><<<1, COUNT, 0, idle>>>(block, out);  // <- use
    }
}

// expect: use-after-free kernel=copy_out size=400
CASE(outlives_its_graph_until_another_frees_it) {
    int *block = begin_with_block();
    cudaGraphExec_t exec = end_capture();
    cudaGraph_t graph = new_graph();
    auto read = add_kernel(graph, {}, copy_out<>, COUNT, block, out);
    add_free(graph, {read}, block);  // <- freed
    cudaGraphExec_t freeing = instantiate(graph);
    for (int turn = 0; turn < 2; turn++) {
        launch_and_read(exec, block);
        OK(cudaGraphLaunch(freeing, idle));                         // <- freed
        if (bug) copy_out<OWN><<<1, COUNT, 0, idle>>>(block, out);  // <- use
        expect_out(OLD);
    }
}

// expect: use-after-free kernel=copy_out size=400
CASE(freed_by_each_launch_and_made_again) {
    int *block = begin_with_block();
    cudaGraphExec_t exec = end_capture(idle, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    for (int turn = 0; turn < 3; turn++) launch_and_read(exec, block);
    OK(cudaFreeAsync(block, idle));                             // <- freed
    if (bug) copy_out<OWN><<<1, COUNT, 0, idle>>>(block, out);  // <- use
    launch_and_read(exec, block);
    OK(cudaFreeAsync(block, idle));
}

// expect: out-of-bounds kernel=fill size=400
CASE(overflow_after_its_graph_is_destroyed) {
    int *block = begin_with_block();
    cudaGraph_t graph;
    OK(cudaStreamEndCapture(idle, &graph));
    cudaGraphExec_t exec = instantiate(graph);
    launch_and_read(exec, block);
    OK(cudaGraphExecDestroy(exec));
    OK(cudaGraphDestroy(graph));
    fill<OWN><<<1, COUNT + bug, 0, idle>>>(block, NEW);  // <- use
    copy_out<<<1, COUNT, 0, idle>>>(block, out);
    OK(cudaFreeAsync(block, idle));
    expect_out(NEW);
}

int main(int count, char **arguments) { return run_cases(count, arguments); }
