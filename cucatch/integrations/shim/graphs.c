// Follows instantiated graphs: which kernel nodes each has, as the program changes them.
#include "hook.h"

static Map execs;  // under launch_lock, like all else here
Exec *device_launched;

static Outcome node_outcome(const KnownKernel *kernel, CUfunction function, Steering steering,
                            const NodeFacts *facts) {
    if (!kernel->selected) return OUTCOME_FILTERED;
    if (kernel->unchecked)
        return machine_code_covers(kernel) ? OUTCOME_NEAR_GRAPH : kernel->unchecked;
    int variant = variant_of(kernel, function);
    if (variant >= 0 && variant & VARIANT_REMEMBERED) return OUTCOME_PARTLY_REMEMBERED;
    if (variant >= 0) return variant & VARIANT_PARTIAL ? OUTCOME_PARTIAL : OUTCOME_CHECKED;
    if (!facts) return OUTCOME_UNREADABLE;
    bool wanted_twin = steering && needs_no_twin(facts->verdict.outcome);
    return wanted_twin ? OUTCOME_TWIN_REFUSED : facts->verdict.outcome;
}

static ExecNode describe_node(CUgraphNode handle, Steering steering, Call call) {
    KnownKernel *kernel = call.function ? kernel_find(call.function, false) : NULL;
    ExecNode node = {.handle = handle, .steering = steering, .outcome = OUTCOME_UNREADABLE};
    if (kernel) {
        node.kernel = kernel->id;
        node.module = kernel->module;
        node.work = work_of(kernel);
        node.facts = kernel->unchecked ? NULL : facts_find(kernel, &call);
        if (node.facts && node.facts->context)
            node.kernel = node.facts->verdict.stamp & KERNEL_ID_MASK;
        node.outcome = node_outcome(kernel, call.function, steering, node.facts);
    }
    patches_count_graph_use(node.module, 1);
    TRACE("graph node of kernel %u: outcome %d, steering %d, %d buffers", node.kernel, node.outcome,
          steering, node.facts ? (int)node.facts->use_count : -1);
    return node;
}

static void add_node(const WalkedNode *walked, void *state) {
    Exec *exec = state;
    if (exec->length == exec->capacity) {
        exec->capacity = 2 * exec->capacity + 16;
        exec->nodes = resized(exec->nodes, exec->capacity * sizeof *exec->nodes);
    }
    ExecNode *node = &exec->nodes[exec->length++];
    *node = describe_node(walked->owner, walked->steering, call_of_node(&walked->description));
    node->is_nested = walked->owner != walked->handle;
}

Exec *graph_exec_find(CUgraphExec handle) { return (Exec *)map_get(&execs, (uintptr_t)handle); }

// The first of the nodes that go by a handle. The others follow it.
static ExecNode *first_node(const Exec *exec, CUgraphNode handle) {
    uint64_t place = exec ? map_get(&exec->places, (uintptr_t)handle) : 0;
    return place ? &exec->nodes[place - 1] : NULL;
}

// For a change that the driver has made.
static ExecNode *changed_node(Exec *exec, CUgraphNode handle) {
    ExecNode *node = first_node(exec, handle);
    if (exec && (!node || exec->is_updated)) exec->is_unsure = true;
    return node;
}

#define FOR_NODES_NAMED(node, exec, name)           \
    for (ExecNode *node = changed_node(exec, name); \
         node && node < exec->nodes + exec->length && node->handle == name; node++)

static void discard_node(const ExecNode *node) {
    facts_drop(node->facts);
    patches_count_graph_use(node->module, -1);
}

static void discard_nodes(Exec *exec) {
    for (size_t i = 0; i < exec->length; i++) discard_node(&exec->nodes[i]);
    free(exec->nodes);
    map_clear(&exec->places);
}

static void replace_exec(CUgraphExec handle, Exec *exec) {
    Exec *old = graph_exec_find(handle);
    map_set(&execs, (uintptr_t)handle, (uintptr_t)exec);
    if (exec && exec->device_launches) {
        exec->next = device_launched;
        device_launched = exec;
    }
    if (!old) return;
    for (Exec **link = &device_launched; old->device_launches && *link; link = &(*link)->next) {
        if (*link != old) continue;
        *link = old->next;
        break;
    }
    settling_let_go(old);
    discard_nodes(old);
    free(old);
}

static void before_instantiating(CUgraph graph, Steering steering) {
    graph_prepare_steering(graph, steering);
    patches_begin_graph();
}

