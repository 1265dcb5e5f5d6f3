#include "graphs/held_graphs.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/map.h"
#include "kernels/request.h"

static Map held_graphs, child_graphs;  // under launch_lock

bool node_may_settle(const ExecNode *node) {
    return runs_twin(node->outcome) && node->facts && node->facts->key && !node->steering &&
           !node->is_settled;
}

void held_graphs_let_go(Exec *exec) {
    HeldGraph *held = exec->held;
    exec->held = NULL;
    if (!held || --held->holders) return;
    map_set(&held_graphs, (uintptr_t)held->graph, 0);
    if (held->graph && held->is_destroyed) driver.cuGraphDestroy(held->graph);
    free(held);
}

void held_graphs_hold(Exec *exec, CUgraph graph) {
    bool is_needed = false;
    for (size_t i = 0; i < exec->length; i++) is_needed |= node_may_settle(&exec->nodes[i]);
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

void held_graphs_lose_context(void) { distrust(NULL, false); }

// It may now belong to its parent, and go with that.
void held_graphs_note_child(CUgraph child) {
    LOCKED(launch_lock);
    if (child) distrust(child, true);
    map_set(&child_graphs, (uintptr_t)child, 1);
}

bool held_graphs_defer_destruction(CUgraph graph) {
    LOCKED(launch_lock);
    HeldGraph *held = (HeldGraph *)map_get(&held_graphs, (uintptr_t)graph);
    map_set(&child_graphs, (uintptr_t)graph, 0);
    if (held) held->is_destroyed = true;
    return held;
}

void held_graphs_distrust_all(void) {
    LOCKED(launch_lock);
    distrust(NULL, true);
}
