// Finds a graph's nodes, however deep, and what device code decides about each: whether it
// runs, as in a conditional body or a graph that a kernel launches, or what its arguments are.
#include "hook.h"

static pthread_mutex_t bodies_lock = PTHREAD_MUTEX_INITIALIZER;
static Map bodies_by_node;  // null-terminated; the driver says them only as it makes the node

void graph_note_bodies(CUgraphNode node, const CUgraph *bodies, unsigned count) {
    CUgraph *copy = memcpy(zeroed((count + 1) * sizeof *copy), bodies, count * sizeof *copy);
    LOCKED(bodies_lock);
    free((void *)map_get(&bodies_by_node, (uintptr_t)node));
    map_set(&bodies_by_node, (uintptr_t)node, (uintptr_t)copy);
}

static const CUgraph *bodies_of(CUgraphNode node) {
    LOCKED(bodies_lock);
    return (const CUgraph *)map_get(&bodies_by_node, (uintptr_t)node);
}

static bool node_has(CUgraphNode node, int attribute) {
    CUlaunchAttributeValue value = {0};
    return !driver.cuGraphKernelNodeGetAttribute(node, attribute, &value) && value.enabled;
}

Steering graph_node_steering(CUgraphNode node) {
    return node_has(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE) ? STEERS_ARGUMENTS : 0;
}

// One that cannot be read is left as zeros, which touch nothing.
static void read_node(CUgraphNode node, CUgraphNodeParams *into) {
    switch (into->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        driver.cuGraphKernelNodeGetParams_v2(node, &into->kernel);
        break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        driver.cuGraphMemcpyNodeGetParams(node, &into->copy.description);
        break;
    case CU_GRAPH_NODE_TYPE_MEMSET: driver.cuGraphMemsetNodeGetParams(node, &into->fill); break;
    case CU_GRAPH_NODE_TYPE_GRAPH: driver.cuGraphChildGraphNodeGetGraph(node, &into->child); break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        driver.cuGraphEventWaitNodeGetEvent(node, &into->event);
        break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        driver.cuGraphEventRecordNodeGetEvent(node, &into->event);
        break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
        driver.cuGraphMemAllocNodeGetParams(node, &into->allocation);
        break;
    case CU_GRAPH_NODE_TYPE_MEM_FREE: driver.cuGraphMemFreeNodeGetParams(node, &into->freed); break;
    }
}

static void walk_within(CUgraph graph, CUgraphNode owner, CUgraphNode top, Steering steering,
                        void (*visit)(const WalkedNode *, void *), void *state) {
    size_t count = 0;
    if (!graph || driver.cuGraphGetNodes(graph, NULL, &count) || !count) return;
    CUgraphNode *nodes = zeroed(count * sizeof *nodes);
    if (driver.cuGraphGetNodes(graph, nodes, &count)) count = 0;
    for (size_t i = 0; i < count; i++) {
        WalkedNode node = {nodes[i], owner ?: nodes[i], top ?: nodes[i], .steering = steering};
        int *type = &node.description.type;
        if (driver.cuGraphNodeGetType(nodes[i], type) || *type == CU_GRAPH_NODE_TYPE_EMPTY)
            continue;
        read_node(nodes[i], &node.description);
        if (*type == CU_GRAPH_NODE_TYPE_KERNEL) node.steering |= graph_node_steering(nodes[i]);
        const CUgraph *bodies =
            *type == CU_GRAPH_NODE_TYPE_CONDITIONAL ? bodies_of(nodes[i]) : NULL;
        if (*type == CU_GRAPH_NODE_TYPE_CONDITIONAL) *type = CU_GRAPH_NODE_TYPE_KERNEL;
        if (*type == CU_GRAPH_NODE_TYPE_GRAPH)
            walk_within(node.description.child, node.owner, node.top, steering, visit, state);
        else if (!bodies)
            visit(&node, state);
        for (; bodies && *bodies; bodies++)
            walk_within(*bodies, owner, node.top, steering | STEERS_RUNNING, visit, state);
    }
    free(nodes);
}

void graph_walk(CUgraph graph, CUgraphNode owner, Steering steering,
                void (*visit)(const WalkedNode *, void *), void *state) {
    walk_within(graph, owner, owner, steering, visit, state);
}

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
static void prepare_node(const WalkedNode *node, void *memory) {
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
        Request request = {.call = call,
                           .shape = node->description.kernel.shape,
                           .cooperative = node_has(node->handle, CU_LAUNCH_ATTRIBUTE_COOPERATIVE),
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
    graph_walk(graph, within.top, steering, prepare_node, (void *)within.memory);
}

HOOK(cuGraphKernelNodeSetAttribute, cuGraphKernelNodeSetAttribute, 11000, LATEST,
     (CUgraphNode handle, int attribute, const CUlaunchAttributeValue *value),
     (handle, attribute, value)) {
    WalkedNode node = {.handle = handle, .steering = STEERS_ARGUMENTS};
    if (attribute == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && value && value->enabled &&
        !driver.cuGraphKernelNodeGetParams_v2(handle, &node.description.kernel))
        prepare_node(&node, NULL);
    return real(handle, attribute, value);
}
