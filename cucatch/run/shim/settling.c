// Lets a graph's nodes drop their fixed checks, once a launch or a replay has shown them clean.
//
// The driver finds an instantiated node by its handle in the graph that it came from, which
// programs mostly destroy at once. So that graph is held until there is no more use for it.
#include "hook.h"

struct HeldGraph {
    CUgraph graph;  // null once its nodes' handles cannot be trusted
    unsigned holders;
    bool is_destroyed;  // as far as the program knows
};

static Map held_graphs, child_graphs;  // under launch_lock, like all else here

static bool may_settle(const ExecNode *node) {
    return runs_twin(node->outcome) && node->facts && node->facts->key && !node->steering &&
           !node->is_settled;
}

void settling_let_go(Exec *exec) {
    HeldGraph *held = exec->held;
    exec->held = NULL;
    if (!held || --held->holders) return;
    map_set(&held_graphs, (uintptr_t)held->graph, 0);
    if (held->graph && held->is_destroyed) driver.cuGraphDestroy(held->graph);
    free(held);
}

void settling_hold(Exec *exec, CUgraph graph) {
    bool is_needed = false;
    for (size_t i = 0; i < exec->length; i++) is_needed |= may_settle(&exec->nodes[i]);
    if (!is_needed || map_get(&child_graphs, (uintptr_t)graph)) return;
    exec->held = (HeldGraph *)map_get(&held_graphs, (uintptr_t)graph) ?: zeroed(sizeof(HeldGraph));
    exec->held->graph = graph;
    exec->held->holders++;
    map_set(&held_graphs, (uintptr_t)graph, (uintptr_t)exec->held);
}

// Of one graph, or with none of all.
static void distrust(CUgraph graph, bool can_destroy) {
    FOR_ENTRIES(entry, held_graphs) {
        HeldGraph *held = (HeldGraph *)entry->value;
        if (graph && held->graph != graph) continue;
        if (held->is_destroyed && can_destroy) driver.cuGraphDestroy(held->graph);
        held->graph = NULL;
        entry->value = 0;
    }
}

void settling_lose_context(void) { distrust(NULL, false); }

// It may now belong to its parent, and go with that.
void settling_note_child(CUgraph child) {
    LOCKED(launch_lock);
    if (child) distrust(child, true);
    map_set(&child_graphs, (uintptr_t)child, 1);
}

typedef struct {
    CUgraphExec exec;
    CUgraphNode node;
    const NodeFacts *facts;
} Settling;

static CUresult set_exec_node(const Call *call, void *state) {
    const Settling *settling = state;
    CUDA_KERNEL_NODE_PARAMS description = {.function = call->function,
                                           .shape = settling->facts->shape,
                                           .parameters = call->parameters};
    CUresult status =
        driver.cuGraphExecKernelNodeSetParams_v2(settling->exec, settling->node, &description);
    if (!status) graph_exec_set_kernel(settling->exec, settling->node, *call);
    return status;
}

// Plans the node again, with the bounds that it was first given. This gives the lock up meanwhile.
static void settle_node(CUgraphExec handle, const ExecNode *node) {
    NodeFacts *facts = node->facts;
    const Plan *plan = &facts->kernel->plan;
    void **parameters = zeroed(plan->header.parameters * sizeof *parameters);
    for (uint32_t i = 0; i < plan->header.parameters; i++)
        parameters[i] = facts->packed + plan->parameters[i].offset;
    Request request = {.call = {facts->kernel->function, parameters, NULL},
                       .shape = facts->shape,
                       .cooperative = facts->cooperative,
                       .is_node = true,
                       .earlier = &facts->verdict};
    Settling settling = {handle, node->handle, facts};
    facts->references++;
    if (context_enter(facts->kernel->context_handle)) {
        UNLOCKED(launch_lock);
        launch_if_remembered(&request, set_exec_node, &settling);
        context_leave();
    }
    facts_drop(facts);
    free(parameters);
}

// The program may not change a graph while it launches it, so `exec` outlasts gaps in the lock.
void settling_before_replay(CUgraphExec handle, Exec *exec) {
    if (exec->is_settled) return;
    if (exec->is_unsure) {  // a node that did not run would seem clean
        exec->is_settled = true;
        return settling_let_go(exec);
    }
    twins_load_spares();
    bool has_more = false;
    for (ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        if (!may_settle(node)) continue;
        Recall recall = node->disabled ? RECALL_AWAITED : remembered_recall(node->facts->key);
        bool can_change = exec->held && exec->held->graph && !node->is_nested;
        if (recall == RECALL_CLEAN && can_change && node->tried_with != twins_loaded) {
            node->tried_with = twins_loaded;
            settle_node(handle, node);
        }
        node->awaits_replay = recall == RECALL_UNTRIED && !node->has_run;
        if (recall == RECALL_CLEAN ? !can_change : recall != RECALL_AWAITED && node->has_run)
            node->is_settled = true;
        has_more |= may_settle(node);
    }
    exec->is_settled = !has_more;
    if (exec->is_settled) settling_let_go(exec);
}

void settling_after_replay(CUgraphExec handle, CUstream stream) {
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle);
    for (size_t i = 0; exec && !exec->is_settled && i < exec->length; i++) {
        ExecNode *node = &exec->nodes[i];
        if (!may_settle(node) || node->disabled) continue;
        NodeFacts *facts = node->facts;
        // The stream of another context may have no way to its trial.
        if (node->awaits_replay && facts->verdict.stamp & LAUNCH_ON_TRIAL &&
            facts->context->handle == context_handle())
            remembered_await(facts->key, facts->context, facts->verdict.stamp, stream);
        node->has_run |= node->awaits_replay;
    }
}

static bool defer_destruction(CUgraph graph) {
    LOCKED(launch_lock);
    HeldGraph *held = (HeldGraph *)map_get(&held_graphs, (uintptr_t)graph);
    map_set(&child_graphs, (uintptr_t)graph, 0);
    if (held) held->is_destroyed = true;
    return held;
}

HOOK(cuGraphDestroy, cuGraphDestroy, 10000, LATEST, (CUgraph graph), (graph)) {
    return defer_destruction(graph) ? CUDA_SUCCESS : real(graph);
}

static void distrust_all(void) {
    LOCKED(launch_lock);
    distrust(NULL, true);
}

HOOK(cuGraphDestroyNode, cuGraphDestroyNode, 10000, LATEST, (CUgraphNode node), (node)) {
    distrust_all();
    return real(node);
}

HOOK(cuGraphChildGraphNodeGetGraph, cuGraphChildGraphNodeGetGraph, 10000, LATEST,
     (CUgraphNode node, CUgraph *child), (node, child)) {
    CUresult status = real(node, child);
    if (!status) settling_note_child(*child);
    return status;
}
