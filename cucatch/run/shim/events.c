// The calls that order one stream after another.
#include "hook.h"
#include "order.h"

typedef struct {
    Moment recorded;
    bool is_shared;  // with another process, which may record it too
} KnownEvent;

static Map known_events;
static atomic_bool any_is_shared;

static KnownEvent *event_named(CUevent event) {
    KnownEvent *known = (KnownEvent *)map_get(&known_events, (uintptr_t)event);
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
    const KnownEvent *known = (KnownEvent *)map_get(&known_events, (uintptr_t)event);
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
    const KnownEvent *known = (KnownEvent *)map_get(&known_events, (uintptr_t)event);
    if (known) clock_hold(known->recorded.past);
    return known ? known->recorded : (Moment){0};
}

static bool is_shared_event(CUevent event) {
    LOCKED(table_lock);
    const KnownEvent *known = (KnownEvent *)map_get(&known_events, (uintptr_t)event);
    return known && known->is_shared;
}

// Under no lock, before the record. Another process may tell this one that it has happened.
static void mark_if_shared(CUevent event, CUstream stream) {
    if (any_is_shared && is_shared_event(event)) operation_mark_uses(stream);
}

// Under no lock.
void event_note_record(CUevent event, CUstream stream) {
    bool captured = is_captured(stream);
    LOCKED(table_lock);
    event_record(event, timeline_advance(stream, NULL, captured, tick_next()));
}

STREAM_HOOK(cuEventRecord, _ptsz, cuEventRecord, 2000, LATEST, (CUevent event, CUstream stream),
            (event, stream)) {
    mark_if_shared(event, explicit_stream(stream, per_thread));
    CUresult status = real(event, stream);
    if (!status) event_note_record(event, explicit_stream(stream, per_thread));
    return status;
}

// An external record in a capture only makes a node.
STREAM_HOOK(cuEventRecordWithFlags, _ptsz, cuEventRecordWithFlags, 11010, LATEST,
            (CUevent event, CUstream stream, unsigned flags), (event, stream, flags)) {
    mark_if_shared(event, explicit_stream(stream, per_thread));
    CUresult status = real(event, stream, flags);
    if (!status && !(flags & CU_EVENT_RECORD_EXTERNAL))
        event_note_record(event, explicit_stream(stream, per_thread));
    return status;
}

STREAM_HOOK(cuStreamWaitEvent, _ptsz, cuStreamWaitEvent, 3020, LATEST,
            (CUstream stream, CUevent event, unsigned flags), (stream, event, flags)) {
    trails_note_wait();
    CUresult status = real(stream, event, flags);
    if (status) return status;
    stream = explicit_stream(stream, per_thread);
    bool captured = is_captured(stream);
    LOCKED(table_lock);
    event_wait(event, timeline_advance(stream, NULL, captured, tick_next()));
    return status;
}

HOOK(cuEventDestroy_v2, cuEventDestroy, 4000, LATEST, (CUevent event), (event)) {
    {
        LOCKED(table_lock);  // beforehand, since another thread may be given this handle at once
        KnownEvent *known = (KnownEvent *)map_get(&known_events, (uintptr_t)event);
        if (known) map_set(&known_events, (uintptr_t)event, 0), clock_drop(known->recorded.past);
        free(known);
    }
    return real(event);
}

static CUresult after_sharing(CUresult status, const CUevent *event) {
    LOCKED(table_lock);
    if (status) return status;
    KnownEvent *known = event_named(*event);
    any_is_shared = known->is_shared = true;
    RAISE_ALL(published, &known->recorded);
    RAISE_ALL(signalled, &known->recorded);
    return status;
}

typedef struct {
    char opaque[64];
} CUipcEventHandle;

HOOK(cuIpcGetEventHandle, cuIpcGetEventHandle, 4010, LATEST, (void *handle, CUevent event),
     (handle, event)) {
    return after_sharing(real(handle, event), &event);
}

HOOK(cuIpcOpenEventHandle, cuIpcOpenEventHandle, 4010, LATEST,
     (CUevent * event, CUipcEventHandle handle), (event, handle)) {
    return after_sharing(real(event, handle), event);
}

// It is taken to follow the work of every context.
static CUresult after_recording_all(CUresult status, CUevent event) {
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

// No later work of that context can overtake it, so it is as good as finished.
static CUresult after_all_wait(CUresult status, CUevent event) {
    Moment recorded = event_moment(event);
    LOCKED(table_lock);
    if (!status) RAISE_ALL(finished, &recorded);
    clock_drop(recorded.past);
    return status;
}

#define CONTEXT_EVENT_HOOK(name, first, after)                                          \
    HOOK(name, name, first, LATEST, (void *context, CUevent event), (context, event)) { \
        return after(real(context, event), event);                                      \
    }
CONTEXT_EVENT_HOOK(cuCtxRecordEvent, 12050, after_recording_all)
CONTEXT_EVENT_HOOK(cuGreenCtxRecordEvent, 12040, after_recording_all)
CONTEXT_EVENT_HOOK(cuCtxWaitEvent, 12050, after_all_wait)
CONTEXT_EVENT_HOOK(cuGreenCtxWaitEvent, 12040, after_all_wait)

// The program may now make a captured stream follow any node, so it is taken to follow them all.
static CUresult after_redirecting(CUresult status, CUstream stream) {
    LOCKED(table_lock);
    if (status) return status;
    Timeline *timeline = timeline_advance(stream, NULL, true, tick_next());
    FOR_TIMELINES(each)
        if (each->capture) clock_raise(&timeline->past, (Point){each->number, each->tick});
    return status;
}

STREAM_HOOK(cuStreamUpdateCaptureDependencies, _ptsz, cuStreamUpdateCaptureDependencies, 11030,
            12029, (CUstream stream, void *nodes, size_t count, unsigned flags),
            (stream, nodes, count, flags)) {
    return after_redirecting(real(stream, nodes, count, flags),
                             explicit_stream(stream, per_thread));
}

STREAM_HOOK(cuStreamUpdateCaptureDependencies_v2, _ptsz, cuStreamUpdateCaptureDependencies, 12030,
            LATEST, (CUstream stream, void *nodes, void *edges, size_t count, unsigned flags),
            (stream, nodes, edges, count, flags)) {
    return after_redirecting(real(stream, nodes, edges, count, flags),
                             explicit_stream(stream, per_thread));
}
