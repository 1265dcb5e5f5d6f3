// The calls by which the host waits for the device, or asks how far it is. One that succeeds shows
// that all which was queued before it has ended.
#include "base/driver_api.h"
#include "base/locks.h"
#include "device/contexts.h"
#include "hooks/hook.h"
#include "order/clocks.h"
#include "order/events.h"
#include "order/timelines.h"
#include "work/faults.h"

static CUresult after_waiting(CUresult status, Moment awaited) {
    return faults_after(moment_after_wait(status, awaited));
}

static Moment stream_moment(CUstream stream) {
    LOCKED(table_lock);
    Timeline *timeline = timeline_known(stream, NULL, false);
    if (timeline && timeline->has_news) timeline_advance(stream, NULL, false, tick_next());
    return timeline ? timeline_now(timeline) : (Moment){0};
}

#define STREAM_WAIT_HOOK(name)                                                  \
    STREAM_HOOK(name, _ptsz, name, 2000, LATEST, (CUstream stream), (stream)) { \
        Moment awaited = stream_moment(explicit_stream(stream, per_thread));    \
        return after_waiting(real(stream), awaited);                            \
    }
STREAM_WAIT_HOOK(cuStreamSynchronize)
STREAM_WAIT_HOOK(cuStreamQuery)

#define EVENT_WAIT_HOOK(name)                                  \
    HOOK(name, name, 2000, LATEST, (CUevent event), (event)) { \
        Moment awaited = event_moment(event);                  \
        return after_waiting(real(event), awaited);            \
    }
EVENT_WAIT_HOOK(cuEventSynchronize)
EVENT_WAIT_HOOK(cuEventQuery)

#define ELAPSED_HOOK(symbol, first, last)                                                    \
    HOOK(symbol, cuEventElapsedTime, first, last, (float *time, CUevent start, CUevent end), \
         (time, start, end)) {                                                               \
        Moment earlier = event_moment(start), later = event_moment(end);                     \
        return after_waiting(moment_after_wait(real(time, start, end), earlier), later);     \
    }
ELAPSED_HOOK(cuEventElapsedTime, 2000, 12079)
ELAPSED_HOOK(cuEventElapsedTime_v2, 12080, LATEST)

static CUresult wait_for_context(CUresult (*real)(CUcontext), CUcontext given) {
    uint64_t tick = tick_next();
    CUresult status = real(given);
    if (!status) {
        LOCKED(table_lock);
        context_has_ended(given ?: context_handle(), tick);
    }
    return faults_after(status);
}

// The first version has no parameter, and ignores the register.
HOOK(cuCtxSynchronize, cuCtxSynchronize, 2000, 12999, (CUcontext unused), (unused)) {
    (void)unused;
    return wait_for_context(real, NULL);
}

HOOK(cuCtxSynchronize_v2, cuCtxSynchronize, 13000, LATEST, (CUcontext context), (context)) {
    return wait_for_context(real, context);
}
