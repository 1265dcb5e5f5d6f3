// The driver's allocators.
#include "base/basics.h"
#include "base/driver.h"
#include "base/driver_api.h"
#include "base/locks.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "hooks/hook.h"
#include "memory/allocations.h"
#include "memory/quarantine.h"
#include "memory/tracking.h"
#include "order/uses.h"
#include "table/red_zones.h"

enum { POOL_ALIGNMENT = 256 };

// When memory is short, the quarantine goes first and then the red zone.
static bool should_retry(CUresult status, size_t size, size_t *extent) {
    if (status == CUDA_ERROR_OUT_OF_MEMORY && quarantine_empty()) return true;
    if (status != CUDA_ERROR_OUT_OF_MEMORY || *extent == size) return false;
    *extent = size;
    return true;
}

// `call` allocates `extent` bytes at `*address`.
#define ALLOCATE(kind, call)                                                                 \
    CUresult status;                                                                         \
    size_t extent = red_zone_add(size);                                                      \
    while (should_retry(status = call, size, &extent)) {                                     \
    }                                                                                        \
    if (!status)                                                                             \
        memory_track(                                                                        \
            (Allocation){.base = *address, .size = size, .extent = extent, .memory = kind}); \
    return status

HOOK(cuMemAlloc_v2, cuMemAlloc, 3020, LATEST, (CUdeviceptr * address, size_t size),
     (address, size)) {
    ALLOCATE(MEMORY_DEVICE, real(address, extent));
}

HOOK(cuMemAllocManaged, cuMemAllocManaged, 6000, LATEST,
     (CUdeviceptr * address, size_t size, unsigned flags), (address, size, flags)) {
    ALLOCATE(MEMORY_MANAGED, real(address, extent, flags));
}

HOOK(cuMemAllocHost_v2, cuMemAllocHost, 3020, LATEST, (CUdeviceptr * address, size_t size),
     (address, size)) {
    ALLOCATE(MEMORY_PINNED, real(address, extent));
}

HOOK(cuMemHostAlloc, cuMemHostAlloc, 2020, LATEST,
     (CUdeviceptr * address, size_t size, unsigned flags), (address, size, flags)) {
    ALLOCATE(MEMORY_PINNED, real(address, extent, flags));
}

// The driver's pools have limits and count their bytes, so a red zone would show there.
static CUresult after_pooled(CUresult status, const CUdeviceptr *address, size_t size,
                             CUstream stream) {
    if (status || !size) return status;
    Allocation made = {.base = *address,
                       .size = size,
                       .extent = round_up(size, POOL_ALIGNMENT),
                       .memory = is_captured(stream) ? MEMORY_GRAPH : MEMORY_ASYNC};
    int attribute = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    if (made.memory == MEMORY_ASYNC)
        driver.cuPointerGetAttributes(1, &attribute, &(void *){&made.driver_pool}, *address);
    {
        LOCKED(table_lock);
        uses_allocate_in_stream(made.base, made.base + made.extent, stream,
                                made.memory == MEMORY_GRAPH);
    }
    memory_track(made);
    return status;
}

STREAM_HOOK(cuMemAllocAsync, _ptsz, cuMemAllocAsync, 11020, LATEST,
            (CUdeviceptr * address, size_t size, CUstream stream), (address, size, stream)) {
    return after_pooled(RETRYING(real(address, size, stream)), address, size,
                        explicit_stream(stream, per_thread));
}

STREAM_HOOK(cuMemAllocFromPoolAsync, _ptsz, cuMemAllocFromPoolAsync, 11020, LATEST,
            (CUdeviceptr * address, size_t size, void *pool, CUstream stream),
            (address, size, pool, stream)) {
    return after_pooled(RETRYING(real(address, size, pool, stream)), address, size,
                        explicit_stream(stream, per_thread));
}

HOOK(cuMemPoolDestroy, cuMemPoolDestroy, 11020, LATEST, (void *pool), (pool)) {
    CUresult status = real(pool);
    LOCKED(table_lock);
    if (!status) allocations_lose_pool(pool);
    return status;
}

HOOK(cuMemAllocPitch_v2, cuMemAllocPitch, 3020, LATEST,
     (CUdeviceptr * address, size_t *pitch, size_t width, size_t height, unsigned element),
     (address, pitch, width, height, element)) {
    CUresult status;
    bool padded = height < UNBOUNDED && red_zone_add(width * height) > width * height;
    size_t rows = height + padded;
    while (should_retry(status = real(address, pitch, width, rows, element), height, &rows)) {
    }
    if (!status)
        memory_track((Allocation){.base = *address,
                                  .size = *pitch * height,
                                  .extent = *pitch * rows,
                                  .memory = MEMORY_DEVICE});
    return status;
}

#define UNTRACKED_HOOK(symbol, name, first, parameters, arguments) \
    HOOK(symbol, name, first, LATEST, parameters, arguments) { return RETRYING(real arguments); }
UNTRACKED_HOOK(cuMemCreate, cuMemCreate, 10020,
               (void *handle, size_t size, const void *properties, uint64_t flags),
               (handle, size, properties, flags))
UNTRACKED_HOOK(cuArrayCreate_v2, cuArrayCreate, 3020, (void *array, const void *shape),
               (array, shape))
UNTRACKED_HOOK(cuArray3DCreate_v2, cuArray3DCreate, 3020, (void *array, const void *shape),
               (array, shape))
UNTRACKED_HOOK(cuMipmappedArrayCreate, cuMipmappedArrayCreate, 5000,
               (void *array, const void *shape, unsigned levels), (array, shape, levels))

// The program can have the quarantine's memory as soon as it asks.
HOOK(cuMemGetInfo_v2, cuMemGetInfo, 3020, LATEST, (size_t *available, size_t *total),
     (available, total)) {
    CUresult status = real(available, total);
    if (!status && available) *available += quarantine_device_bytes(context_handle());
    return status;
}
