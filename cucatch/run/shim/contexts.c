// Each context's tables on the device: made at its first checked launch, dropped when it goes.
#include "hook.h"

enum {
    HIGHEST_PRIORITY = -100,  // the driver clamps it
    FAILURE_LIMIT = 1 << 21,  // failures after which one thread counts as a runaway
};

pthread_mutex_t launch_lock = PTHREAD_MUTEX_INITIALIZER;
DeviceContext contexts[LOGS];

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

// The driver has already freed all that the context owned.
static void lose_context(CUcontext handle) {
    TRACE("context %p is gone", handle);
    kernels_forget(NULL, handle);
    images_lose_context(handle);
    work_lose_context(handle);
    captures_lose_context(handle);
    settling_lose_context();
    LOCKED(table_lock);
    quarantine_lose_context(handle);
    allocations_lose_context(handle);
    timelines_lose_context(handle);
    DeviceContext *context = context_named(handle);
    if (!context) return;
    shadow_discard(context);
    map_clear(&context->waivers_sent);
    map_clear(&context->replay_slots);
    patches_lose_context(context);
    free(context->callbacks);
    free(context->trial_owners);
    trails_lose_context(context);
    LOCKED(log_lock);
    uint32_t log = context - contexts;
    if (context->arena) session_ask(MESSAGE_RETIRE, &log, sizeof log, NULL, 0);
    *context = (DeviceContext){0};
}

// Under launch_lock. Null if no context is current, or there are too many.
DeviceContext *context_current(void) {
    CUcontext handle = context_handle();
    uint64_t identity = 0;
    if (!handle) return NULL;
    driver.cuCtxGetId(handle, &identity);
    DeviceContext *context = context_named(handle);
    if (context && context->identity == identity) return context;
    if (context) lose_context(handle);  // it was reset in a way that we did not see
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

// Zeroed memory for our own use, which lasts as long as the context.
CUresult context_allocate(DeviceContext *context, CUdeviceptr *address, size_t size) {
    CUresult status = RETRYING(driver.cuMemAlloc_v2(address, size));
    if (status) return status;
    LOCKED(table_lock);
    shadow_fence_off(context, *address, size);
    return driver.cuMemsetD32Async(*address, 0, size / 4, context->stream);
}

CUresult context_write(DeviceContext *context, CUdeviceptr target, const void *source,
                       size_t size) {
    return driver.cuMemcpyHtoDAsync_v2(target, source, size, context->stream)
               ?: driver.cuStreamSynchronize(context->stream);
}

static CUresult make_tables(DeviceContext *context) {
    OUTSIDE_CAPTURE;
    CUdeviceptr arena;
    CUresult status = context_allocate(context, &arena, ARENA_BYTES);
    if (status) return status;
    Context header = {.log = log_open(context),
                      .log_capacity = LOG_RECORDS,
                      .open_start = device_reaches_pageable_memory() ? NULL_PAGE : DEVICE_START,
                      .open_end = ADDRESS_MASK,
                      .failure_limit = FAILURE_LIMIT};
    if (!header.log) return CUDA_ERROR_OUT_OF_MEMORY;
    status = context_write(context, arena, &header, sizeof header);
    TRACE("tables at %#lx, log at %#lx: error %d", arena, header.log, status);
    LOCKED(table_lock);
    shadow_fence_off(context, header.log, offsetof(Log, context));
    LOCKED(log_lock);
    if (!status) context->arena = arena;
    context->log = header.log;
    return status;
}

// The heap's size cannot change once a kernel has used it, so an earlier shadow is still empty.
static CUresult cover_heap(DeviceContext *context) {
    limits_raise_heap(context);
    size_t heap_size = 0;
    driver.cuCtxGetLimit(&heap_size, CU_LIMIT_MALLOC_HEAP_SIZE);
    if (heap_size == context->covered_heap) return CUDA_SUCCESS;
    context->covered_heap = heap_size;
    struct {
        uint64_t shadow, granules, limit;
    } heap = {0, 1, context->heap.asked};
    while (heap.granules * HEAP_GRANULE < 2 * heap_size) heap.granules *= 2;
    OUTSIDE_CAPTURE;
    return context_allocate(context, &heap.shadow, heap.granules * 4)
               ?: context_write(context, context->arena + offsetof(Context, heap_shadow), &heap,
                                sizeof heap);
}

DeviceContext *context_with_tables(bool uses_heap) {
    DeviceContext *context = context_current();
    if (!context || context->broken) return NULL;
    CUresult status = context->arena ? CUDA_SUCCESS : make_tables(context);
    if (status) {
        context->broken = true;
        session_warn("cannot make the tables on the device (CUDA error %d)", status);
        return NULL;
    }
    if (uses_heap && (status = cover_heap(context)))
        session_warn("in-kernel malloc and free go unchecked (CUDA error %d)", status);
    return context;
}

// The device does the waiting, and only for our own stream.
void context_order_after_updates(DeviceContext *context, CUstream stream) {
    if (!context->updating) return;
    OUTSIDE_CAPTURE;
    context->updating = driver.cuEventQuery(context->updated) != CUDA_SUCCESS;
    if (context->updating && driver.cuStreamWaitEvent(stream, context->updated, 0))
        driver.cuStreamSynchronize(context->stream);
}

// While a context may be going, nobody may read a log that would go with it.
static void set_closing(CUcontext handle, bool closing, bool wait) {
    DeviceContext *context = handle ? context_named(handle) : NULL;
    if (context && closing) log_finish(context, wait);
    LOCKED(table_lock);
    if (handle) timelines_set_closing(handle, closing);
    if (!context) return;
    LOCKED(log_lock);
    context->closing = closing;
}

static CUresult after_closing(CUcontext handle, bool gone, CUresult status) {
    if (handle && gone) {
        LOCKED(launch_lock);
        lose_context(handle);
    } else {
        set_closing(handle, false, false);
    }
    return status;
}

static bool primary_is_active(CUdevice device) {
    unsigned flags;
    int active = 0;
    driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    return active;
}

static CUresult close_primary(CUresult (*real)(CUdevice), CUdevice device, bool resets) {
    CUcontext handle = NULL;
    if (primary_is_active(device) && !driver.cuDevicePrimaryCtxRetain(&handle, device))
        driver.cuDevicePrimaryCtxRelease_v2(device);
    set_closing(handle, true, resets);
    CUresult status = real(device);
    return after_closing(handle, !status && (resets || !primary_is_active(device)), status);
}

HOOK(cuCtxDestroy_v2, cuCtxDestroy, 4000, LATEST, (CUcontext handle), (handle)) {
    set_closing(handle, true, true);
    CUresult status = real(handle);
    return after_closing(handle, !status, status);
}

#define PRIMARY_HOOK(symbol, name, first, last, resets)            \
    HOOK(symbol, name, first, last, (CUdevice device), (device)) { \
        return close_primary(real, device, resets);                \
    }
PRIMARY_HOOK(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000, 10999, false)
PRIMARY_HOOK(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000, LATEST, false)
PRIMARY_HOOK(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000, 10999, true)
PRIMARY_HOOK(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000, LATEST, true)
