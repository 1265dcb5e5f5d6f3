// Loading or patching a module waits for every running kernel, and holds up other threads' launches
// meanwhile. A kernel may itself be waiting for one of those, so it is done only on an idle device.
#include "work/idle.h"

#include <unistd.h>

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"
#include "order/stalls.h"

enum {
    /// After a wait for an idle device has failed, no launch waits again for {} times as long.
    REST_FACTOR = 10,
    POLL_MICROSECONDS = 50,
    SPIN_MICROSECONDS = 500,  // a sleep takes longer than most waits do
};

static const uint64_t PATIENCE_MICROSECONDS[] = {
    /// Loading a twin waits at most {:microseconds} for kernels that cannot poll memory.
    [WORK_ENDS] = 30000000,
    /// Loading a twin waits at most {:microseconds} for graphs, host functions, and kernels that
    /// have atomics or no PTX.
    [WORK_UNKNOWN] = 3000000,
    /// Loading a twin waits at most {:microseconds} for work that may be polling.
    [WORK_MAY_WAIT] = 500000,
};

typedef struct {
    CUcontext context;
    CUevent event;
} StreamEnd;

static _Atomic Work queued;            // the most doubtful since the device was last idle
static atomic_int launches_under_way;  // decided, but not yet with the driver
static pthread_mutex_t ends_lock = PTHREAD_MUTEX_INITIALIZER;
static Map stream_ends;

// One event can follow all of a context's work, but recording it would spoil a capture, and drivers
// before CUDA 12.5 cannot. Each launch is then followed by an event of its stream's.
static bool follows_each_stream(void) {
    return captures_under_way || !driver_has(driver.cuCtxRecordEvent);
}

void work_note(Work work) {
    for (Work seen = queued; seen < work && !atomic_compare_exchange_weak(&queued, &seen, work);)
        continue;
}

void work_begin(void) { launches_under_way++; }

static void follow_stream(CUstream stream) {
    LOCKED(ends_lock);
    OUTSIDE_CAPTURE;
    CUcontext context = context_handle();
    uint64_t key = hash_word((uintptr_t)context, (uintptr_t)stream_key(stream));
    StreamEnd *end = (StreamEnd *)map_get(&stream_ends, key) ?: zeroed(sizeof *end);
    end->context = context;
    if (!end->event) driver.cuEventCreate(&end->event, CU_EVENT_DISABLE_TIMING);
    map_set(&stream_ends, key, (uintptr_t)end);
    driver.cuEventRecord(end->event, stream);
}

void work_end(CUstream stream) {
    if (follows_each_stream() && !is_captured(stream)) follow_stream(stream);
    launches_under_way--;
}

void work_before_capture(void) {
    context_current();
    FOR_CONTEXTS(context)
        if (context->handle) driver.cuCtxRecordEvent(context->handle, context->all_work);
}

void work_lose_context(CUcontext context) {
    LOCKED(ends_lock);
    FOR_ENTRIES(entry, stream_ends) {
        if (((StreamEnd *)entry->value)->context != context) continue;
        free((void *)entry->value);
        entry->value = 0;
    }
}

static bool is_pending(CUevent event) { return driver.cuEventQuery(event) == CUDA_ERROR_NOT_READY; }

static bool streams_have_ended(CUcontext context) {
    LOCKED(ends_lock);
    FOR_ENTRIES(entry, stream_ends) {
        StreamEnd *end = (StreamEnd *)entry->value;
        if (end->context != context) continue;
        if (is_pending(end->event)) return false;
        driver.cuEventDestroy_v2(end->event);
        free(end);
        entry->value = 0;
    }
    return true;
}

static void end_stall(const uint64_t *began) { stall_end(*began); }

// No launch begins while the caller holds launch_lock, so the device drains.
bool device_becomes_idle(DeviceContext *context, uint64_t patience) {
    OUTSIDE_CAPTURE;
    uint64_t start = microseconds();
    uint64_t stall __attribute__((cleanup(end_stall))) = 0;
    for (bool recorded = false, sleeps = false;;) {
        if (!recorded && !launches_under_way) {
            if (!captures_under_way) driver.cuCtxRecordEvent(context->handle, context->all_work);
            recorded = true;
        }
        if (recorded && !is_pending(context->all_work) && streams_have_ended(context->handle))
            return true;
        uint64_t waited = microseconds() - start;
        if (waited >= patience) return false;
        if (waited < SPIN_MICROSECONDS) continue;
        if (!sleeps) stall = stall_begin();
        sleeps = true;
        usleep(POLL_MICROSECONDS);
    }
}

bool device_is_idle(DeviceContext *context) {
    return context && device_becomes_idle(context, 2 * POLL_MICROSECONDS);
}

bool device_await_idle(DeviceContext *context) {
    static uint64_t resting_until;
    uint64_t patience = PATIENCE_MICROSECONDS[queued];
    bool rests = microseconds() < resting_until;
    bool is_idle = rests ? device_is_idle(context) : device_becomes_idle(context, patience);
    TRACE("the device is %s", is_idle ? "idle" : "busy");
    if (is_idle) resting_until = 0;
    if (is_idle && journal->logs_used == 1) queued = WORK_ENDS;
    if (!is_idle && !rests) resting_until = microseconds() + REST_FACTOR * patience;
    return is_idle;
}
