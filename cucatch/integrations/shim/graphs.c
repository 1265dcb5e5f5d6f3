// Follows graphs from capture to launch. A node keeps the bounds that it was made with, so each
// launch of its graph checks that those allocations are still there.
#include "hook.h"

enum { REMEMBERED_NODES = 1 << 15 };

// What was decided when a kernel node was made. Cloning a graph gives its nodes new handles, so
// this is found again by the kernel and its arguments.
typedef struct {
    uint64_t key;
    unsigned references;
    Outcome outcome;
    CUcontext needs_shadow_of;
    uint32_t use_count;
    struct Use {
        uint64_t address;
        uint32_t allocation, pointer;
    } uses[];
} NodeFacts;

typedef struct {
    CUgraphNode handle;  // in the graph that was instantiated; a child graph's nodes share one
    uint32_t kernel;
    Outcome outcome;
    bool disabled;
    NodeFacts *facts;
} ExecNode;

typedef struct {
    ExecNode *nodes;
    size_t length, capacity;
    uint64_t clean_at;  // changes_made plus one, when its memory was last found live
} Exec;

atomic_int captures_under_way;
static Map facts_by_key, execs;  // under launch_lock, like all else here

static uint64_t node_key(const KnownKernel *kernel, const uint8_t *packed) {
    return hash_bytes((uintptr_t)kernel->function, packed, kernel->plan.header.parameter_bytes);
}

static void drop_facts(NodeFacts *facts) {
    if (!facts || --facts->references) return;
    LOCKED(table_lock);
    for (uint32_t i = 0; i < facts->use_count; i++) allocation_drop(facts->uses[i].allocation);
    free(facts);
}

// An argument at the end of another argument's allocation is most likely the end of a range.
static bool is_end_of_another(const Plan *plan, const Bounds *bounds, uint32_t which) {
    for (uint32_t i = 0; bounds[which].info & INFO_LOOSE && i < plan->header.pointers; i++)
        if (bounds[i].size && bounds[i].base + bounds[i].size == bounds[which].base) return true;
    return false;
}

static void note_uses(NodeFacts *facts, const Plan *plan, const uint8_t *packed,
                      const Bounds *bounds) {
    LOCKED(table_lock);
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        struct Use use = {.allocation = bounds[i].info & INFO_INDEX_MASK, .pointer = i};
        memcpy(&use.address, packed + plan->pointers[i].offset, sizeof use.address);
        if (origin_of(bounds[i]) != ORIGIN_ARGUMENT ||
            use.address - bounds[i].base >= bounds[i].size || is_end_of_another(plan, bounds, i) ||
            !allocation(use.allocation)->references)
            continue;
        allocation_hold(use.allocation);
        facts->uses[facts->use_count++] = use;
    }
}

void graph_note_node(KnownKernel *kernel, const uint8_t *packed, const Bounds *bounds,
                     Outcome outcome, bool needs_shadow) {
    static NodeFacts *remembered[REMEMBERED_NODES];
    static uint64_t made;
    NodeFacts *facts = zeroed(sizeof *facts + kernel->plan.header.pointers * sizeof *facts->uses);
    *facts = (NodeFacts){node_key(kernel, packed), 1, outcome,
                         needs_shadow ? context_handle() : NULL, 0};
    note_uses(facts, &kernel->plan, packed, bounds);
    NodeFacts **oldest = &remembered[made++ % REMEMBERED_NODES];
    if (*oldest && map_get(&facts_by_key, (*oldest)->key) == (uintptr_t)*oldest)
        map_set(&facts_by_key, (*oldest)->key, 0);
    drop_facts(*oldest);
    *oldest = facts;
    map_set(&facts_by_key, facts->key, (uintptr_t)facts);
}

static NodeFacts *find_facts(const KnownKernel *kernel, const Call *call) {
    uint8_t *packed = zeroed(kernel->plan.header.parameter_bytes);
    bool readable = launch_pack(&kernel->plan, call, packed);
    NodeFacts *facts =
        readable ? (NodeFacts *)map_get(&facts_by_key, node_key(kernel, packed)) : NULL;
    free(packed);
    if (facts) facts->references++;
    return facts;
}

