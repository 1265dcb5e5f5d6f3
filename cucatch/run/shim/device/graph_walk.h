// Finds a graph's nodes, however deep, and what device code decides about each: whether it
// runs, as in a conditional body or a graph that a kernel launches, or what its arguments are.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

// What device code decides about a graph node, out of the host's sight.
typedef enum { STEERS_RUNNING = 1, STEERS_ARGUMENTS = 2 } Steering;

typedef struct {
    CUgraphNode handle;
    CUgraphNode owner;  // itself, or the outermost child graph's node that it is in
    CUgraphNode top;    // likewise, but a conditional node's counts too
    Steering steering;
    CUgraphNodeParams description;  // a kernel's, all zero, for code that cannot be seen
} WalkedNode;

void graph_note_bodies(CUgraphNode node, const CUgraph *bodies, unsigned count);
bool graph_node_has(CUgraphNode node, int attribute);
Steering graph_node_steering(CUgraphNode node);
void graph_walk(CUgraph graph, CUgraphNode owner, Steering steering,
                void (*visit)(const WalkedNode *, void *), void *state);
