// Plans kernel nodes again where the whole graph shows what their making could not.
#pragma once
#include "base/driver_api.h"
#include "device/graph_walk.h"
#include "memory/graph_memory.h"

void graph_prepare_node(const WalkedNode *node, void *memory);
void graph_prepare(CUgraph graph, Steering steering, NodePlace within);
