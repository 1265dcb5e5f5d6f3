// A graph's launch. A node keeps the bounds that it was made with, so each launch checks that those
// allocations are still there.
#include "hook.h"

static atomic_bool graphs_follow_addresses;

// For a program that updates a graph whenever an address has changed, and only then, as XLA does.
EXPORT void cucatch_graphs_follow_addresses(void) { graphs_follow_addresses = true; }

static bool has_successor(uint32_t root, uint32_t present) {
    const Allocation *old = allocation(root), *new = allocation(present);
    if (old->memory == MEMORY_MAPPED) return true;  // mapping it again is a way to keep a graph
    return graphs_follow_addresses && old->memory == new->memory && old->base == new->base &&
           old->size == new->size;
}

static bool is_gone(struct Use use) {
    if (is_live(use.allocation)) return false;
    uint32_t root = allocation_root(use.allocation), owner = ranges_owner(use.address);
    if (allocation(root)->memory == MEMORY_GRAPH) return false;
    if (!is_live(root)) {
        uint32_t present = allocation_root(owner);
        return !is_live(present) || !has_successor(root, present);
    }
    // A temporary of the capture does no harm until its pool gives the memory to someone else.
    if (!(allocation(use.allocation)->marks & MARK_CAPTURED)) return true;
    return is_live(owner) && owner != root && !(allocation(owner)->marks & MARK_CAPTURED);
}

static bool is_unmapped(struct Use use) {
    const Allocation *root = allocation(allocation_root(ranges_owner(use.address)));
    return root->marks & MARK_RELEASED || (root->memory == MEMORY_MAPPED && root->freed != NEVER);
}

// A free through a pool takes effect in a stream, so work in another may rightly be using it still.
static bool uses_freed_memory(const NodeFacts *facts, bool pools_too) {
    for (uint32_t i = 0; i < facts->use_count; i++) {
        Memory memory = allocation(facts->uses[i].allocation)->memory;
        bool is_pooled = memory == MEMORY_ASYNC || memory == MEMORY_BLOCK;
        if ((pools_too || !is_pooled) && is_gone(facts->uses[i])) return true;
    }
    return false;
}

// Returns false if running the node would fault, unless the report of that is suppressed.
static bool report_freed_memory(const ExecNode *node, uint64_t watched) {
    bool can_run = true;
    for (uint32_t i = 0; i < node->facts->use_count; i++) {
        struct Use use = node->facts->uses[i];
        if (!is_gone(use)) continue;
        HostError error = {.address = use.address,
                           .action = HOST_ACTION_REPLAY,
                           .allocation = use.allocation,
                           .stack = stack_capture(),
                           .kernel = node->kernel,
                           .pointer = use.pointer,
                           .watched = watched};
        bool suppressed = false;
        session_ask(MESSAGE_HOST_ERROR, &error, sizeof error, &suppressed, 1);
        can_run &= suppressed || !is_unmapped(use);
    }
    return can_run;
}

// Freed memory does no harm to a node that does not run, or has been given other memory, so the
// twin is asked. The slot changes in the launch's stream, as earlier launches may still be running.
static void set_watch(const ExecNode *node, bool set, CUstream stream) {
    NodeFacts *facts = node->facts;
    if (facts->watch_set == set) return;
    facts->watch_set = set;
    if (set) report_freed_memory(node, facts->verdict.stamp);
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
        bool is_stale = uses_freed_memory(node->facts, pools_too);
        if (node->facts->verdict.stamp & LAUNCH_WATCHED) {
            set_watch(node, is_stale, stream);
        } else if (is_stale && !node->steering) {
            clean = false;
            can_run &= report_freed_memory(node, 0);
        }
    }
    exec->clean_at = clean && pools_too ? now : 0;
    return can_run;
}

static void count_nodes(Exec *exec) {
    exec->counted = true;
    for (const ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        if (node->disabled) continue;
        work_note(node->work);
        launch_count(node->kernel, node->outcome, node->facts && node->facts->verdict.unbounded);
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

static bool prepare_replay(CUgraphExec handle, CUstream stream, Trail **trail, Suspect *launch) {
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle);
    if (exec && !check_memory(exec, stream, true)) return false;
    if (exec) settling_before_replay(handle, exec);
    if (exec) count_nodes(exec);
    *trail = trail_of(context_handle(), stream);
    launch->graph_kernels = exec && exec->length ? exec->length : UINT32_MAX;
    launch->kernel = exec && exec->length ? exec->nodes->kernel : 0;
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

STREAM_HOOK(cuGraphLaunch, _ptsz, cuGraphLaunch, 10000, LATEST, (CUgraphExec exec, CUstream stream),
            (exec, stream)) {
    CUstream own = explicit_stream(stream, per_thread);
    Trail *trail;
    Suspect launch = {.stack = stack_capture_for(exec)};
    if (!prepare_replay(exec, own, &trail, &launch)) {
        session_warn("a graph was not launched, as memory that it uses is no longer mapped");
        return CUDA_SUCCESS;
    }
    bool is_in_capture = is_captured(own);
    if (is_in_capture) trail = NULL;
    uint32_t number = trail_begin(trail, own, launch);
    CUresult status = real(exec, stream);
    trail_end(trail, own, number, status);
    work_end(own);
    if (!status && !is_in_capture) settling_after_replay(exec, own);
    return logs_after(status);
}
