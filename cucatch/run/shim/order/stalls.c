#include "order/stalls.h"

#include "base/basics.h"
#include "base/locks.h"
#include "order/progress.h"
#include "order/timelines.h"

enum { SHORTEST_STALL = 500, OPERATIONS_A_LOOK = 4 };

// Under launch_lock. Returns when it began, or 0 if no race could be hidden.
uint64_t stall_begin(void) {
    LOCKED(table_lock);
    if (!uses_exist || timeline_count < 2) return 0;
    uint64_t now = microseconds();
    // Whatever such a wait was for may be ordered before more than we know.
    FOR_TIMELINES(each)
        if (each->key && progress_open_waits((Point){each->number, each->tick}, NULL)) return 0;
    FOR_TIMELINES(each) {
        if (each->capture) continue;
        Progress progress = progress_of((Point){each->number, each->tick});
        each->was_busy = progress == PROGRESS_UNDER_WAY;
        if (each->stalled_until > now) continue;
        uint64_t reached = timeline_reached(each);
        each->finished = larger(each->finished, progress == PROGRESS_ENDED ? each->tick : reached);
    }
    return now;
}

void stall_end(uint64_t began) {
    uint64_t now = began ? microseconds() : 0, length = now - began;
    if (length < SHORTEST_STALL) return;
    LOCKED(table_lock);
    FOR_TIMELINES(each) {
        if (each->stalled_until > began) each->stalled_until += length;
        if (each->was_busy) each->stalled_until = larger(each->stalled_until, now + length);
    }
}

// Not if the host may have been told that it has ended.
bool stall_has_hurried(Point point) {
    const Timeline *timeline = timelines[point.timeline];
    return point.tick > timeline->signalled && timeline->stalled_until > microseconds();
}

// Uses that are known to be over need not be handed down. The crumb is a cache miss, though.
void stalls_catch_up(Timeline *timeline) {
    if (++timeline->operations % OPERATIONS_A_LOOK) return;
    Point reached = {timeline->number, timeline_reached(timeline)};
    if (!is_over(reached) && !stall_has_hurried(reached)) timeline->finished = reached.tick;
}

void stalls_forget(void) {
    FOR_TIMELINES(each) each->stalled_until = each->was_busy = 0;
}
