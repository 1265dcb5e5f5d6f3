// A replay is one operation, which uses all that its nodes do. That may be thousands of blocks, so
// a block learns of the replays that are under way only when it is freed. All under table_lock.
#include "order.h"

enum { SOME_REPLAYS = 64 };

typedef struct Replay {
    struct Replay *next;
    GraphUses *uses;
    Operation operation;  // the last in its stream
    Point at;
} Replay;

struct GraphUses {
    unsigned references;
    Touches touches;
    Map places;       // by allocation: one more than the index of its touch
    uint32_t *heirs;  // those of them that may still have inherited uses
    size_t heir_count;
    struct GraphEvent {
        CUevent event;
        bool is_recorded;
    } *events;
    size_t event_count;
    unsigned waits;
    bool reports_progress;  // the host or a stream may learn that a part of it has ended
    Replay *last;
};

static Replay *replays;
static GraphUses *last_replayed;
static uint64_t last_replayed_at;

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
static GraphUses *graph_uses_find(const Exec *exec) {
    GraphUses *uses = zeroed(sizeof *uses);
    uses->references = 1;
    for (const ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++)
        if (!node->disabled && !node->steering) add_node_uses(uses, node);
    uses->heirs = zeroed(uses->touches.count * sizeof *uses->heirs);
    for (; uses->heir_count < uses->touches.count; uses->heir_count++)
        uses->heirs[uses->heir_count] = uses->heir_count;
    return uses;
}

void graph_uses_drop(GraphUses *uses) {
    if (!uses || --uses->references) return;
    FOR_TOUCHES(touch, &uses->touches) allocation_drop(touch->allocation);
    free(uses->touches.more);
    map_clear(&uses->places);
    free(uses->heirs);
    free(uses->events);
    free(uses);
}

// Before a replay, which then holds its graph's uses. The driver runs one graph's replays in turn.
// Returns whether the last one came first in any case.
bool graph_uses_begin(Exec *exec, Operation *replay) {
    GraphUses *uses = replay->graph = exec->uses = exec->uses ?: graph_uses_find(exec);
    uses->references += 2;
    graph_uses_drop(last_replayed);
    last_replayed = uses;
    last_replayed_at = ++launch_number << KERNEL_ID_BITS;
    replay->waits = uses->waits;
    replay->awaits_value = uses->waits & 1 << WAITING_FOR_DEVICE;
    replay->signals = replay->publishes = uses->reports_progress;
    replay->touches.reach_host = uses->touches.reach_host;
    Timeline *timeline = timeline_advance(replay->stream, replay->context, false, tick_next());
    for (size_t i = 0; i < uses->event_count; i++)
        if (!uses->events[i].is_recorded) event_wait(uses->events[i].event, timeline);
    const Moment *last = &exec->last_replay;
    if (!last->at.tick) return true;
    bool follows = comes_before(last->at, timeline) || progress_is_past(last->at);
    timeline_join(timeline, last);
    return follows;
}

// After it.
void graph_uses_end(Exec *exec, const Operation *replay, bool was_launched) {
    GraphUses *uses = replay->graph;
    const Timeline *timeline = timeline_known(replay->stream, replay->context, false);
    if (timeline && was_launched) {
        moment_set(&exec->last_replay, timeline_now(timeline));
        for (size_t i = 0; i < uses->event_count; i++)
            if (uses->events[i].is_recorded) event_record(uses->events[i].event, timeline);
    }
    graph_uses_drop(uses);
}

static void forget_past_replays(void) {
    size_t kept = 0;
    for (Replay **link = &replays, *replay; (replay = *link);) {
        if (!(kept < SOME_REPLAYS ? is_over : progress_is_past)(replay->at)) {
            kept++;
            link = &replay->next;
            continue;
        }
        *link = replay->next;
        if (replay->uses->last == replay) replay->uses->last = NULL;
        graph_uses_drop(replay->uses);
        free(replay);
    }
}

static Replay *replay_in(GraphUses *uses, const Timeline *timeline) {
    if (uses->last && uses->last->at.timeline == timeline->number) return uses->last;
    forget_past_replays();
    for (Replay *replay = replays; replay; replay = replay->next)
        if (replay->uses == uses && replay->at.timeline == timeline->number) return replay;
    Replay *made = zeroed(sizeof *made);
    *made = (Replay){.next = replays, .uses = uses};
    uses->references++;
    return replays = made;
}

void graph_uses_note(GraphUses *uses, const Operation *operation, Timeline *timeline,
                     Suspicions *found) {
    for (size_t i = uses->heir_count; i--;) {
        const Touch *touch = touches_list(&uses->touches) + uses->heirs[i];
        Use use = use_of(touch, operation, timeline);
        if (!is_live(touch->allocation) || !uses_check(touch->allocation, &use, found))
            uses->heirs[i] = uses->heirs[--uses->heir_count];
    }
    if (!uses->touches.count || uses->reports_progress) return;
    Replay *replay = uses->last = replay_in(uses, timeline);
    replay->at = (Point){timeline->number, operation->tick};
    replay->operation =
        (Operation){.tick = operation->tick, .stack = operation->stack, .graph = uses};
    timeline->last_use = operation->tick;
    uses_exist = true;
}

// For a block that is being freed.
void graph_uses_hand_over(uint32_t index) {
    for (const Replay *replay = replays; replay; replay = replay->next) {
        uint64_t place = is_over(replay->at) ? 0 : map_get(&replay->uses->places, index);
        if (!place) continue;
        Use use = use_of(touches_list(&replay->uses->touches) + place - 1, &replay->operation,
                         timelines[replay->at.timeline]);
        uses_add(index, &use);
    }
}

// Whether the last graph to run since a block was made is one that is not known to use it.
bool graph_uses_may_overwrite(uint32_t index) {
    return last_replayed && last_replayed_at >= allocation(index)->born &&
           !map_get(&last_replayed->places, index);
}
