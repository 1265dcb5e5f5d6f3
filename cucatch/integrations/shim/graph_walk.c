// Finds a graph's kernel nodes, however deep, and what device code decides about each: whether it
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

void graph_walk(CUgraph graph, CUgraphNode owner, Steering steering,
                void (*visit)(const WalkedNode *, void *), void *state) {
    size_t count = 0;
    if (driver.cuGraphGetNodes(graph, NULL, &count) || !count) return;
    CUgraphNode *nodes = zeroed(count * sizeof *nodes);
    if (driver.cuGraphGetNodes(graph, nodes, &count)) count = 0;
    for (size_t i = 0; i < count; i++) {
        int type = -1;
        CUgraph child;
        WalkedNode node = {.handle = nodes[i], .owner = owner ?: nodes[i], .steering = steering};
        driver.cuGraphNodeGetType(nodes[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
            driver.cuGraphKernelNodeGetParams_v2(nodes[i], &node.description);
            node.steering |= graph_node_steering(nodes[i]);
            visit(&node, state);
        } else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
                   !driver.cuGraphChildGraphNodeGetGraph(nodes[i], &child)) {
            graph_walk(child, node.owner, steering, visit, state);
        } else if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
            const CUgraph *bodies = bodies_of(nodes[i]);
            if (!bodies) visit(&node, state);
            for (; bodies && *bodies; bodies++)
                graph_walk(*bodies, owner, steering | STEERS_RUNNING, visit, state);
        }
    }
    free(nodes);
}

static CUresult set_node(const Call *call, void *state) {
    const WalkedNode *node = state;
    CUDA_KERNEL_NODE_PARAMS description = {.function = call->function,
                                           .shape = node->description.shape,
                                           .parameters = call->parameters,
                                           .extra = call->extra};
    return driver.cuGraphKernelNodeSetParams_v2(node->handle, &description);
}

// Makes a checked node again, with the bounds that it was first given, if its steering is news.
static void steer_node(const WalkedNode *node, void *unused) {
    (void)unused;
    Call call = call_of_node(&node->description);
    if (!node->steering || !call.function) return;
    pthread_mutex_lock(&launch_lock);
    KnownKernel *kernel = kernel_find(call.function, false);
    NodeFacts *facts = kernel && !kernel->unchecked ? facts_find(kernel, &call) : NULL;
    pthread_mutex_unlock(&launch_lock);
    if (!facts) return;
    const Verdict *earlier = &facts->verdict;
    bool is_covered = facts->context || needs_no_twin(earlier->outcome);
    if (is_covered && (node->steering & ~earlier->steering || !is_twin(kernel, call.function)) &&
        context_enter(kernel->context_handle)) {
        Request request = {.call = call,
                           .shape = node->description.shape,
                           .cooperative = node_has(node->handle, CU_LAUNCH_ATTRIBUTE_COOPERATIVE),
                           .is_node = true,
                           .steering = node->steering | earlier->steering,
                           .earlier = earlier};
        launch_submit(&request, set_node, (void *)node);
        context_leave();
    }
    LOCKED(launch_lock);
    facts_drop(facts);
}

// To be called before the driver takes a copy of the graph. Not under launch_lock.
void graph_prepare_steering(CUgraph graph, Steering steering) {
    if (graph) graph_walk(graph, NULL, steering, steer_node, NULL);
}

HOOK(cuGraphKernelNodeSetAttribute, cuGraphKernelNodeSetAttribute, 11000, LATEST,
     (CUgraphNode handle, int attribute, const CUlaunchAttributeValue *value),
     (handle, attribute, value)) {
    WalkedNode node = {.handle = handle, .steering = STEERS_ARGUMENTS};
    if (attribute == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && value && value->enabled &&
        !driver.cuGraphKernelNodeGetParams_v2(handle, &node.description))
        steer_node(&node, NULL);
    return real(handle, attribute, value);
}
