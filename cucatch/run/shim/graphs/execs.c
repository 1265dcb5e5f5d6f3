#include "graphs/execs.h"

#include "base/basics.h"
#include "base/locks.h"
#include "base/map.h"
#include "base/trace.h"
#include "graphs/held_graphs.h"
#include "graphs/preparing.h"
#include "graphs/replay_stamps.h"
#include "kernels/kernels.h"
#include "kernels/known_kernel.h"
#include "kernels/request.h"
#include "launch/node_facts.h"
#include "order/clocks.h"
#include "patching/machine_code.h"
#include "patching/patches.h"
#include "work/graph_uses.h"

static Map execs;
Exec *device_launched;
static _Thread_local bool follows_blocks;

// For a caller that replays a graph only while its tensors are where they were.
EXPORT void cucatch_graphs_follow_blocks(bool follows) { follows_blocks = follows; }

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

static void describe_kernel_node(ExecNode *node, Call call) {
    KnownKernel *kernel = call.function ? kernel_find(call.function, false) : NULL;
    if (kernel) {
        node->kernel = kernel->id;
        node->module = kernel->module;
        node->work = work_of(kernel);
        node->facts = kernel->unchecked ? NULL : facts_find(kernel, &call);
        if (node->facts && node->facts->context)
            node->kernel = node->facts->verdict.stamp & KERNEL_ID_MASK;
        node->outcome = node_outcome(kernel, call.function, node->steering, node->facts);
        if (kernel->unchecked && kernel->selected) node->facts = facts_guess(kernel, &call);
    }
    patches_count_graph_use(node->module, 1);
    replay_stamps_count(node->facts, 1);
    TRACE("graph node of kernel %u: outcome %d, steering %d, %d buffers", node->kernel,
          node->outcome, node->steering, node->facts ? (int)node->facts->use_count : -1);
}

static ExecNode describe_node(Exec *exec, const WalkedNode *walked) {
    const CUgraphNodeParams *description = &walked->description;
    int type = description->type;
    NodePlace place = {exec->memory, walked->top};
    ExecNode node = {.handle = walked->owner,
                     .top = walked->top,
                     .type = type,
                     .steering = walked->steering,
                     .outcome = OUTCOME_UNREADABLE,
                     .is_nested = walked->owner != walked->handle};
    if (type == CU_GRAPH_NODE_TYPE_KERNEL)
        describe_kernel_node(&node, call_of_node(&description->kernel));
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET)
        node.facts = facts_of_transfer(description, place);
    if (type == CU_GRAPH_NODE_TYPE_WAIT_EVENT || type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
        node.event = description->event;
    if (!node.facts) return node;
    exec->looks_up |= node.facts->verdict.stamp & LAUNCH_REPLAYED;
    if (!exec->memory) return node;
    node.placements = zeroed(node.facts->use_count * sizeof *node.placements);
    LOCKED(table_lock);
    for (uint32_t i = 0; i < node.facts->use_count; i++)
        node.placements[i] = graph_memory_place(place, node.facts->uses[i].address);
    return node;
}

static void add_node(const WalkedNode *walked, void *state) {
    Exec *exec = state;
    if (exec->length == exec->capacity) {
        exec->capacity = 2 * exec->capacity + 16;
        exec->nodes = resized(exec->nodes, exec->capacity * sizeof *exec->nodes);
    }
    const ExecNode *node = &exec->nodes[exec->length];
    exec->nodes[exec->length++] = describe_node(exec, walked);
    if (node->type == CU_GRAPH_NODE_TYPE_KERNEL && !exec->kernels++)
        exec->first_kernel = node->kernel;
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
    replay_stamps_count(node->facts, -1);
    facts_drop(node->facts);
    free(node->placements);
    if (node->type == CU_GRAPH_NODE_TYPE_KERNEL) patches_count_graph_use(node->module, -1);
}

static void note_change(Exec *exec) {
    exec->clean_at = 0;
    LOCKED(table_lock);
    graph_uses_drop(exec->uses);
    exec->uses = NULL;
}

