#include "order/timelines.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/map.h"
#include "device/captures.h"
#include "device/contexts.h"

enum { MOST_UNFINISHED = 256 };  // of destroyed streams, whose work is then taken to have ended

Timeline **timelines;
static Map timelines_by_key;
bool uses_exist;

static uint64_t timeline_key(void *key, CUcontext context, bool captured) {
    return hash_word(hash_word(hash_word(0, (uintptr_t)key), (uintptr_t)context), captured);
}

// Each context has default streams of its own.
static uint64_t key_of_stream(CUstream stream, CUcontext context, bool captured) {
    bool is_default = stream <= CU_STREAM_PER_THREAD && !captured;
    return timeline_key(stream_key(stream ?: CU_STREAM_LEGACY),
                        is_default ? context ?: context_handle() : NULL, captured);
}

// `context` is the current one, or null.
Timeline *timeline_known(CUstream stream, CUcontext context, bool captured) {
    return (Timeline *)map_get(&timelines_by_key, key_of_stream(stream, context, captured));
}

// Whether its handle means it, in this thread.
bool timeline_is_current(const Timeline *timeline) {
    return timeline->key == key_of_stream(timeline->stream, timeline->context, false);
}

static Timeline *spare_timeline(void) {
    Timeline *oldest = NULL;
    size_t unfinished = 0;
    FOR_TIMELINES(each) {
        if (each->key) continue;
        if (point_is_past((Point){each->number, each->tick})) return each;
        if (!unfinished++ || each->tick < oldest->tick) oldest = each;
    }
    if (unfinished >= MOST_UNFINISHED) return oldest;
    timelines = resized(timelines, (timeline_count + 1) * sizeof *timelines);
    Timeline *made = timelines[timeline_count] = zeroed(sizeof *made);
    made->number = timeline_count++;
    return made;
}

static Timeline *find_timeline(CUstream stream, CUcontext context, bool captured) {
    Timeline *found = timeline_known(stream, context, captured);
    if (found) return found;
    uint64_t key = key_of_stream(stream, context, captured);
    unsigned flags = 0;
    context = context ?: context_handle();
    void *green = NULL;
    if (stream > CU_STREAM_PER_THREAD && !captured) {
        OUTSIDE_CAPTURE;
        driver.cuStreamGetFlags(stream, &flags);
        driver.cuStreamGetGreenCtx(stream, &green);
        if (!green) driver.cuStreamGetCtx(stream, &context);
    }
    bool is_blocking = stream > CU_STREAM_LEGACY && !captured && !(flags & CU_STREAM_NON_BLOCKING);
    Timeline *legacy = is_blocking ? find_timeline(CU_STREAM_LEGACY, context, false) : NULL;
    found = spare_timeline();
    clock_drop(found->past);
    *found = (Timeline){.number = found->number,
                        .key = key,
                        .stream = stream ?: CU_STREAM_LEGACY,
                        .name = stream_key(stream),
                        .context = context,
                        .is_green = green,
                        .capture = captured ? tick_next() : 0,
                        .tick = found->tick,
                        .finished = found->tick,
                        .legacy = legacy};
    map_set(&timelines_by_key, key, (uintptr_t)found);
    return found;
}

Moment timeline_now(const Timeline *timeline) {
    return (Moment){
        {timeline->number, timeline->tick}, clock_hold(timeline->past), timeline->capture};
}

// What a timeline knows of itself may lag: nothing asks.
void timeline_join(Timeline *timeline, const Moment *moment) {
    if (!comes_before(moment->at, timeline)) clock_join(&timeline->past, moment);
}

static void follow_timeline(Timeline *timeline, const Timeline *other) {
    timeline_join(timeline, &(Moment){{other->number, other->tick}, other->past, 0});
}

// For anything that goes into a stream. The legacy default stream and the blocking ones each wait
// for all that the other has been given.
Timeline *timeline_advance(CUstream stream, CUcontext context, bool captured, uint64_t tick) {
    Timeline *timeline = find_timeline(stream, context, captured);
    if (timeline->has_news) {
        FOR_TIMELINES(each)
            if (each->legacy == timeline) follow_timeline(timeline, each);
        timeline->has_news = false;
    } else if (timeline->legacy) {
        follow_timeline(timeline, timeline->legacy);
        timeline->legacy->has_news = true;
    }
    timeline->tick = larger(timeline->tick, tick);
    return timeline;
}

void timelines_raise(size_t field, const Moment *moment) {
    if (moment->capture) return;
    FOR_TIMELINES(each) {
        uint64_t *known = (uint64_t *)((char *)each + field);
        uint64_t own = each->number == moment->at.timeline ? moment->at.tick : 0;
        *known = larger(*known, larger(own, clock_at(moment->past, each->number)));
    }
}

// A destroyed stream's work goes on, but a capture's has become a graph.
static void timeline_retire(Timeline *timeline) {
    map_set(&timelines_by_key, timeline->key, 0);
    timeline->key = 0;
    if (timeline->capture) timeline->finished = timeline->tick;
}

// `key` is the `stream_key` of the stream that began it.
void timelines_end_capture(void *key) {
    Timeline *origin = (Timeline *)map_get(&timelines_by_key, timeline_key(key, NULL, true));
    uint64_t capture = origin ? origin->capture : 0;
    FOR_TIMELINES(each) {
        bool ends = each->capture == capture || !captures_under_way;
        if (each->key && each->capture && ends) timeline_retire(each);
    }
}

void timelines_lose_stream(void *key) {
    FOR_TIMELINES(each)
        if (each->key && each->name == key && !each->capture) timeline_retire(each);
}

void timelines_set_closing(CUcontext context, bool closing) {
    FOR_TIMELINES(each)
        if (each->context == context) each->is_closing = closing;
}

void timelines_lose_context(CUcontext context) {
    FOR_TIMELINES(each) {
        if (each->legacy && each->legacy->context == context) each->legacy = NULL;
        if (each->context != context) continue;
        timeline_retire(each);
        each->finished = each->tick;
        each->trail = NULL;
    }
}

uint64_t timeline_reached(const Timeline *timeline) {
    return timeline->trail && !timeline->is_closing ? trail_reached(timeline->trail) : 0;
}

bool point_is_past(Point point) {
    return is_over(point) || point.tick <= timeline_reached(timelines[point.timeline]);
}

// Under no lock. It has finished if the wait succeeded. This drops its clock.
CUresult moment_after_wait(CUresult status, Moment awaited) {
    if (!awaited.at.tick) return status;
    LOCKED(table_lock);
    if (!status) RAISE_ALL(finished, &awaited);
    clock_drop(awaited.past);
    return status;
}

// Under table_lock. `tick` was taken before the wait. With no context, they all have.
void context_has_ended(CUcontext context, uint64_t tick) {
    FOR_TIMELINES(each) {
        if (context && each->context != context && !each->is_green) continue;
        if (each->capture || each->tick <= each->finished) continue;
        Clock *past = each->tick < tick ? each->past : NULL;
        RAISE_ALL(finished, (&(Moment){{each->number, smaller(each->tick, tick)}, past, 0}));
    }
}
