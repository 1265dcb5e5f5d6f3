// The calls that instantiate, update, launch and destroy graphs.
#include "base/driver.h"
#include "base/driver_api.h"
#include "base/session.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "device/graph_walk.h"
#include "device/trails.h"
#include "graphs/execs.h"
#include "graphs/held_graphs.h"
#include "graphs/replays.h"
#include "graphs/settling.h"
#include "hooks/hook.h"
#include "memory/graph_memory.h"
#include "memory/quarantine.h"
#include "order/clocks.h"
#include "order/operation.h"
#include "stacks/stacks.h"
#include "work/faults.h"
#include "work/idle.h"

static Steering steering_by_flags(uint64_t flags) {
    return flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH ? STEERS_RUNNING : 0;
}

// `call` gives the driver's own copy of `graph` to `*exec`.
#define INSTANTIATE(call, exec, steered, updated)                      \
    Steering steering = steered;                                       \
    GraphMemory *memory = graph_before_instantiating(graph, steering); \
    return graph_after_instantiating(RETRYING(call), exec, graph, steering, memory, updated)

#define FIRST_INSTANTIATE_HOOK(symbol, first, last)                               \
    HOOK(symbol, cuGraphInstantiate, first, last,                                 \
         (CUgraphExec * exec, CUgraph graph, void *node, char *log, size_t size), \
         (exec, graph, node, log, size)) {                                        \
        INSTANTIATE(real(exec, graph, node, log, size), exec, 0, false);          \
    }
FIRST_INSTANTIATE_HOOK(cuGraphInstantiate, 10000, 10999)
FIRST_INSTANTIATE_HOOK(cuGraphInstantiate_v2, 11000, 11999)

HOOK(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040, LATEST,
     (CUgraphExec * exec, CUgraph graph, uint64_t flags), (exec, graph, flags)) {
    INSTANTIATE(real(exec, graph, flags), exec, steering_by_flags(flags), false);
}

// The settings start with the flags.
STREAM_HOOK(cuGraphInstantiateWithParams, _ptsz, cuGraphInstantiateWithParams, 12000, LATEST,
            (CUgraphExec * exec, CUgraph graph, uint64_t *settings), (exec, graph, settings)) {
    INSTANTIATE(real(exec, graph, settings), exec, steering_by_flags(settings ? *settings : 0),
                false);
}

HOOK(cuGraphExecUpdate, cuGraphExecUpdate, 10020, 11999,
     (CUgraphExec exec, CUgraph graph, void *node, void *result), (exec, graph, node, result)) {
    INSTANTIATE(real(exec, graph, node, result), &exec, graph_exec_steering(exec, NULL), true);
}

HOOK(cuGraphExecUpdate_v2, cuGraphExecUpdate, 12000, LATEST,
     (CUgraphExec exec, CUgraph graph, void *result), (exec, graph, result)) {
    INSTANTIATE(real(exec, graph, result), &exec, graph_exec_steering(exec, NULL), true);
}

HOOK(cuGraphExecDestroy, cuGraphExecDestroy, 10000, LATEST, (CUgraphExec exec), (exec)) {
    graph_exec_forget(exec);
    return real(exec);
}

HOOK(cuGraphNodeSetEnabled, cuGraphNodeSetEnabled, 11060, LATEST,
     (CUgraphExec handle, CUgraphNode name, unsigned enabled), (handle, name, enabled)) {
    CUresult status = real(handle, name, enabled);
    if (!status) graph_exec_enable(handle, name, enabled);
    return status;
}

STREAM_HOOK(cuGraphLaunch, _ptsz, cuGraphLaunch, 10000, LATEST, (CUgraphExec exec, CUstream stream),
            (exec, stream)) {
    CUstream own = explicit_stream(stream, per_thread);
    GraphLaunch replay = {.operation = {.stream = own,
                                        .context = context_handle(),
                                        .is_captured = is_captured(own),
                                        .stack = stack_capture_for(exec)}};
    Operation *operation = &replay.operation;
    if (!replay_prepare(exec, &replay)) {
        session_warn("a graph was not launched, as memory that it uses is no longer mapped");
        return CUDA_SUCCESS;
    }
    if (replay.stamp_place)
        driver.cuStreamWriteValue64_v2(own, replay.stamp_place, replay.stamp, 0);
    operation->tick = tick_next();
    uint32_t number = trail_begin(operation->trail, own, replay.launch, operation->tick);
    CUresult status = replay.needs_quarantine ? real(exec, stream) : RETRYING(real(exec, stream));
    trail_end(operation->trail, own, number, status);
    work_end(own);
    replay_end(&replay, status);
    if (!status && !operation->is_captured) settling_after_replay(exec, own);
    return faults_after(status);
}

HOOK(cuGraphDestroy, cuGraphDestroy, 10000, LATEST, (CUgraph graph), (graph)) {
    return held_graphs_defer_destruction(graph) ? CUDA_SUCCESS : real(graph);
}

HOOK(cuGraphDestroyNode, cuGraphDestroyNode, 10000, LATEST, (CUgraphNode node), (node)) {
    held_graphs_distrust_all();
    return real(node);
}

HOOK(cuGraphChildGraphNodeGetGraph, cuGraphChildGraphNodeGetGraph, 10000, LATEST,
     (CUgraphNode node, CUgraph *child), (node, child)) {
    CUresult status = real(node, child);
    if (!status) held_graphs_note_child(*child);
    return status;
}
