// The calls that order one stream after another.
#include "base/driver_api.h"
#include "base/locks.h"
#include "device/trails.h"
#include "hooks/hook.h"
#include "order/clocks.h"
#include "order/events.h"
#include "order/timelines.h"
#include "work/operations.h"

// Under no lock, before the record. Another process may tell this one that it has happened.
static void mark_if_shared(CUevent event, CUstream stream) {
    if (event_is_shared(event)) operation_mark_uses(stream);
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
    if (!status) event_note_wait(event, explicit_stream(stream, per_thread));
    return status;
}

HOOK(cuEventDestroy_v2, cuEventDestroy, 4000, LATEST, (CUevent event), (event)) {
    event_forget(event);  // beforehand, since another thread may be given this handle at once
    return real(event);
}

typedef struct {
    char opaque[64];
} CUipcEventHandle;

HOOK(cuIpcGetEventHandle, cuIpcGetEventHandle, 4010, LATEST, (void *handle, CUevent event),
     (handle, event)) {
    return event_after_sharing(real(handle, event), &event);
}

HOOK(cuIpcOpenEventHandle, cuIpcOpenEventHandle, 4010, LATEST,
     (CUevent * event, CUipcEventHandle handle), (event, handle)) {
    return event_after_sharing(real(event, handle), event);
}

// No later work of that context can overtake it, so it is as good as finished.
static CUresult after_all_wait(CUresult status, CUevent event) {
    return moment_after_wait(status, event_moment(event));
}

#define CONTEXT_EVENT_HOOK(name, first, after)                                          \
    HOOK(name, name, first, LATEST, (void *context, CUevent event), (context, event)) { \
        return after(real(context, event), event);                                      \
    }
CONTEXT_EVENT_HOOK(cuCtxRecordEvent, 12050, event_after_recording_all)
CONTEXT_EVENT_HOOK(cuGreenCtxRecordEvent, 12040, event_after_recording_all)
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
