// Gets the device's records to `cucatch run` by the program's next synchronisation.
//
// The device writes straight into the journal, where `cucatch run` finds the records even if the
// program has crashed. Where the driver will not map the journal, it writes to pinned memory, and
// a thread copies from there.
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "shim.h"

enum { WATCH_MICROSECONDS = 20000, EXIT_WAIT_SECONDS = 10 };

pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static bool watcher_stopped;  // under log_lock

static Log *log_of(const DeviceContext *context) { return &journal->logs[context - contexts]; }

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

static bool start_thread(pthread_t *thread, void *(*run)(void *)) {
    sigset_t all, old;  // the program's signals must go to its own threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = !pthread_create(thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return started;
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

static void read_counts(DeviceContext *context) {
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
    read_counts(context);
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

// The call that failed may have been about any context. Our own stream has nothing to wait for.
static bool has_died(const DeviceContext *context) {
    if (context->closing || !context_enter(context->handle)) return false;
    bool is_dead;
    {
        OUTSIDE_CAPTURE;
        is_dead = ends_the_context(driver.cuStreamSynchronize(context->stream));
    }
    context_leave();
    return is_dead;
}

// Checked code lets a pointer through if no table knows it. After a fault, one of those is suspect.
static void explain_fault(CUresult status) {
    LOCKED(launch_lock);
    LOCKED(table_lock);
    LOCKED(log_lock);
    static CUresult last_told;
    bool is_news = status != last_told;
    FOR_CONTEXTS(context) {
        if (context->faulted || !has_died(context)) continue;
        context->faulted = is_news = true;
        trails_tell_suspects(context);
        for (uint32_t i = 0; status == CUDA_ERROR_ILLEGAL_ADDRESS && i < context->records_seen;
             i++) {
            const Record *record = &log_of(context)->records[i];
            if (record->event != EVENT_UNCHECKED) continue;
            WildRecord wild = {context - contexts, i, ranges_owner(record->address)};
            // Machine code mostly overruns into addresses that the driver keeps in reserve.
            bool (*is_wild)(uint64_t) =
                record->module == PATCH_MODULE ? is_unmapped_address : is_foreign;
            if (wild.allocation ? is_released(wild.allocation) : is_wild(record->address))
                session_ask(MESSAGE_WILD, &wild, sizeof wild, NULL, 0);
        }
    }
    const char *name = NULL;
    if (is_news && !driver.cuGetErrorName(status, &name))
        session_ask(MESSAGE_FAULT, name, strlen(name), NULL, 0);
    last_told = status;
}

bool ends_the_context(CUresult status) {
    switch (status) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR ... CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK: return true;
    default: return false;
    }
}

// To be called with the result of whatever may have waited for the device.
CUresult logs_after(CUresult status) {
    logs_drain();
    races_report_shown();
    if (ends_the_context(status)) explain_fault(status);
    return status;
}

static CUresult wait_for_device(void) {
    OUTSIDE_CAPTURE;
    CUresult status =
        captures_under_way ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : driver.cuCtxSynchronize();
    return status == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ? context_wait() : status;
}

static void send_heap_census(DeviceContext *context) {
    static HeapCensus census;  // under log_lock
    census.context = context->identity;
    OUTSIDE_CAPTURE;
    if (context_read(context, census.sites, context->arena + HEAP_SITES_OFFSET,
                     sizeof census.sites))
        session_ask(MESSAGE_HEAP_CENSUS, &census, sizeof census, NULL, 0);
}

// Brings the records and their counts up to date, and learns of a fault that the program did not.
void log_finish(DeviceContext *context, bool wait) {
    if (context->closing || !context_enter(context->handle)) return;
    logs_after(wait ? wait_for_device() : CUDA_SUCCESS);
    {
        LOCKED(log_lock);
        if (context->records_seen) read_counts(context);
        if (context->covered_heap && options.keep_leaks) send_heap_census(context);
    }
    context_leave();
}

static void start_afresh(DeviceContext *context) {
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

// Waits for the devices and empties their logs, so that a bug which happens again is seen again,
// and lets first launches count afresh.
EXPORT void cucatch_settle(void) {
    if (!session_active()) return;
    FOR_CONTEXTS(context) {
        log_finish(context, true);
        start_afresh(context);
    }
    LOCKED(launch_lock);
    sampling_forget();
}

static void *finish_logs(void *unused) {
    FOR_CONTEXTS(context) log_finish(context, true);
    LOCKED(log_lock);
    watcher_stopped = true;  // the driver is about to free what it reads
    FOR_CONTEXTS(context) context->closing |= context->records != log_of(context)->records;
    return unused;
}

// The last kernels may still be running. One that never ends must not keep the program alive.
void logs_at_exit(void) {
    pthread_t thread;
    if (!journal->logs_used || !start_thread(&thread, finish_logs)) return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_WAIT_SECONDS;
    if (pthread_timedjoin_np(thread, NULL, &deadline))
        session_warn("a kernel was still running when the program exited");
}
