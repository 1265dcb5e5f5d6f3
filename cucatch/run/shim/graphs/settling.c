#include "graphs/settling.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "device/contexts.h"
#include "graphs/execs.h"
#include "graphs/held_graphs.h"
#include "kernels/arguments.h"
#include "kernels/plans.h"
#include "kernels/request.h"
#include "kernels/twins.h"
#include "launch/launch.h"
#include "launch/node_facts.h"
#include "launch/remembered.h"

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
        return held_graphs_let_go(exec);
    }
    twins_load_spares();
    bool has_more = false;
    for (ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        if (!node_may_settle(node)) continue;
        Recall recall = node->disabled ? RECALL_AWAITED : remembered_recall(node->facts->key);
        bool can_change = exec->held && exec->held->graph && !node->is_nested;
        if (recall == RECALL_CLEAN && can_change && node->tried_with != twins_loaded) {
            node->tried_with = twins_loaded;
            settle_node(handle, node);
        }
        node->awaits_replay = recall == RECALL_UNTRIED && !node->has_run;
        if (recall == RECALL_CLEAN ? !can_change : recall != RECALL_AWAITED && node->has_run)
            node->is_settled = true;
        has_more |= node_may_settle(node);
    }
    exec->is_settled = !has_more;
    if (exec->is_settled) held_graphs_let_go(exec);
}

void settling_after_replay(CUgraphExec handle, CUstream stream) {
    LOCKED(launch_lock);
    Exec *exec = graph_exec_find(handle);
    for (size_t i = 0; exec && !exec->is_settled && i < exec->length; i++) {
        ExecNode *node = &exec->nodes[i];
        if (!node_may_settle(node) || node->disabled) continue;
        NodeFacts *facts = node->facts;
        // The stream of another context may have no way to its trial.
        if (node->awaits_replay && facts->verdict.stamp & LAUNCH_ON_TRIAL &&
            facts->context->handle == context_handle())
            remembered_await(facts->key, facts->context, facts->verdict.stamp, stream);
        node->has_run |= node->awaits_replay;
    }
}