static CUresult after_instantiating(CUresult status, const CUgraphExec *handle, CUgraph graph,
                                    Steering steering, bool updated) {
    LOCKED(launch_lock);
    patches_end_graph();
    if (status) return status;
    Exec *exec = zeroed(sizeof *exec), *old = updated ? graph_exec_find(*handle) : NULL;
    exec->device_launches = steering;
    graph_walk(graph, NULL, steering, add_node, exec);
    // After an update, the program still names nodes by the first graph's handles.
    for (size_t i = 0; old && i < smaller(old->length, exec->length); i++) {
        exec->nodes[i].handle = old->nodes[i].handle;
        exec->nodes[i].disabled = old->nodes[i].disabled;
        exec->is_unsure |= old->is_unsure || old->nodes[i].disabled;
    }
    for (size_t i = exec->length; i; i--)
        map_set(&exec->places, (uintptr_t)exec->nodes[i - 1].handle, i);
    exec->is_updated = updated;
    if (!updated) settling_hold(exec, graph);
    replace_exec(*handle, exec);
    return status;
}

static void replace_node(Exec *exec, ExecNode *node, ExecNode replacement) {
    discard_node(node);
    replacement.disabled = node->disabled;
    *node = replacement;
    exec->clean_at = 0;
    exec->is_settled = false;
}

// That of one node, or with no node of the whole graph.
Steering graph_exec_steering(CUgraphExec handle, CUgraphNode name) {
    LOCKED(launch_lock);
    const Exec *exec = graph_exec_find(handle);
    const ExecNode *node = first_node(exec, name);
    return node ? node->steering : exec && exec->device_launches ? STEERS_RUNNING : 0;
}

void graph_exec_set_kernel(CUgraphExec handle, CUgraphNode name, Call call) {
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle);
    ExecNode *node = changed_node(exec, name);
    if (node) replace_node(exec, node, describe_node(name, node->steering, call));
}

void graph_exec_set_child(CUgraphExec handle, CUgraphNode name, CUgraph child) {
    Steering steering = graph_exec_steering(handle, name) & STEERS_RUNNING;
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle), fresh = {0};
    graph_walk(child, name, steering, add_node, &fresh);
    size_t taken = 0;
    FOR_NODES_NAMED(node, exec, name) {
        if (taken == fresh.length) break;
        replace_node(exec, node, fresh.nodes[taken++]);
    }
    while (taken < fresh.length) discard_node(&fresh.nodes[taken++]);
    free(fresh.nodes);
}

static Steering steering_by_flags(uint64_t flags) {
    return flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH ? STEERS_RUNNING : 0;
}

// `call` gives the driver's own copy of `graph` to `*exec`.
#define INSTANTIATE(call, exec, steered, updated) \
    Steering steering = steered;                  \
    before_instantiating(graph, steering);        \
    return after_instantiating(call, exec, graph, steering, updated)

#define FIRST_INSTANTIATE_HOOK(symbol, first, last)                               \
    HOOK(symbol, cuGraphInstantiate, first, last,                                 \
         (CUgraphExec * exec, CUgraph graph, void *node, char *log, size_t size), \
         (exec, graph, node, log, size)) {                                        \
        INSTANTIATE(real(exec, graph, node, log, size), exec, 0, false);          \
    }
FIRST_INSTANTIATE_HOOK(cuGraphInstantiate, 10000, 10999)
FIRST_INSTANTIATE_HOOK(cuGraphInstantiate_v2, 11000, 11999)

HOOK(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040, LATEST,
     (CUgraphExec * exec, CUgraph graph, uint64_t flags), (exec, graph, flags)) {
    INSTANTIATE(real(exec, graph, flags), exec, steering_by_flags(flags), false);
}

// The settings start with the flags.
STREAM_HOOK(cuGraphInstantiateWithParams, _ptsz, cuGraphInstantiateWithParams, 12000, LATEST,
            (CUgraphExec * exec, CUgraph graph, uint64_t *settings), (exec, graph, settings)) {
    INSTANTIATE(real(exec, graph, settings), exec, steering_by_flags(settings ? *settings : 0),
                false);
}

HOOK(cuGraphExecUpdate, cuGraphExecUpdate, 10020, 11999,
     (CUgraphExec exec, CUgraph graph, void *node, void *result), (exec, graph, node, result)) {
    INSTANTIATE(real(exec, graph, node, result), &exec, graph_exec_steering(exec, NULL), true);
}

HOOK(cuGraphExecUpdate_v2, cuGraphExecUpdate, 12000, LATEST,
     (CUgraphExec exec, CUgraph graph, void *result), (exec, graph, result)) {
    INSTANTIATE(real(exec, graph, result), &exec, graph_exec_steering(exec, NULL), true);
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
     (CUgraphExec handle, CUgraphNode name, unsigned enabled), (handle, name, enabled)) {
    CUresult status = real(handle, name, enabled);
    LOCKED(launch_lock);
    Exec *exec = status ? NULL : graph_exec_find(handle);
    FOR_NODES_NAMED(node, exec, name) {
        node->disabled = !enabled;
        exec->clean_at = 0;
    }
    return status;
}
