// Which streams are being captured. A capture ends with its call, its stream, or its context.
#include "hook.h"

atomic_int captures_under_way;
uint64_t captures_began_at;
static Map origins;  // under launch_lock: the context of each stream that began one

static pthread_key_t thread_exit;

int capture_relax(void) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void capture_restore(int *mode) { driver.cuThreadExchangeStreamCaptureMode(mode); }

bool is_captured(CUstream stream) {
    int status = 0;
    return captures_under_way && !driver.cuStreamIsCapturing(stream, &status) && status;
}

// A thread's default stream goes by an odd number, which no handle is and no other thread gets.
void *stream_key(CUstream stream) {
    static atomic_uintptr_t threads;
    static _Thread_local void *own_stream;
    if (stream != CU_STREAM_PER_THREAD) return stream;
    if (!own_stream) pthread_setspecific(thread_exit, own_stream = (void *)(2 * ++threads + 1));
    return own_stream;
}

static void after_ending(void *key) {
    LOCKED(table_lock);
    timelines_end_capture(key);
    if (!captures_under_way) kept_end_captures();
}

static void set_origin(void *key, CUcontext context) {
    captures_under_way += (context != NULL) - (map_get(&origins, (uintptr_t)key) != 0);
    map_set(&origins, (uintptr_t)key, (uintptr_t)context);
}

static void forget_origin(void *key) {
    if (!session_active() || !captures_under_way) return;
    LOCKED(launch_lock);
    set_origin(key, NULL);
    after_ending(key);
}

static void forget_stream(void *key) {
    if (!session_active() || key <= CU_STREAM_PER_THREAD) return;
    forget_origin(key);
    LOCKED(launch_lock);
    trail_orphan(key);
    LOCKED(table_lock);
    timelines_lose_stream(key);
}

static __attribute__((constructor)) void watch_thread_exits(void) {
    pthread_key_create(&thread_exit, forget_stream);
}

// Under launch_lock.
void captures_lose_context(CUcontext context) {
    FOR_ENTRIES(origin, origins) {
        if (origin->value != (uintptr_t)context) continue;
        origin->value = 0;
        captures_under_way--;
        after_ending((void *)origin->key);
    }
}

// It counts from before the driver's call, so that nothing of ours which would spoil it is running.
static void before_beginning(void) {
    LOCKED(launch_lock);
    if (!captures_under_way) {
        patches_remove_all(context_current());
        work_before_capture();
        LOCKED(table_lock);
        captures_began_at = ++launch_number << KERNEL_ID_BITS;
    }
    captures_under_way++;
}

static CUresult after_beginning(CUresult status, CUstream stream) {
    LOCKED(launch_lock);
    if (!status) set_origin(stream_key(stream), context_handle() ?: stream);
    if (!--captures_under_way) after_ending(NULL);
    return status;
}

#define BEGIN_CAPTURE_HOOK(symbol, name, first, last, parameters, arguments)         \
    STREAM_HOOK(symbol, _ptsz, name, first, last, parameters, arguments) {           \
        operation_mark_uses(explicit_stream(stream, per_thread));                    \
        before_beginning();                                                          \
        return after_beginning(real arguments, explicit_stream(stream, per_thread)); \
    }
BEGIN_CAPTURE_HOOK(cuStreamBeginCapture, cuStreamBeginCapture, 10000, 10009, (CUstream stream),
                   (stream))
BEGIN_CAPTURE_HOOK(cuStreamBeginCapture_v2, cuStreamBeginCapture, 10010, LATEST,
                   (CUstream stream, int mode), (stream, mode))
BEGIN_CAPTURE_HOOK(cuStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph, 12030, LATEST,
                   (CUstream stream, CUgraph graph, void *nodes, void *edges, size_t count,
                    int mode),
                   (stream, graph, nodes, edges, count, mode))

STREAM_HOOK(cuStreamEndCapture, _ptsz, cuStreamEndCapture, 10000, LATEST,
            (CUstream stream, CUgraph *graph), (stream, graph)) {
    CUresult status = real(stream, graph);
    stream = explicit_stream(stream, per_thread);
    if (!is_captured(stream)) forget_origin(stream_key(stream));
    return status;
}

HOOK(cuStreamDestroy_v2, cuStreamDestroy, 4000, LATEST, (CUstream stream), (stream)) {
    // Beforehand, since another thread may be given this handle at once.
    operation_mark_uses(stream);
    forget_stream(stream);
    return real(stream);
}
