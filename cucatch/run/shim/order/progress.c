// A program may know that work has ended in ways that cannot be seen, as by a flag in host memory.
// So work that is not ordered before a reuse is reported only if it is still under way.
#include "order/progress.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/driver_api.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "device/trails.h"
#include "order/operation.h"

// A launch that cannot fault leaves no crumb of its own, and one costs the device 2 microseconds.
enum { MOST_MARKS = 32, MICROSECONDS_A_MARK = 200 };

static Progress ask_stream(const Timeline *timeline) {
    // The question would spoil a capture of that stream, or of one that takes turns with it.
    if (captures_under_way || !timeline_is_current(timeline) || !context_enter(timeline->context))
        return PROGRESS_UNKNOWN;
    CUresult status = driver.cuStreamQuery(timeline->stream);
    context_leave();
    return status == CUDA_ERROR_NOT_READY ? PROGRESS_UNDER_WAY : PROGRESS_ENDED;
}

// Where no crumb follows it at once, later work in its stream counts as part of it.
Progress progress_of(Point point) {
    const Timeline *timeline = timelines[point.timeline];
    if (point_is_past(point)) return PROGRESS_ENDED;
    if (timeline->is_closing) return PROGRESS_UNKNOWN;
    if (timeline->capture || (timeline->trail && point.tick <= trail_marked(timeline->trail)))
        return PROGRESS_UNDER_WAY;
    return ask_stream(timeline);
}

// How much of a timeline comes before a point, or before the rest of its stream so far.
static uint64_t known_to(Point point, const Timeline *other) {
    if (point.timeline == other->number) return point.tick;
    return clock_at(timelines[point.timeline]->past, other->number);
}

// The kinds of waiting that may still hold a point up, leaving out what comes before `but_for`.
unsigned progress_open_waits(Point point, const Point *but_for) {
    unsigned kinds = 0;
    FOR_TIMELINES(each) {
        uint64_t known = known_to(point, each), left_out = but_for ? known_to(*but_for, each) : 0;
        for (int kind = 0; kind < WAITING_KINDS; kind++) {
            Point last = {each->number, each->waits[kind].last};
            if (each->waits[kind].first <= known && smaller(known, last.tick) > left_out &&
                progress_of(last) != PROGRESS_ENDED)
                kinds |= 1 << kind;
        }
    }
    return kinds;
}

// Whether it has a use that no crumb follows yet.
bool progress_needs_mark(const Timeline *timeline) {
    uint64_t marked = timeline->trail ? trail_marked(timeline->trail) : 0;
    return !timeline->capture && timeline->last_use > larger(timeline->finished, marked);
}

// A process with one stream can have no race, so it earns no more than it starts with.
bool progress_can_afford_mark(void) {
    static uint64_t marks = MOST_MARKS, earned_until;
    if (!marks && timeline_count > 1) {
        uint64_t now = microseconds();
        marks = smaller((now - earned_until) / MICROSECONDS_A_MARK, MOST_MARKS);
        if (marks) earned_until = now;
    }
    return marks && marks--;
}
