// Graph nodes that the program makes or changes by hand. A kernel node is planned like a launch.
#include "base/basics.h"
#include "base/driver.h"
#include "base/driver_api.h"
#include "base/locks.h"
#include "device/contexts.h"
#include "device/graph_walk.h"
#include "graphs/execs.h"
#include "graphs/held_graphs.h"
#include "graphs/preparing.h"
#include "hooks/hook.h"
#include "kernels/arguments.h"
#include "kernels/kernels.h"
#include "kernels/known_kernel.h"
#include "kernels/request.h"
#include "kernels/twins.h"
#include "launch/launch.h"
#include "memory/tracking.h"
#include "patching/patches.h"
#include "work/copy_sides.h"
#include "work/transfers.h"

#define FIRST_VERSION_BYTES offsetof(CUDA_KERNEL_NODE_PARAMS, kernel)
#define WHOLE_BYTES sizeof(CUDA_KERNEL_NODE_PARAMS)

// One call of the driver's. `words` are its arguments, all of pointer size, but for the last:
// the node's description. Passing more arguments than a function takes is harmless.
typedef struct {
    void *real;
    uintptr_t words[6];
    int word_count;
    CUgraphExec exec;  // if it changes an instantiated graph
    CUgraphNode node;  // unless it adds one
    bool generic;      // it takes all of `description`, not only the kernel's part
    CUgraphNodeParams description;
} NodeChange;

#define CHANGE(...)                       \
    .real = real, .words = {__VA_ARGS__}, \
    .word_count = sizeof((uintptr_t[]){__VA_ARGS__}) / sizeof(uintptr_t)
#define AS_WORD(value) (uintptr_t)(value)

static CUresult submit_node(const Call *call, void *state) {
    const NodeChange *change = state;
    CUgraphNodeParams description = change->description;
    CUDA_KERNEL_NODE_PARAMS *node = &description.kernel;
    if (call->function != (node->function ?: node->kernel)) {
        node->function = call->function;
        node->kernel = node->context = NULL;
    }
    node->parameters = call->parameters;
    node->extra = call->extra;
    uintptr_t words[LENGTH(change->words)];
    memcpy(words, change->words, sizeof words);
    words[change->word_count] = change->generic ? AS_WORD(&description) : AS_WORD(node);
    CUresult (*real)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t) =
        change->real;
    CUresult status = real(words[0], words[1], words[2], words[3], words[4], words[5]);
    if (!status && change->exec) graph_exec_set_kernel(change->exec, change->node, *call);
    return status;
}

// The runtime gives both handles, and when it reads a node it goes by the CUkernel alone.
static void remember_kernel(const CUDA_KERNEL_NODE_PARAMS *node) {
    LOCKED(launch_lock);
    KnownKernel *kernel = kernel_find(node->function, false);
    if (kernel) kernel->named_in_node = node->kernel;
}

static CUresult change_node(NodeChange *change) {
    const CUDA_KERNEL_NODE_PARAMS *node = &change->description.kernel;
    Request request = {.call = call_of_node(node), .shape = node->shape, .is_node = true};
    if (change->exec) request.place = graph_exec_place(change->exec, change->node);
    if (change->exec)
        request.steering = graph_exec_steering(change->exec, change->node);
    else if (change->node)
        request.steering = graph_node_steering(change->node);
    CUcontext context = node->function ? NULL : node->context;  // else it may be uninitialised
    bool entered = context_enter(context);
    if (change->exec) patches_begin_graph();
    CUresult status = launch_submit(&request, submit_node, change);
    if (change->exec) patches_end_graph();
    if (entered) context_leave();
    if (!status && node->function && node->kernel) remember_kernel(node);
    return status;
}

static CUresult change_kernel(NodeChange change, const void *description, size_t size) {
    if (!description) return CUDA_ERROR_INVALID_VALUE;
    memcpy(&change.description.kernel, description, size);
    return change_node(&change);
}

static CUresult change_generic(NodeChange change, const CUgraphNodeParams *description) {
    change.generic = true;
    change.description = *description;
    return change_node(&change);
}

// The program gets back the kernel that it gave. The twin's extra parameter is last, so unseen.
static CUresult hide_twin(CUresult status, CUDA_KERNEL_NODE_PARAMS *node, size_t size) {
    LOCKED(launch_lock);
    KnownKernel *kernel = status ? NULL : kernel_of_twin(node->function);
    if (kernel) node->function = kernel->function;
    if (kernel && size == WHOLE_BYTES) node->kernel = kernel->portable ?: kernel->named_in_node;
    return status;
}