static Outcome node_outcome(const KnownKernel *kernel, CUfunction function,
                            const NodeFacts *facts) {
    if (!kernel->selected) return OUTCOME_FILTERED;
    if (kernel->unchecked) return kernel->unchecked;
    if (function == kernel->twin.function) return OUTCOME_CHECKED;
    if (function == kernel->partial.function) return OUTCOME_PARTIAL;
    if (!facts) return OUTCOME_UNREADABLE;
    return facts->outcome <= OUTCOME_PARTIAL ? OUTCOME_TWIN_REFUSED : facts->outcome;
}

static void add_kernel_node(Exec *exec, CUgraphNode handle, Call call) {
    KnownKernel *kernel = call.function ? kernel_find(call.function, false) : NULL;
    ExecNode node = {.handle = handle, .outcome = OUTCOME_UNREADABLE};
    if (kernel) {
        node.kernel = kernel->id;
        node.facts = kernel->unchecked ? NULL : find_facts(kernel, &call);
        node.outcome = node_outcome(kernel, call.function, node.facts);
    }
    TRACE("graph node of kernel %u: outcome %d, %d buffers", node.kernel, node.outcome,
          node.facts ? (int)node.facts->use_count : -1);
    if (exec->length == exec->capacity) {
        exec->capacity = 2 * exec->capacity + 16;
        exec->nodes = resized(exec->nodes, exec->capacity * sizeof node);
    }
    exec->nodes[exec->length++] = node;
    exec->clean_at = 0;
}

static void add_graph(Exec *exec, CUgraph graph, CUgraphNode owner) {
    size_t count = 0;
    if (driver.cuGraphGetNodes(graph, NULL, &count) || !count) return;
    CUgraphNode *nodes = zeroed(count * sizeof *nodes);
    if (driver.cuGraphGetNodes(graph, nodes, &count)) count = 0;
    for (size_t i = 0; i < count; i++) {
        int type = -1;
        CUgraph child;
        CUDA_KERNEL_NODE_PARAMS node = {0};
        driver.cuGraphNodeGetType(nodes[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
            driver.cuGraphKernelNodeGetParams_v2(nodes[i], &node);
            Call call = {node.function ?: node.kernel, node.parameters, node.extra};
            add_kernel_node(exec, owner ?: nodes[i], call);
        } else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
                   !driver.cuGraphChildGraphNodeGetGraph(nodes[i], &child)) {
            add_graph(exec, child, owner ?: nodes[i]);
        }
    }
    free(nodes);
}

static Exec *find_exec(CUgraphExec handle) { return (Exec *)map_get(&execs, (uintptr_t)handle); }

static void replace_exec(CUgraphExec handle, Exec *exec) {
    Exec *old = find_exec(handle);
    map_set(&execs, (uintptr_t)handle, (uintptr_t)exec);
    if (!old) return;
    for (size_t i = 0; i < old->length; i++) drop_facts(old->nodes[i].facts);
    free(old->nodes);
    free(old);
}

static CUresult after_instantiating(CUresult status, const CUgraphExec *handle, CUgraph graph,
                                    bool updated) {
    if (status) return status;
    LOCKED(launch_lock);
    Exec *exec = zeroed(sizeof *exec), *old = updated ? find_exec(*handle) : NULL;
    add_graph(exec, graph, NULL);
    // After an update, the program still names nodes by the first graph's handles.
    for (size_t i = 0; old && i < smaller(old->length, exec->length); i++) {
        exec->nodes[i].handle = old->nodes[i].handle;
        exec->nodes[i].disabled = old->nodes[i].disabled;
    }
    replace_exec(*handle, exec);
    return status;
}

