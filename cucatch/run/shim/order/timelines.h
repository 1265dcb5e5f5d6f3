// One timeline for each stream, and another while it is being captured. Under table_lock, unless a
// comment says otherwise.
#pragma once
#include "base/driver_api.h"
#include "device/trails.h"
#include "order/clocks.h"
#include "order/operation.h"

typedef struct Timeline {
    uint32_t number;
    uint64_t key;  // 0 once its stream has gone
    CUstream stream;
    void *name;  // its `stream_key`
    CUcontext context;
    uint64_t capture;  // not 0 if its work only goes into a graph; equal for one capture's streams
    uint64_t tick, last_use, operations;
    Clock *past;
    // Its work up to these has ended; may have been told to the host; and to other streams.
    uint64_t finished, signalled, published;
    struct {
        uint64_t first, last;
    } waits[WAITING_KINDS];
    struct Timeline *legacy;  // the default stream that it takes turns with, if it is blocking
    bool has_news;            // for a default stream: so has one of those
    Trail *trail;
    bool is_green;    // of a green context, which a wait for its primary one covers
    bool is_closing;  // its context may be going, and its trail with it
    bool was_busy;    // as the last stall began
    uint64_t stalled_until;
} Timeline;

extern Timeline **timelines;
extern bool uses_exist;  // some block has had one; until then no race is possible
Timeline *timeline_known(CUstream stream, CUcontext context, bool captured);
bool timeline_is_current(const Timeline *timeline);
Moment timeline_now(const Timeline *timeline);  // holds its clock
void timeline_join(Timeline *timeline, const Moment *moment);
Timeline *timeline_advance(CUstream stream, CUcontext context, bool captured, uint64_t tick);
void timelines_raise(size_t field, const Moment *moment);
void timelines_end_capture(void *key);
void timelines_lose_stream(void *key);
void timelines_set_closing(CUcontext context, bool closing);
void timelines_lose_context(CUcontext context);
uint64_t timeline_reached(const Timeline *timeline);
bool point_is_past(Point point);
CUresult moment_after_wait(CUresult status, Moment awaited);
void context_has_ended(CUcontext context, uint64_t tick);

#define FOR_TIMELINES(each)                       \
    for (Timeline **each##_at = timelines, *each; \
         each##_at < timelines + timeline_count && (each = *each##_at); each##_at++)

static inline bool is_over(Point point) {
    return point.tick <= timelines[point.timeline]->finished;
}

static inline bool comes_before(Point point, const Timeline *timeline) {
    return point.timeline == timeline->number ||
           point.tick <= clock_at(timeline->past, point.timeline);
}

// Raises `finished`, `signalled` or `published` over a moment and all its past.
#define RAISE_ALL(field, moment) timelines_raise(offsetof(Timeline, field), moment)