static void discard_nodes(Exec *exec) {
    for (size_t i = 0; i < exec->length; i++) discard_node(&exec->nodes[i]);
    free(exec->nodes);
    map_clear(&exec->places);
    note_change(exec);
    LOCKED(table_lock);
    graph_memory_drop(exec->memory);
    clock_drop(exec->last_replay.past);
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
    held_graphs_let_go(old);
    discard_nodes(old);
    free(old);
}

GraphMemory *graph_before_instantiating(CUgraph graph, Steering steering) {
    GraphMemory *memory = graph_memory_read(graph);
    graph_prepare(graph, steering, (NodePlace){memory, NULL});
    patches_begin_graph();
    return memory;
}

CUresult graph_after_instantiating(CUresult status, const CUgraphExec *handle, CUgraph graph,
                                   Steering steering, GraphMemory *memory, bool updated) {
    LOCKED(launch_lock);
    patches_end_graph();
    if (status) {
        LOCKED(table_lock);
        graph_memory_drop(memory);
        return status;
    }
    Exec *exec = zeroed(sizeof *exec), *old = updated ? graph_exec_find(*handle) : NULL;
    exec->device_launches = steering;
    exec->memory = memory;
    exec->follows_blocks = follows_blocks;
    if (old) {
        exec->last_replay = old->last_replay;
        old->last_replay = (Moment){0};
    }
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
    if (!updated) held_graphs_hold(exec, graph);
    replace_exec(*handle, exec);
    return status;
}

static void replace_node(Exec *exec, ExecNode *node, ExecNode replacement) {
    discard_node(node);
    replacement.disabled = node->disabled;
    *node = replacement;
    note_change(exec);
    exec->is_settled = false;
}

// That of one node, or with no node of the whole graph.
Steering graph_exec_steering(CUgraphExec handle, CUgraphNode name) {
    LOCKED(launch_lock);
    const Exec *exec = graph_exec_find(handle);
    const ExecNode *node = first_node(exec, name);
    return node ? node->steering : exec && exec->device_launches ? STEERS_RUNNING : 0;
}

NodePlace graph_exec_place(CUgraphExec handle, CUgraphNode name) {
    LOCKED(launch_lock);
    const Exec *exec = graph_exec_find(handle);
    const ExecNode *node = first_node(exec, name);
    return node ? (NodePlace){exec->memory, node->top} : (NodePlace){0};
}

void graph_exec_set_node(CUgraphExec handle, CUgraphNode name,
                         const CUgraphNodeParams *description) {
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle);
    ExecNode *node = changed_node(exec, name);
    if (!node || node->type != description->type) return;
    WalkedNode walked = {name, name, node->top, node->steering, *description};
    replace_node(exec, node, describe_node(exec, &walked));
}

void graph_exec_set_kernel(CUgraphExec handle, CUgraphNode name, Call call) {
    CUgraphNodeParams description = {
        .type = CU_GRAPH_NODE_TYPE_KERNEL,
        .kernel = {.function = call.function, .parameters = call.parameters, .extra = call.extra}};
    graph_exec_set_node(handle, name, &description);
}

void graph_exec_set_child(CUgraphExec handle, CUgraphNode name, CUgraph child) {
    Steering steering = graph_exec_steering(handle, name) & STEERS_RUNNING;
    CUgraphNode top = graph_exec_place(handle, name).top;
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle), fresh = {.memory = exec ? exec->memory : NULL};
    graph_walk(child, top ?: name, steering, add_node, &fresh);
    if (exec) exec->looks_up |= fresh.looks_up;
    size_t taken = 0;
    FOR_NODES_NAMED(node, exec, name) {
        if (taken == fresh.length) break;
        fresh.nodes[taken].handle = name;
        replace_node(exec, node, fresh.nodes[taken++]);
    }
    while (taken < fresh.length) discard_node(&fresh.nodes[taken++]);
    free(fresh.nodes);
}

void graph_exec_enable(CUgraphExec handle, CUgraphNode name, bool enabled) {
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle);
    FOR_NODES_NAMED(node, exec, name) {
        node->disabled = !enabled;
        note_change(exec);
    }
}

void graph_exec_forget(CUgraphExec exec) {
    LOCKED(launch_lock);
    replace_exec(exec, NULL);
}