// Moves the nodes beyond `old_length` into the places of those that they replace.
static void replace_nodes(Exec *exec, CUgraphNode handle, size_t old_length) {
    size_t next = old_length;
    for (size_t i = 0; i < old_length && next < exec->length; i++) {
        if (exec->nodes[i].handle != handle) continue;
        drop_facts(exec->nodes[i].facts);
        exec->nodes[next].disabled = exec->nodes[i].disabled;
        exec->nodes[i] = exec->nodes[next++];
    }
    while (next < exec->length) drop_facts(exec->nodes[next++].facts);
    exec->length = old_length;
}

void graph_exec_set_kernel(CUgraphExec handle, CUgraphNode node, Call call) {
    LOCKED(launch_lock);
    Exec *exec = find_exec(handle);
    if (!exec) return;
    add_kernel_node(exec, node, call);
    replace_nodes(exec, node, exec->length - 1);
}

void graph_exec_set_child(CUgraphExec handle, CUgraphNode node, CUgraph child) {
    LOCKED(launch_lock);
    Exec *exec = find_exec(handle);
    if (!exec) return;
    size_t old_length = exec->length;
    add_graph(exec, child, node);
    replace_nodes(exec, node, old_length);
}

static bool is_gone(struct Use use) {
    if (is_live(use.allocation)) return false;
    uint32_t root = allocation_root(use.allocation), owner = ranges_owner(use.address);
    if (allocation(root)->memory == MEMORY_GRAPH) return false;
    if (!is_live(root)) {  // mapping memory again at the same address is a way to keep a graph
        uint32_t present = allocation_root(owner);
        return allocation(root)->memory != MEMORY_MAPPED || !is_live(present);
    }
    // A temporary of the capture does no harm until its pool gives the memory to someone else.
    if (!(allocation(use.allocation)->marks & MARK_CAPTURED)) return true;
    return is_live(owner) && owner != root && !(allocation(owner)->marks & MARK_CAPTURED);
}

static bool is_unmapped(struct Use use) {
    const Allocation *root = allocation(allocation_root(ranges_owner(use.address)));
    return root->marks & MARK_RELEASED || (root->memory == MEMORY_MAPPED && root->freed != NEVER);
}

// Reports the memory that is gone. Returns false if running the graph would fault.
static bool check_memory(Exec *exec) {
    LOCKED(table_lock);
    uint64_t now = changes_made + 1;
    if (exec->clean_at == now) return true;
    bool clean = true, can_run = true;
    for (const ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        for (uint32_t i = 0; node->facts && !node->disabled && i < node->facts->use_count; i++) {
            struct Use use = node->facts->uses[i];
            if (!is_gone(use)) continue;
            HostError error = {
                use.address,  0,          HOST_ACTION_REPLAY, use.allocation, stack_capture(),
                node->kernel, use.pointer};
            session_ask(MESSAGE_HOST_ERROR, &error, sizeof error, NULL, 0);
            clean = false;
            can_run &= !is_unmapped(use);
        }
    }
    exec->clean_at = clean ? now : 0;
    return can_run;
}

static void update_tables(CUcontext handle, CUstream stream) {
    if (driver.cuCtxPushCurrent_v2(handle)) return;
    DeviceContext *context = context_with_tables(false);
    LOCKED(table_lock);
    bool updated = context && shadow_update(context);
    driver.cuCtxPopCurrent_v2(&handle);  // a default stream belongs to the caller's context
    if (updated) context_order_after_updates(context, stream);
}

static bool prepare_replay(CUgraphExec handle, CUstream stream) {
    LOCKED(launch_lock);
    Exec *exec = find_exec(handle);
    if (!exec) return true;
    if (!check_memory(exec)) return false;
    CUcontext updated = NULL;
    for (const ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        if (node->disabled) continue;
        launch_count(node->kernel, node->outcome);
        CUcontext needed = node->facts ? node->facts->needs_shadow_of : NULL;
        if (needed && needed != updated) update_tables(updated = needed, stream);
    }
    return true;
}

STREAM_HOOK(cuGraphLaunch, _ptsz, cuGraphLaunch, 10000, LATEST, (CUgraphExec exec, CUstream stream),
            (exec, stream)) {
    if (prepare_replay(exec, explicit_stream(stream, per_thread)))
        return logs_after(real(exec, stream));
    session_warn("a graph was not launched, as memory that it uses is no longer mapped");
    return CUDA_SUCCESS;
}

