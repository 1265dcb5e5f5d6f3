// Follows instantiated graphs: which nodes each has, as the program changes them. Each function
// takes launch_lock, unless a comment says otherwise.
#pragma once
#include "base/driver_api.h"
#include "device/graph_walk.h"
#include "graphs/exec.h"
#include "kernels/arguments.h"
#include "memory/graph_memory.h"

extern Exec *device_launched;  // under launch_lock, as is the next
Exec *graph_exec_find(CUgraphExec handle);
GraphMemory *graph_before_instantiating(CUgraph graph, Steering steering);
CUresult graph_after_instantiating(CUresult status, const CUgraphExec *handle, CUgraph graph,
                                   Steering steering, GraphMemory *memory, bool updated);
Steering graph_exec_steering(CUgraphExec exec, CUgraphNode node);
NodePlace graph_exec_place(CUgraphExec exec, CUgraphNode node);
void graph_exec_set_node(CUgraphExec exec, CUgraphNode node, const CUgraphNodeParams *description);
void graph_exec_set_kernel(CUgraphExec exec, CUgraphNode node, Call call);
void graph_exec_set_child(CUgraphExec exec, CUgraphNode node, CUgraph child);
void graph_exec_enable(CUgraphExec handle, CUgraphNode name, bool enabled);
void graph_exec_forget(CUgraphExec exec);
