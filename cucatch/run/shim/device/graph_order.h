// Says whether a graph's edges put a node before or after each of a few marked ones.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

typedef struct GraphOrder GraphOrder;

typedef struct {
    CUgraphNode top;
    uint64_t address, size;  // a free has no size
    size_t rank;
} MarkedNode;

GraphOrder *graph_order_read(CUgraph graph, MarkedNode *marks, size_t count);
bool graph_order_follows(const GraphOrder *order, CUgraphNode node, size_t mark);
bool graph_order_precedes(const GraphOrder *order, CUgraphNode node, size_t mark);
void graph_order_drop(GraphOrder *order);