#define KERNEL_NODE_HOOKS(suffix, first_version, first_exec_version, last, size)                  \
    HOOK(cuGraphAddKernelNode##suffix, cuGraphAddKernelNode, first_version, last,                 \
         (CUgraphNode * node, CUgraph graph, void *after, size_t count, const void *description), \
         (node, graph, after, count, description)) {                                              \
        NodeChange change = {CHANGE(AS_WORD(node), AS_WORD(graph), AS_WORD(after), count)};       \
        return change_kernel(change, description, size);                                          \
    }                                                                                             \
    HOOK(cuGraphKernelNodeSetParams##suffix, cuGraphKernelNodeSetParams, first_version, last,     \
         (CUgraphNode node, const void *description), (node, description)) {                      \
        return change_kernel((NodeChange){CHANGE(AS_WORD(node)), .node = node}, description,      \
                             size);                                                               \
    }                                                                                             \
    HOOK(cuGraphExecKernelNodeSetParams##suffix, cuGraphExecKernelNodeSetParams,                  \
         first_exec_version, last, (CUgraphExec exec, CUgraphNode node, const void *description), \
         (exec, node, description)) {                                                             \
        NodeChange change = {CHANGE(AS_WORD(exec), AS_WORD(node)), .exec = exec, .node = node};   \
        return change_kernel(change, description, size);                                          \
    }                                                                                             \
    HOOK(cuGraphKernelNodeGetParams##suffix, cuGraphKernelNodeGetParams, first_version, last,     \
         (CUgraphNode node, CUDA_KERNEL_NODE_PARAMS * description), (node, description)) {        \
        return hide_twin(real(node, description), description, size);                             \
    }
KERNEL_NODE_HOOKS(, 10000, 10010, 11999, FIRST_VERSION_BYTES)
KERNEL_NODE_HOOKS(_v2, 12000, 12000, LATEST, WHOLE_BYTES)

static bool has_type(const CUgraphNodeParams *description, int type) {
    return description && description->type == type;
}

// `call` makes or changes a node of any type but a kernel. With `exec`, it is that graph's `name`.
#define OTHER_NODE(description, exec, name, call)                                                \
    ({                                                                                           \
        Transfer transfer = {.is_node = true};                                                   \
        const CUgraphNodeParams *given = description;                                            \
        bool is_refused = given && is_memory_node_refused(&transfer, given);                     \
        CUresult result = transfer_end(&transfer, is_refused ? CUDA_ERROR_INVALID_VALUE : call); \
        if (!result && given && exec) graph_exec_set_node(exec, name, given);                    \
        result;                                                                                  \
    })

