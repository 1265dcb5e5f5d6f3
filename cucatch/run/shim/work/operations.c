#include "work/operations.h"

#include "base/locks.h"
#include "device/captures.h"
#include "order/clocks.h"
#include "order/progress.h"
#include "order/races.h"
#include "order/stalls.h"
#include "order/timelines.h"
#include "order/touches.h"
#include "order/uses.h"
#include "table/entries.h"
#include "work/crumbs.h"
#include "work/graph_uses.h"

static void note_waits(Timeline *timeline, const Operation *operation) {
    for (int kind = 0; kind < WAITING_KINDS; kind++) {
        if (!(operation->waits & 1 << kind)) continue;
        if (point_is_past((Point){timeline->number, timeline->waits[kind].last}))
            timeline->waits[kind].first = operation->tick;
        timeline->waits[kind].last = operation->tick;
    }
    stalls_forget();
    if (!operation->awaits_value) return;
    FOR_TIMELINES(each) clock_raise(&timeline->past, (Point){each->number, each->published});
}

static void note_effects(const Timeline *timeline, const Operation *operation) {
    Moment now = {{timeline->number, timeline->tick}, timeline->past, timeline->capture};
    if (operation->signals || operation->touches.reach_host) RAISE_ALL(signalled, &now);
    if (operation->publishes) RAISE_ALL(published, &now);
    if (operation->has_ended) RAISE_ALL(finished, &now);
}

static bool wants_mark(const Timeline *timeline, const Operation *operation) {
    if (operation->trail || timeline->capture || !uses_exist) return false;
    if (operation->awaits_value || operation->waits & 1 << WAITING_IN_CALLBACK) return true;
    if (!operation->waits && !progress_needs_mark(timeline)) return false;
    return operation->signals || operation->touches.reach_host || progress_can_afford_mark();
}

// Under no lock.
void operation_note(Operation *operation) {
    Suspicions found = {0};
    pthread_mutex_lock(&table_lock);
    operation->tick = operation->tick ?: tick_next();
    Timeline *timeline = timeline_advance(operation->stream, operation->context,
                                          operation->is_captured, operation->tick);
    if (operation->trail && timeline->context == operation->context)
        timeline->trail = operation->trail;
    if (operation->touches.count) stalls_catch_up(timeline);
    if (operation->waits) note_waits(timeline, operation);
    if (operation->graph) graph_uses_note(operation->graph, operation, timeline, &found);
    FOR_TOUCHES(touch, &operation->touches) {
        if (!is_live(touch->allocation)) continue;
        Use use = use_of(touch, operation, timeline);
        uses_check(touch->allocation, &use, &found);
        uses_add(touch->allocation, &use);
        timeline->last_use = operation->tick;
    }
    note_effects(timeline, operation);
    bool marks = wants_mark(timeline, operation);
    pthread_mutex_unlock(&table_lock);
    if (found.count) races_judge(found);
    if (marks) crumbs_mark(timeline, operation->stream);
}

// Under no lock. For the last chance to learn when a stream's uses have ended, or to learn it
// before the program does.
void operation_mark_uses(CUstream stream) {
    pthread_mutex_lock(&table_lock);
    Timeline *timeline = timeline_known(stream, NULL, false);
    bool marks = timeline && progress_needs_mark(timeline);
    pthread_mutex_unlock(&table_lock);
    if (marks && !is_captured(stream)) crumbs_mark(timeline, stream);
}
