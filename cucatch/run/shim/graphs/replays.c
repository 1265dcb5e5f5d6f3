#include "graphs/replays.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/session.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "graphs/exec_uses.h"
#include "graphs/execs.h"
#include "graphs/replay_stamps.h"
#include "graphs/settling.h"
#include "launch/launch.h"
#include "launch/node_facts.h"
#include "memory/device_tables.h"
#include "memory/graph_memory.h"
#include "memory/limits.h"
#include "memory/shadow.h"
#include "order/touches.h"
#include "stacks/stacks.h"
#include "table/changes.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "work/crumbs.h"
#include "work/idle.h"
#include "work/operations.h"

static atomic_bool graphs_follow_addresses;

// For a program that updates a graph whenever an address has changed, and only then, as XLA does.
EXPORT void cucatch_graphs_follow_addresses(void) { graphs_follow_addresses = true; }

static bool has_successor(uint32_t root, uint32_t present) {
    const Allocation *old = allocation(root), *new = allocation(present);
    if (old->memory == MEMORY_MAPPED) return true;  // mapping it again is a way to keep a graph
    return graphs_follow_addresses && old->memory == new->memory && old->base == new->base &&
           old->size == new->size;
}

static bool is_gone(const Exec *exec, Touch use) {
    if (is_live(use.allocation)) return false;
    uint32_t root = allocation_root(use.allocation), owner = ranges_owner(use.address);
    if (allocation(root)->memory == MEMORY_GRAPH) return !is_live(allocation_root(owner));
    if (exec->follows_blocks && is_live(owner) && is_pooled(owner)) return false;
    if (!is_live(root)) {
        uint32_t present = allocation_root(owner);
        return !is_live(present) || !has_successor(root, present);
    }
    if (allocation(use.allocation)->marks & MARK_PRIVATE) return false;
    // A temporary of the capture does no harm until its pool gives the memory to someone else.
    if (!(allocation(use.allocation)->marks & MARK_CAPTURED)) return true;
    return is_live(owner) && owner != root && !(allocation(owner)->marks & MARK_CAPTURED);
}

// How one of a node's uses stands at this launch.
static Placement placement_now(const Exec *exec, const ExecNode *node, uint32_t which) {
    Placement placement = node->placements ? node->placements[which] : (Placement){0};
    if (placement.placing || placement.planned || node->facts->is_guess) return placement;
    return (Placement){.placing =
                           is_gone(exec, node->facts->uses[which]) ? PLACING_FREED_BEFORE : 0};
}

static bool is_unmapped(Touch use) {
    const Allocation *root = allocation(allocation_root(ranges_owner(use.address)));
    return root->marks & MARK_RELEASED || (root->memory == MEMORY_MAPPED && root->freed != NEVER);
}

// A free through a pool takes effect in a stream, so work in another may rightly be using it still.
static bool uses_freed_memory(const Exec *exec, const ExecNode *node, bool pools_too) {
    for (uint32_t i = 0; i < node->facts->use_count; i++) {
        bool counts = pools_too || !is_pooled(node->facts->uses[i].allocation);
        if (counts && placement_now(exec, node, i).placing) return true;
    }
    return false;
}

// Another graph's allocation has a new entry at each of that graph's replays.
static uint32_t allocation_meant(Touch use) {
    bool is_graphs = allocation(allocation_root(use.allocation))->memory == MEMORY_GRAPH;
    return is_graphs ? allocation_root(ranges_owner(use.address)) : use.allocation;
}

// Returns false if running the node would fault, unless the report of that is suppressed.
static bool report_freed_memory(const Exec *exec, const ExecNode *node, uint64_t watched) {
    bool can_run = true;
    for (uint32_t i = 0; i < node->facts->use_count; i++) {
        Touch use = node->facts->uses[i];
        Placement placement = placement_now(exec, node, i);
        if (!placement.placing) continue;
        HostError error = {.address = use.address,
                           .size = use.size,
                           .action = use.action,
                           .allocation = placement.planned ?: allocation_meant(use),
                           .stack = stack_capture(),
                           .kernel = node->kernel,
                           .pointer = use.pointer,
                           .placing = placement.placing,
                           .freed_at = placement.freed_at,
                           .watched = watched};
        bool suppressed = false;
        session_ask(MESSAGE_HOST_ERROR, &error, sizeof error, &suppressed, 1);
        can_run &= suppressed || placement.placing != PLACING_FREED_BEFORE || !is_unmapped(use);
    }
    return can_run;
}

