#include "order/events.h"

#include "base/basics.h"
#include "base/locks.h"
#include "base/map.h"
#include "device/captures.h"

typedef struct {
    Moment recorded;
    bool is_shared;  // with another process, which may record it too
} KnownEvent;

static Map known_events;
static atomic_bool any_is_shared;

static KnownEvent *find_event(CUevent event) {
    return (KnownEvent *)map_get(&known_events, (uintptr_t)event);
}

static KnownEvent *event_named(CUevent event) {
    KnownEvent *known = find_event(event);
    if (!known)
        map_set(&known_events, (uintptr_t)event, (uintptr_t)(known = zeroed(sizeof *known)));
    return known;
}

void event_record(CUevent event, const Timeline *timeline) {
    if (!event) return;
    KnownEvent *known = event_named(event);
    moment_set(&known->recorded, timeline_now(timeline));
    if (!known->is_shared) return;
    RAISE_ALL(published, &known->recorded);
    RAISE_ALL(signalled, &known->recorded);
}

void event_wait(CUevent event, Timeline *timeline) {
    const KnownEvent *known = find_event(event);
    if (!known) return;
    if (known->recorded.capture && timeline->capture) timeline->capture = known->recorded.capture;
    clock_join(&timeline->past, &known->recorded);
    // Its process may have waited for anything that this one has offered it.
    if (known->is_shared) {
        FOR_TIMELINES(each) clock_raise(&timeline->past, (Point){each->number, each->signalled});
    }
}

// Under no lock. All that the event stands for now; the caller drops its clock.
Moment event_moment(CUevent event) {
    LOCKED(table_lock);
    const KnownEvent *known = find_event(event);
    if (known) clock_hold(known->recorded.past);
    return known ? known->recorded : (Moment){0};
}

// Under no lock, like all that follow.
bool event_is_shared(CUevent event) {
    if (!any_is_shared) return false;
    LOCKED(table_lock);
    const KnownEvent *known = find_event(event);
    return known && known->is_shared;
}

void event_note_record(CUevent event, CUstream stream) {
    bool captured = is_captured(stream);
    LOCKED(table_lock);
    event_record(event, timeline_advance(stream, NULL, captured, tick_next()));
}

void event_note_wait(CUevent event, CUstream stream) {
    bool captured = is_captured(stream);
    LOCKED(table_lock);
    event_wait(event, timeline_advance(stream, NULL, captured, tick_next()));
}

void event_forget(CUevent event) {
    LOCKED(table_lock);
    KnownEvent *known = find_event(event);
    if (known) map_set(&known_events, (uintptr_t)event, 0), clock_drop(known->recorded.past);
    free(known);
}

CUresult event_after_sharing(CUresult status, const CUevent *event) {
    LOCKED(table_lock);
    if (status) return status;
    KnownEvent *known = event_named(*event);
    any_is_shared = known->is_shared = true;
    RAISE_ALL(published, &known->recorded);
    RAISE_ALL(signalled, &known->recorded);
    return status;
}

// It is taken to follow the work of every context.
CUresult event_after_recording_all(CUresult status, CUevent event) {
    LOCKED(table_lock);
    Moment all = {0};
    FOR_TIMELINES(each) {
        if (status || each->capture) continue;
        clock_raise(&all.past, (Point){each->number, each->tick});
        if (each->tick > all.at.tick) all.at = (Point){each->number, each->tick};
    }
    if (!status) moment_set(&event_named(event)->recorded, all);
    return status;
}
