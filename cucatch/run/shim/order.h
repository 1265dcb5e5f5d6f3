// How work in streams is ordered, and which blocks it uses: see docs/lifetimes.md.
// All is under table_lock, unless a comment says otherwise.
#pragma once
#include "shim.h"

// clocks.c
uint64_t clock_at(const Clock *clock, uint32_t timeline);
void clock_raise(Clock **clock, Point point);
void clock_join(Clock **clock, const Moment *moment);
Clock *clock_hold(Clock *clock);
void moment_set(Moment *moment, Moment value);

// timelines.c
typedef struct Timeline {
    uint32_t number;
    uint64_t key;  // 0 once its stream has gone
    CUstream stream;
    void *name;  // its `stream_key`
    CUcontext context;
    uint64_t capture;  // not 0 if its work only goes into a graph; equal for one capture's streams
    uint64_t tick, last_use;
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
    bool was_busy;  // as the last stall began
    uint64_t stalled_until;
} Timeline;
extern Timeline **timelines;
extern uint32_t timeline_count;
#define FOR_TIMELINES(each)                       \
    for (Timeline **each##_at = timelines, *each; \
         each##_at < timelines + timeline_count && (each = *each##_at); each##_at++)
Timeline *timeline_known(CUstream stream, CUcontext context, bool captured);
Timeline *timeline_advance(CUstream stream, CUcontext context, bool captured, uint64_t tick);
Moment timeline_now(const Timeline *timeline);  // holds its clock
void timeline_join(Timeline *timeline, const Moment *moment);
bool timeline_is_current(const Timeline *timeline);
static inline bool is_over(Point point) {
    return point.tick <= timelines[point.timeline]->finished;
}
static inline bool comes_before(Point point, const Timeline *timeline) {
    return point.timeline == timeline->number ||
           point.tick <= clock_at(timeline->past, point.timeline);
}
// Raises `finished`, `signalled` or `published` over a moment and all its past.
#define RAISE_ALL(field, moment) timelines_raise(offsetof(Timeline, field), moment)
void timelines_raise(size_t field, const Moment *moment);

// progress.c
typedef enum { PROGRESS_ENDED, PROGRESS_UNDER_WAY, PROGRESS_UNKNOWN } Progress;
uint64_t progress_reached(const Timeline *timeline);
bool progress_is_past(Point point);
Progress progress_of(Point point);  // also under launch_lock, like the next
unsigned progress_open_waits(Point point, const Point *but_for);
bool progress_needs_mark(const Timeline *timeline);
bool progress_can_afford_mark(void);
void progress_mark(Timeline *timeline, CUstream stream);  // under no lock

// stalls.c
bool stall_has_hurried(Point point);
void stalls_forget(void);

// events.c
void event_record(CUevent event, const Timeline *timeline);
void event_wait(CUevent event, Timeline *timeline);
Moment event_moment(CUevent event);

// uses.c
typedef struct {
    Point at;
    StreamUse what;
    uint32_t witness;
    // For a block's inheritance: whose use it was, and what the two have in common.
    bool is_inherited;
    Block block;
    uint64_t start, end;
} Use;
typedef struct {
    Use old, new;
    uint32_t allocation;
} Suspicion;
typedef struct {
    Suspicion *list;
    size_t count;
} Suspicions;
extern bool uses_exist;
Use use_of(const Touch *touch, const Operation *operation, const Timeline *timeline);
void uses_add(uint32_t index, const Use *use);
bool uses_check(uint32_t index, const Use *use, Suspicions *found);
void uses_excuse(const Suspicion *suspicion);

// races.c. Under no lock.
void races_judge(Suspicions found);

// graph_uses.c
void graph_uses_note(GraphUses *uses, const Operation *operation, Timeline *timeline,
                     Suspicions *found);
void graph_uses_hand_over(uint32_t index);