// Freed memory does no harm to a node that does not run, or has been given other memory, so the
// twin is asked. The slot changes in the launch's stream, as earlier launches may still be running.
static void set_watch(const Exec *exec, const ExecNode *node, bool set, CUstream stream) {
    NodeFacts *facts = node->facts;
    if (facts->watch_set == set) return;
    facts->watch_set = set;
    if (set) report_freed_memory(exec, node, facts->verdict.stamp);
    uint32_t number = facts->verdict.stamp >> KERNEL_ID_BITS;
    CUdeviceptr slot = facts->context->arena + WATCHES_OFFSET +
                       number % WATCH_SLOTS * sizeof(Watch) + offsetof(Watch, freed);
    OUTSIDE_CAPTURE;
    driver.cuMemsetD32Async(slot, set ? number : 0, 1, stream);
}

// Reports the memory that is gone. Returns false if running the graph would fault.
static bool check_memory(Exec *exec, CUstream stream, bool pools_too) {
    LOCKED(table_lock);
    uint64_t now = changes_made + 1;
    if (exec->clean_at == now) return true;
    bool clean = true, can_run = true;
    for (ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        if (!node->facts || node->disabled) continue;
        bool is_stale = uses_freed_memory(exec, node, pools_too);
        if (node->facts->verdict.stamp & LAUNCH_WATCHED) {
            set_watch(exec, node, is_stale, stream);
        } else if (is_stale && !node->steering) {
            clean = false;
            can_run &= report_freed_memory(exec, node, 0);
        }
    }
    exec->clean_at = clean && pools_too ? now : 0;
    return can_run;
}

static void count_nodes(Exec *exec) {
    exec->counted = true;
    for (const ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        if (node->disabled || node->type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
        work_note(node->work);
        launch_count(node->kernel, node->outcome, node->facts ? &node->facts->verdict : NULL);
    }
}

static void prepare_context(DeviceContext *context, CUstream stream) {
    if (!context_enter(context->handle)) return;
    if (context->graphs_need_stack) limits_raise_stack(context);
    if (context->graphs_use_heap) context_with_tables(true);
    LOCKED(table_lock);
    bool updated = context->graphs_need_shadow && shadow_update(context);
    context_leave();  // a default stream is the caller's context's
    if (updated) context_order_after_updates(context, stream);
}

static void begin_replay(GraphLaunch *replay) {
    LOCKED(table_lock);
    bool follows_last = exec_uses_begin(replay->exec, &replay->operation);
    graph_memory_allocate(replay->exec->memory, &replay->operation);
    replay->stamp_place = replay_stamps_prepare(replay->exec, follows_last, &replay->stamp);
}

void replay_end(GraphLaunch *replay, CUresult status) {
    if (!status) operation_note(&replay->operation);
    free(replay->operation.touches.more);
    if (!replay->operation.graph) return;
    LOCKED(table_lock);
    if (!status) graph_memory_free(replay->exec->memory, &replay->operation);
    exec_uses_end(replay->exec, &replay->operation, !status);
}

bool replay_prepare(CUgraphExec handle, GraphLaunch *replay) {
    LOCKED(launch_lock);
    Operation *operation = &replay->operation;
    CUstream stream = operation->stream;
    Exec *exec = replay->exec = graph_exec_find(handle);
    if (exec && !check_memory(exec, stream, true)) return false;
    replay->needs_quarantine = exec && !exec->clean_at;
    if (exec) settling_before_replay(handle, exec);
    if (exec) count_nodes(exec);
    if (exec && !operation->is_captured) begin_replay(replay);
    if (!operation->is_captured) operation->trail = trail_of(operation->context, stream);
    replay->launch = (Suspect){exec ? exec->first_kernel : 0, operation->stack,
                               exec && exec->kernels ? exec->kernels : UINT32_MAX};
    static CUstream last_stream;
    static uint64_t launches, in_that_stream;
    in_that_stream = stream == last_stream ? in_that_stream + 1 : 1;
    last_stream = stream;
    bool follows_all_others = ++launches == in_that_stream;
    // Any graph's kernels may launch any of these.
    for (Exec *other = device_launched; other; other = other->next) {
        check_memory(other, stream, follows_all_others);
        if (!other->counted) count_nodes(other);
    }
    FOR_CONTEXTS(context)
        if (context->graphs_need_shadow || context->graphs_need_stack || context->graphs_use_heap)
            prepare_context(context, stream);
    work_note(WORK_UNKNOWN);  // a graph has other nodes than kernels
    work_begin();
    return true;
}
