// The driver finds an instantiated node by its handle in the graph that it came from, which
// programs mostly destroy at once. So that graph is held until its nodes have settled.
#pragma once
#include "base/driver_api.h"
#include "graphs/exec.h"

struct HeldGraph {
    CUgraph graph;  // null once its nodes' handles cannot be trusted
    unsigned holders;
    bool is_destroyed;  // as far as the program knows
};

bool node_may_settle(const ExecNode *node);
void held_graphs_let_go(Exec *exec);  // under launch_lock, like the next two
void held_graphs_hold(Exec *exec, CUgraph graph);
void held_graphs_lose_context(void);
void held_graphs_note_child(CUgraph child);
bool held_graphs_defer_destruction(CUgraph graph);
void held_graphs_distrust_all(void);
