#include "graphs/preparing.h"

#include "base/driver.h"
#include "base/locks.h"
#include "device/contexts.h"
#include "kernels/arguments.h"
#include "kernels/kernels.h"
#include "kernels/known_kernel.h"
#include "kernels/request.h"
#include "launch/launch.h"
#include "launch/node_facts.h"
#include "order/touches.h"
#include "table/entries.h"

static CUresult set_node(const Call *call, void *state) {
    const WalkedNode *node = state;
    CUDA_KERNEL_NODE_PARAMS description = {.function = call->function,
                                           .shape = node->description.kernel.shape,
                                           .parameters = call->parameters,
                                           .extra = call->extra};
    return driver.cuGraphKernelNodeSetParams_v2(node->handle, &description);
}

// A node that is added by hand gets the bounds of the last allocation node at its address. Its
// facts may be those of another with the same arguments, so they cannot show that these are right.
static bool may_have_wrong_allocation(const NodeFacts *facts, NodePlace place) {
    LOCKED(table_lock);
    for (const Touch *use = facts->uses; use < facts->uses + facts->use_count; use++) {
        const Allocation *given = allocation(use->allocation);
        const Allocation *right = allocation(graph_memory_place(place, use->address).planned);
        if (given->memory == MEMORY_GRAPH && right->memory &&
            (given->marks & MARK_OVERLAID || right->base != given->base ||
             right->size != given->size))
            return true;
    }
    return false;
}

// Makes a checked node again, with the bounds that it was first given, if its steering or its place
// in its graph is news.
void graph_prepare_node(const WalkedNode *node, void *memory) {
    Call call = call_of_node(&node->description.kernel);
    NodePlace place = {memory, node->top};
    if (node->description.type != CU_GRAPH_NODE_TYPE_KERNEL || !call.function ||
        !(node->steering || memory))
        return;
    pthread_mutex_lock(&launch_lock);
    KnownKernel *kernel = kernel_find(call.function, false);
    NodeFacts *facts = kernel && !kernel->unchecked ? facts_find(kernel, &call) : NULL;
    pthread_mutex_unlock(&launch_lock);
    if (!facts) return;
    const Verdict *earlier = &facts->verdict;
    bool is_covered = facts->context || needs_no_twin(earlier->outcome);
    bool is_steered =
        node->steering && (node->steering & ~earlier->steering || !is_twin(kernel, call.function));
    if (is_covered && (is_steered || (memory && may_have_wrong_allocation(facts, place))) &&
        context_enter(kernel->context_handle)) {
        Request request = {
            .call = call,
            .shape = node->description.kernel.shape,
            .cooperative = graph_node_has(node->handle, CU_LAUNCH_ATTRIBUTE_COOPERATIVE),
            .is_node = true,
            .steering = node->steering | earlier->steering,
            .place = place,
            .earlier = earlier};
        launch_submit(&request, set_node, (void *)node);
        context_leave();
    }
    LOCKED(launch_lock);
    facts_drop(facts);
}

// To be called before the driver takes a copy of the graph. Not under launch_lock.
void graph_prepare(CUgraph graph, Steering steering, NodePlace within) {
    graph_walk(graph, within.top, steering, graph_prepare_node, (void *)within.memory);
}
