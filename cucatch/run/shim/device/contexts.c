#include "device/contexts.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/trace.h"
#include "device/captures.h"

enum { HIGHEST_PRIORITY = -100 };  // the driver clamps it

DeviceContext contexts[LOGS];
void (*context_was_reset)(CUcontext handle);

CUcontext context_handle(void) {
    CUcontext handle = NULL;
    driver.cuCtxGetCurrent(&handle);
    return handle;
}

// If it succeeds, the context is current until `context_leave`.
bool context_enter(CUcontext handle) { return handle && !driver.cuCtxPushCurrent_v2(handle); }

void context_leave(void) { driver.cuCtxPopCurrent_v2(&(CUcontext){NULL}); }

DeviceContext *context_named(CUcontext handle) {
    for (size_t i = 0; i < LOGS; i++)
        if (contexts[i].handle == handle) return &contexts[i];
    return NULL;
}

// Under launch_lock. Null if no context is current, or there are too many.
DeviceContext *context_current(void) {
    CUcontext handle = context_handle();
    uint64_t identity = 0;
    if (!handle) return NULL;
    driver.cuCtxGetId(handle, &identity);
    DeviceContext *context = context_named(handle);
    if (context && context->identity == identity) return context;
    if (context) context_was_reset(handle);
    if (!(context = context_named(NULL))) return NULL;
    OUTSIDE_CAPTURE;
    DeviceContext made = {.handle = handle, .identity = identity};
    CUresult status =
        driver.cuStreamCreateWithPriority(&made.stream, CU_STREAM_NON_BLOCKING, HIGHEST_PRIORITY)
            ?: driver.cuEventCreate(&made.updated, CU_EVENT_DISABLE_TIMING)
            ?: driver.cuEventCreate(&made.all_work, CU_EVENT_DISABLE_TIMING);
    TRACE("context %p, identity %lu: error %d", handle, identity, status);
    if (status) return NULL;
    LOCKED(log_lock);
    *context = made;
    journal->logs_used = larger(journal->logs_used, context - contexts + 1);
    return context;
}

bool context_read(DeviceContext *context, void *target, CUdeviceptr source, size_t size) {
    if (!context) return false;
    CUresult status = driver.cuMemcpyDtoHAsync_v2(target, source, size, context->stream)
                          ?: driver.cuStreamSynchronize(context->stream);
    if (status) TRACE("reading %zu bytes at %#lx: error %d", size, source, status);
    return !status;
}

// Waits for the current context's work by freeing something, as that is what the program's own free
// would do. cuCtxSynchronize would also spoil every thread's captures.
CUresult context_wait(void) {
    CUdeviceptr spare;
    int mode = capture_relax();
    CUresult status = driver.cuMemAlloc_v2(&spare, 1);
    capture_restore(&mode);
    if (status || !(status = driver.cuMemFree_v2(spare))) return status;
    OUTSIDE_CAPTURE;
    driver.cuMemFree_v2(spare);
    return status;
}

CUresult context_write(DeviceContext *context, CUdeviceptr target, const void *source,
                       size_t size) {
    return driver.cuMemcpyHtoDAsync_v2(target, source, size, context->stream)
               ?: driver.cuStreamSynchronize(context->stream);
}

// The device does the waiting, and only for our own stream.
void context_order_after_updates(DeviceContext *context, CUstream stream) {
    if (!context->updating) return;
    OUTSIDE_CAPTURE;
    context->updating = driver.cuEventQuery(context->updated) != CUDA_SUCCESS;
    if (context->updating && driver.cuStreamWaitEvent(stream, context->updated, 0))
        driver.cuStreamSynchronize(context->stream);
}
