// The device writes straight into the journal, where `cucatch run` finds the records even if the
// program has crashed. Where the driver will not map the journal, it writes to pinned memory, and
// a thread copies from there.
#include "device/logs.h"

#include <unistd.h>

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"

enum { WATCH_MICROSECONDS = 20000 };

static bool watcher_stopped;  // under log_lock

Log *log_of(const DeviceContext *context) { return &journal->logs[context - contexts]; }

static bool is_readable(const DeviceContext *context) {
    return context->arena && !context->closing;
}

static bool is_ready(const DeviceContext *context, uint32_t index) {
    return index < LOG_RECORDS && __atomic_load_n(&context->records[index].ready, __ATOMIC_ACQUIRE);
}

// Returns how many records there are. Under log_lock.
static uint32_t publish_records(DeviceContext *context) {
    Record *shared = log_of(context)->records;
    uint32_t index = context->records_seen;
    for (; is_ready(context, index); index++) {
        if (shared[index].ready) continue;
        memcpy(&shared[index], &context->records[index], offsetof(Record, ready));
        __atomic_store_n(&shared[index].ready, true, __ATOMIC_RELEASE);
    }
    return index;
}

static void *watch_logs(void *unused) {
    for (;; usleep(WATCH_MICROSECONDS)) {
        LOCKED(log_lock);
        if (watcher_stopped) return unused;
        FOR_CONTEXTS(context)
            if (is_readable(context)) publish_records(context);
    }
}

// Returns the log's address on the device, or 0. Under launch_lock.
CUdeviceptr log_open(DeviceContext *context) {
    static bool watching;
    void *records = log_of(context)->records;
    size_t size = offsetof(Log, context);
    CUdeviceptr address = 0;
    CUresult status = driver.cuMemHostRegister_v2(records, size, CU_MEMHOSTREGISTER_DEVICEMAP)
                          ?: driver.cuMemHostGetDevicePointer_v2(&address, records, 0);
    if (status) {
        TRACE("the driver will not map the journal (error %d), so a thread copies the log", status);
        if (driver.cuMemHostAlloc(&records, size, CU_MEMHOSTALLOC_DEVICEMAP) ||
            driver.cuMemHostGetDevicePointer_v2(&address, records, 0))
            return 0;
        memset(records, 0, size);
        pthread_t watcher;
        watching = watching || start_thread(&watcher, watch_logs);
    }
    LOCKED(log_lock);
    context->records = records;
    return address;
}

// Tells running kernels, without a call of the driver that could wait for them.
void logs_note_reuse(uint64_t start, uint64_t end, uint64_t stamp) {
    uint64_t first = start >> REUSE_PAGE_SHIFT;
    uint64_t pages = smaller(((end - 1) >> REUSE_PAGE_SHIFT) - first + 1, REUSE_SLOTS);
    FOR_CONTEXTS(context) {
        if (!context->has_listeners) continue;
        LOCKED(log_lock);
        uint64_t *reused = (uint64_t *)(context->records + LOG_RECORDS);
        for (uint64_t i = 0; is_readable(context) && i < pages; i++)
            reused[(first + i) % REUSE_SLOTS] = stamp;
    }
}

void log_read_counts(DeviceContext *context) {
    OUTSIDE_CAPTURE;
    context_read(context, &log_of(context)->context, context->arena, QUARANTINE_OFFSET);
}

// Under launch_lock and log_lock, with the context current.
static void drain(DeviceContext *context) {
    uint32_t end = publish_records(context);
    bool has_error = false;
    for (uint32_t i = context->records_seen; i < end; i++) {
        const Record *record = &log_of(context)->records[i];
        TRACE("record %u: event %u, site %u, address %#lx, bounds %#lx+%lu, info %#x", i,
              record->event, record->site, record->address, record->base, record->size,
              record->info);
        has_error |= record->event != EVENT_UNCHECKED;
    }
    context->records_seen = end;
    if (!has_error) return;
    log_read_counts(context);
    session_ask(MESSAGE_DRAIN, NULL, 0, NULL, 0);
}

static bool has_news(const DeviceContext *context) {
    return is_readable(context) && is_ready(context, context->records_seen);
}

static bool any_has_news(void) {
    LOCKED(log_lock);
    FOR_CONTEXTS(context)
        if (has_news(context)) return true;
    return false;
}

void logs_drain(void) {
    if (!any_has_news()) return;
    LOCKED(launch_lock);
    LOCKED(log_lock);
    FOR_CONTEXTS(context) {
        if (!has_news(context)) continue;
        bool entered = context_enter(context->handle);
        drain(context);
        if (entered) context_leave();
    }
}

void log_start_afresh(DeviceContext *context) {
    LOCKED(launch_lock);
    LOCKED(log_lock);
    if (!is_readable(context) || !context->records_seen || !context_enter(context->handle)) return;
    OUTSIDE_CAPTURE;
    uint32_t log = context - contexts;
    session_ask(MESSAGE_RETIRE, &log, sizeof log, NULL, 0);
    memset(context->records, 0, context->records_seen * sizeof(Record));
    context->records_seen = 0;
    size_t totals = offsetof(Context, broken_launch) - offsetof(Context, logged);
    driver.cuMemsetD32Async(context->arena + offsetof(Context, logged), 0, totals / 4,
                            context->stream);
    driver.cuMemsetD32Async(context->arena + COUNTERS_OFFSET, 0, COUNTERS * sizeof(Counter) / 4,
                            context->stream);
    driver.cuStreamSynchronize(context->stream);
    context_leave();
}

// At exit, as the driver is about to free what that thread reads.
void logs_stop_watching(void) {
    LOCKED(log_lock);
    watcher_stopped = true;
    FOR_CONTEXTS(context) context->closing |= context->records != log_of(context)->records;
}

// Reports an error of the host's. Returns whether a suppression covers it.
bool logs_report(HostError error) {
    logs_drain();  // so that reports come in the order of their causes
    bool suppressed = false;
    session_ask(MESSAGE_HOST_ERROR, &error, sizeof error, &suppressed, 1);
    return suppressed;
}

bool witness_is_given(uint32_t witness) {
    FOR_CONTEXTS(context) {
        const volatile Log *log =
            context->arena && !context->closing ? (Log *)context->records : NULL;
        if (log && log->witnesses[witness % WITNESS_SLOTS] == witness) return true;
    }
    return false;
}