#define FIRST_INSTANTIATE_HOOK(symbol, first, last)                                         \
    HOOK(symbol, cuGraphInstantiate, first, last,                                           \
         (CUgraphExec * exec, CUgraph graph, void *node, char *log, size_t size),           \
         (exec, graph, node, log, size)) {                                                  \
        return after_instantiating(real(exec, graph, node, log, size), exec, graph, false); \
    }
FIRST_INSTANTIATE_HOOK(cuGraphInstantiate, 10000, 10999)
FIRST_INSTANTIATE_HOOK(cuGraphInstantiate_v2, 11000, 11999)

HOOK(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040, LATEST,
     (CUgraphExec * exec, CUgraph graph, uint64_t flags), (exec, graph, flags)) {
    return after_instantiating(real(exec, graph, flags), exec, graph, false);
}

STREAM_HOOK(cuGraphInstantiateWithParams, _ptsz, cuGraphInstantiateWithParams, 12000, LATEST,
            (CUgraphExec * exec, CUgraph graph, void *settings), (exec, graph, settings)) {
    return after_instantiating(real(exec, graph, settings), exec, graph, false);
}

HOOK(cuGraphExecUpdate, cuGraphExecUpdate, 10020, 11999,
     (CUgraphExec exec, CUgraph graph, void *node, void *result), (exec, graph, node, result)) {
    return after_instantiating(real(exec, graph, node, result), &exec, graph, true);
}

HOOK(cuGraphExecUpdate_v2, cuGraphExecUpdate, 12000, LATEST,
     (CUgraphExec exec, CUgraph graph, void *result), (exec, graph, result)) {
    return after_instantiating(real(exec, graph, result), &exec, graph, true);
}

static void forget_exec(CUgraphExec exec) {
    LOCKED(launch_lock);
    replace_exec(exec, NULL);
}

HOOK(cuGraphExecDestroy, cuGraphExecDestroy, 10000, LATEST, (CUgraphExec exec), (exec)) {
    forget_exec(exec);
    return real(exec);
}

HOOK(cuGraphNodeSetEnabled, cuGraphNodeSetEnabled, 11060, LATEST,
     (CUgraphExec handle, CUgraphNode node, unsigned enabled), (handle, node, enabled)) {
    CUresult status = real(handle, node, enabled);
    LOCKED(launch_lock);
    Exec *exec = status ? NULL : find_exec(handle);
    for (size_t i = 0; exec && i < exec->length; i++)
        if (exec->nodes[i].handle == node) exec->nodes[i].disabled = !enabled;
    if (exec) exec->clean_at = 0;
    return status;
}

static CUresult after_beginning_capture(CUresult status) {
    captures_under_way += !status;
    return status;
}

STREAM_HOOK(cuStreamBeginCapture, _ptsz, cuStreamBeginCapture, 10000, 10009, (CUstream stream),
            (stream)) {
    return after_beginning_capture(real(stream));
}

STREAM_HOOK(cuStreamBeginCapture_v2, _ptsz, cuStreamBeginCapture, 10010, LATEST,
            (CUstream stream, int mode), (stream, mode)) {
    return after_beginning_capture(real(stream, mode));
}

STREAM_HOOK(cuStreamBeginCaptureToGraph, _ptsz, cuStreamBeginCaptureToGraph, 12030, LATEST,
            (CUstream stream, CUgraph graph, void *nodes, void *edges, size_t count, int mode),
            (stream, graph, nodes, edges, count, mode)) {
    return after_beginning_capture(real(stream, graph, nodes, edges, count, mode));
}

STREAM_HOOK(cuStreamEndCapture, _ptsz, cuStreamEndCapture, 10000, LATEST,
            (CUstream stream, CUgraph *graph), (stream, graph)) {
    bool was_captured = is_captured(explicit_stream(stream, per_thread));
    CUresult status = real(stream, graph);
    captures_under_way -= was_captured && !is_captured(explicit_stream(stream, per_thread));
    return status;
}
