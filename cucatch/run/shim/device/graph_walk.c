#include "device/graph_walk.h"

#include "base/driver.h"
#include "base/locks.h"
#include "base/map.h"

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

bool graph_node_has(CUgraphNode node, int attribute) {
    CUlaunchAttributeValue value = {0};
    return !driver.cuGraphKernelNodeGetAttribute(node, attribute, &value) && value.enabled;
}

Steering graph_node_steering(CUgraphNode node) {
    return graph_node_has(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE) ? STEERS_ARGUMENTS
                                                                                  : 0;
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
