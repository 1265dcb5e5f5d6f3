#include "graphs/exec_uses.h"

#include "base/basics.h"
#include "base/driver_api.h"
#include "base/map.h"
#include "order/clocks.h"
#include "order/events.h"
#include "order/replay_uses.h"
#include "order/timelines.h"
#include "order/touches.h"
#include "table/entries.h"
#include "work/graph_uses.h"

static void add_graph_touch(GraphUses *uses, Touch touch) {
    if (map_get(&uses->places, touch.allocation) || !touches_add(&uses->touches, touch)) return;
    map_set(&uses->places, touch.allocation, uses->touches.count);
    allocation_hold(touch.allocation);
    allocation(touch.allocation)->marks |= MARK_IN_GRAPH;
}

static void add_node_uses(GraphUses *uses, const ExecNode *node) {
    for (uint32_t i = 0; node->facts && i < node->facts->use_count; i++) {
        Touch touch = node->facts->uses[i];
        touch.kernel = node->kernel;
        // Another graph's allocation has a new entry at each of that graph's replays.
        if (allocation(touch.allocation)->memory == MEMORY_GRAPH) continue;
        add_graph_touch(uses, touch);
    }
    if (node->event) {
        uses->events = resized(uses->events, ++uses->event_count * sizeof *uses->events);
        uses->events[uses->event_count - 1] =
            (struct GraphEvent){node->event, node->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD};
    }
    bool has_values = node->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
    if (node->type == CU_GRAPH_NODE_TYPE_HOST) uses->waits |= 1 << WAITING_IN_CALLBACK;
    if (has_values || node->type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT)
        uses->waits |= 1 << WAITING_FOR_DEVICE;
    uses->reports_progress |= has_values || node->type == CU_GRAPH_NODE_TYPE_HOST ||
                              node->type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL;
}

// Also under launch_lock. A node that device code may skip is left out.
static GraphUses *find_exec_uses(const Exec *exec) {
    GraphUses *uses = zeroed(sizeof *uses);
    uses->references = 1;
    for (const ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++)
        if (!node->disabled && !node->steering) add_node_uses(uses, node);
    uses->heirs = zeroed(uses->touches.count * sizeof *uses->heirs);
    for (; uses->heir_count < uses->touches.count; uses->heir_count++)
        uses->heirs[uses->heir_count] = uses->heir_count;
    return uses;
}

// Before a replay, which then holds its graph's uses. The driver runs one graph's replays in turn.
// Returns whether the last one came first in any case.
bool exec_uses_begin(Exec *exec, Operation *replay) {
    GraphUses *uses = replay->graph = exec->uses = exec->uses ?: find_exec_uses(exec);
    uses->references += 2;
    graph_uses_drop(last_replayed);
    last_replayed = uses;
    last_replayed_at = take_stamp();
    replay->waits = uses->waits;
    replay->awaits_value = uses->waits & 1 << WAITING_FOR_DEVICE;
    replay->signals = replay->publishes = uses->reports_progress;
    replay->touches.reach_host = uses->touches.reach_host;
    Timeline *timeline = timeline_advance(replay->stream, replay->context, false, tick_next());
    for (size_t i = 0; i < uses->event_count; i++)
        if (!uses->events[i].is_recorded) event_wait(uses->events[i].event, timeline);
    const Moment *last = &exec->last_replay;
    if (!last->at.tick) return true;
    bool follows = comes_before(last->at, timeline) || point_is_past(last->at);
    timeline_join(timeline, last);
    return follows;
}

// After it.
void exec_uses_end(Exec *exec, const Operation *replay, bool was_launched) {
    GraphUses *uses = replay->graph;
    const Timeline *timeline = timeline_known(replay->stream, replay->context, false);
    if (timeline && was_launched) {
        moment_set(&exec->last_replay, timeline_now(timeline));
        for (size_t i = 0; i < uses->event_count; i++)
            if (uses->events[i].is_recorded) event_record(uses->events[i].event, timeline);
    }
    graph_uses_drop(uses);
}
