#include "work/faults.h"

#include <time.h>

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/session.h"
#include "device/captures.h"
#include "device/logs.h"
#include "device/trails.h"
#include "memory/bounds.h"
#include "order/races.h"
#include "table/entries.h"
#include "table/ranges.h"

enum { EXIT_WAIT_SECONDS = 10 };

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

// To be called with the result of whatever may have waited for the device.
CUresult faults_after(CUresult status) {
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
    faults_after(wait ? wait_for_device() : CUDA_SUCCESS);
    {
        LOCKED(log_lock);
        if (context->records_seen) log_read_counts(context);
        if (context->covered_heap && options.keep_leaks) send_heap_census(context);
    }
    context_leave();
}

static void *finish_logs(void *unused) {
    FOR_CONTEXTS(context) log_finish(context, true);
    logs_stop_watching();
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