#define MEMORY_NODE(kind, member, settings) \
    (settings ? &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_##kind, member = *settings} : NULL)

#define MEMORY_NODE_HOOKS(name, kind, member, type)                                               \
    HOOK(cuGraphAdd##name##Node, cuGraphAdd##name##Node, 10000, LATEST,                           \
         (CUgraphNode * node, CUgraph graph, void *after, size_t count, const type *settings,     \
          CUcontext context),                                                                     \
         (node, graph, after, count, settings, context)) {                                        \
        return OTHER_NODE(MEMORY_NODE(kind, member, settings), NULL, NULL,                        \
                          real(node, graph, after, count, settings, context));                    \
    }                                                                                             \
    HOOK(cuGraph##name##NodeSetParams, cuGraph##name##NodeSetParams, 10000, LATEST,               \
         (CUgraphNode node, const type *settings), (node, settings)) {                            \
        return OTHER_NODE(MEMORY_NODE(kind, member, settings), NULL, NULL, real(node, settings)); \
    }                                                                                             \
    HOOK(cuGraphExec##name##NodeSetParams, cuGraphExec##name##NodeSetParams, 10020, LATEST,       \
         (CUgraphExec exec, CUgraphNode node, const type *settings, CUcontext context),           \
         (exec, node, settings, context)) {                                                       \
        return OTHER_NODE(MEMORY_NODE(kind, member, settings), exec, node,                        \
                          real(exec, node, settings, context));                                   \
    }
MEMORY_NODE_HOOKS(Memcpy, MEMCPY, .copy.description, CUDA_MEMCPY3D)
MEMORY_NODE_HOOKS(Memset, MEMSET, .fill, CUDA_MEMSET_NODE_PARAMS)

#define EVENT_NODE_HOOK(name, kind)                                                      \
    HOOK(name, name, 11010, LATEST, (CUgraphExec exec, CUgraphNode node, CUevent event), \
         (exec, node, event)) {                                                          \
        CUgraphNodeParams description = {.type = kind, .event = event};                  \
        return OTHER_NODE(&description, exec, node, real(exec, node, event));            \
    }
EVENT_NODE_HOOK(cuGraphExecEventRecordNodeSetEvent, CU_GRAPH_NODE_TYPE_EVENT_RECORD)
EVENT_NODE_HOOK(cuGraphExecEventWaitNodeSetEvent, CU_GRAPH_NODE_TYPE_WAIT_EVENT)

static CUresult after_other_node(CUresult status, const CUgraphNode *node,
                                 const CUgraphNodeParams *description) {
    if (status || !description) return status;
    if (has_type(description, CU_GRAPH_NODE_TYPE_CONDITIONAL))
        graph_note_bodies(*node, description->conditional.bodies, description->conditional.count);
    if (has_type(description, CU_GRAPH_NODE_TYPE_GRAPH)) held_graphs_note_child(description->child);
    memory_track_node(description);
    return status;
}

HOOK(cuGraphAddNode, cuGraphAddNode, 12020, 12029,
     (CUgraphNode * node, CUgraph graph, void *after, size_t count, CUgraphNodeParams *description),
     (node, graph, after, count, description)) {
    if (!has_type(description, CU_GRAPH_NODE_TYPE_KERNEL))
        return after_other_node(
            OTHER_NODE(description, NULL, NULL, real(node, graph, after, count, description)), node,
            description);
    NodeChange change = {CHANGE(AS_WORD(node), AS_WORD(graph), AS_WORD(after), count)};
    return change_generic(change, description);
}

HOOK(cuGraphAddNode_v2, cuGraphAddNode, 12030, LATEST,
     (CUgraphNode * node, CUgraph graph, void *after, void *edges, size_t count,
      CUgraphNodeParams *description),
     (node, graph, after, edges, count, description)) {
    if (!has_type(description, CU_GRAPH_NODE_TYPE_KERNEL))
        return after_other_node(OTHER_NODE(description, NULL, NULL,
                                           real(node, graph, after, edges, count, description)),
                                node, description);
    NodeChange change = {
        CHANGE(AS_WORD(node), AS_WORD(graph), AS_WORD(after), AS_WORD(edges), count)};
    return change_generic(change, description);
}

HOOK(cuGraphNodeSetParams, cuGraphNodeSetParams, 12020, LATEST,
     (CUgraphNode node, CUgraphNodeParams *description), (node, description)) {
    if (!has_type(description, CU_GRAPH_NODE_TYPE_KERNEL))
        return OTHER_NODE(description, NULL, NULL, real(node, description));
    return change_generic((NodeChange){CHANGE(AS_WORD(node)), .node = node}, description);
}

static void before_setting_child(CUgraphExec exec, CUgraphNode node, CUgraph child) {
    graph_prepare(child, graph_exec_steering(exec, node) & STEERS_RUNNING,
                  graph_exec_place(exec, node));
    patches_begin_graph();
}

static CUresult after_setting_child(CUresult status, CUgraphExec exec, CUgraphNode node,
                                    CUgraph child) {
    if (!status) graph_exec_set_child(exec, node, child);
    patches_end_graph();
    return status;
}

HOOK(cuGraphExecNodeSetParams, cuGraphExecNodeSetParams, 12020, LATEST,
     (CUgraphExec exec, CUgraphNode node, CUgraphNodeParams *description),
     (exec, node, description)) {
    if (has_type(description, CU_GRAPH_NODE_TYPE_KERNEL)) {
        NodeChange change = {CHANGE(AS_WORD(exec), AS_WORD(node)), .exec = exec, .node = node};
        return change_generic(change, description);
    }
    if (!has_type(description, CU_GRAPH_NODE_TYPE_GRAPH))
        return OTHER_NODE(description, exec, node, real(exec, node, description));
    before_setting_child(exec, node, description->child);
    return after_setting_child(real(exec, node, description), exec, node, description->child);
}

HOOK(cuGraphExecChildGraphNodeSetParams, cuGraphExecChildGraphNodeSetParams, 11010, LATEST,
     (CUgraphExec exec, CUgraphNode node, CUgraph child), (exec, node, child)) {
    before_setting_child(exec, node, child);
    return after_setting_child(real(exec, node, child), exec, node, child);
}

HOOK(cuGraphAddMemAllocNode, cuGraphAddMemAllocNode, 11040, LATEST,
     (CUgraphNode * node, CUgraph graph, void *after, size_t count,
      CUDA_MEM_ALLOC_NODE_PARAMS *description),
     (node, graph, after, count, description)) {
    return memory_track_allocation_node(real(node, graph, after, count, description), description);
}

HOOK(cuGraphAddMemFreeNode, cuGraphAddMemFreeNode, 11040, LATEST,
     (CUgraphNode * node, CUgraph graph, void *after, size_t count, CUdeviceptr address),
     (node, graph, after, count, address)) {
    return memory_track_free_node(real(node, graph, after, count, address), address);
}

HOOK(cuGraphKernelNodeSetAttribute, cuGraphKernelNodeSetAttribute, 11000, LATEST,
     (CUgraphNode handle, int attribute, const CUlaunchAttributeValue *value),
     (handle, attribute, value)) {
    WalkedNode node = {.handle = handle, .steering = STEERS_ARGUMENTS};
    if (attribute == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && value && value->enabled &&
        !driver.cuGraphKernelNodeGetParams_v2(handle, &node.description.kernel))
        graph_prepare_node(&node, NULL);
    return real(handle, attribute, value);
}
