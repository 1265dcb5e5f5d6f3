// The calls by which the host waits for the device, or asks how far it is. One that succeeds shows
// that all which was queued before it has ended.
#include "hook.h"
#include "order.h"

static CUresult after_waiting(CUresult status, Moment awaited) {
    if (awaited.at.tick) {
        LOCKED(table_lock);
        if (!status) RAISE_ALL(finished, &awaited);
        clock_drop(awaited.past);
    }
    return logs_after(status);
}

static Moment stream_moment(CUstream stream) {
    LOCKED(table_lock);
    Timeline *timeline = timeline_known(stream, NULL, false);
    if (timeline && timeline->has_news) timeline_advance(stream, NULL, false, tick_next());
    return timeline ? timeline_now(timeline) : (Moment){0};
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
        return after_waiting(after_waiting(real(time, start, end), earlier), later);         \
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
    return logs_after(status);
}

// The first version has no parameter, and ignores the register.
HOOK(cuCtxSynchronize, cuCtxSynchronize, 2000, 12999, (CUcontext unused), (unused)) {
    (void)unused;
    return wait_for_context(real, NULL);
}

HOOK(cuCtxSynchronize_v2, cuCtxSynchronize, 13000, LATEST, (CUcontext context), (context)) {
    return wait_for_context(real, context);
}
