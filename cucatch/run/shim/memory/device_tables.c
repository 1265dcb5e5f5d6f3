#include "memory/device_tables.h"

#include "base/driver.h"
#include "base/locks.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"
#include "device/logs.h"
#include "memory/bounds.h"
#include "memory/limits.h"
#include "memory/quarantine.h"
#include "memory/shadow.h"

/// A thread that fails {} checks in one launch stops its kernel.
enum { FAILURE_LIMIT = 1 << 21 };

// Zeroed memory for our own use, which lasts as long as the context.
CUresult context_allocate(DeviceContext *context, CUdeviceptr *address, size_t size) {
    CUresult status = RETRYING(driver.cuMemAlloc_v2(address, size));
    if (status) return status;
    LOCKED(table_lock);
    shadow_fence_off(context, *address, size);
    return driver.cuMemsetD32Async(*address, 0, size / 4, context->stream);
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
