// The driver's allocators and frees. Each allocation gets a red zone after it; one before it would
// move its base, which IPC handles and alignment depend on.
#include "hook.h"

enum { RED_ZONE = 512, LARGE_PAGE = 2 << 20 };

void memory_track(Memory memory, uint64_t address, uint64_t size, uint64_t extent) {
    if (!size) return;
    bool outlives_context =
        memory == MEMORY_ASYNC || memory == MEMORY_GRAPH || memory == MEMORY_MAPPED;
    Allocation made = {.start = address,
                       .size = size,
                       .extent = extent,
                       .memory = memory,
                       .context = outlives_context ? 0 : (uintptr_t)context_handle(),
                       .allocated_at = stack_capture()};
    LOCKED(table_lock);
    allocation_add(made);
    allocations_join(address);
}

static size_t with_red_zone(size_t size) {
    // A pool's segment needs none, and it would cost a whole further page.
    if (!size || size > UNBOUNDED || (pools_in_use && size % LARGE_PAGE == 0)) return size;
    return round_up(size, RED_ZONE) + RED_ZONE;
}

// When memory is short, the quarantine goes first and then the red zone.
static bool should_retry(CUresult status, size_t size, size_t *extent) {
    if (status == CUDA_ERROR_OUT_OF_MEMORY && quarantine_empty()) return true;
    if (status != CUDA_ERROR_OUT_OF_MEMORY || *extent == size) return false;
    *extent = size;
    return true;
}

// `call` allocates `extent` bytes at `*address`.
#define ALLOCATE(memory, call)                                 \
    CUresult status;                                           \
    size_t extent = with_red_zone(size);                       \
    while (should_retry(status = call, size, &extent)) {       \
    }                                                          \
    if (!status) memory_track(memory, *address, size, extent); \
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

static Memory stream_ordered(CUstream stream, bool per_thread) {
    return is_captured(explicit_stream(stream, per_thread)) ? MEMORY_GRAPH : MEMORY_ASYNC;
}

STREAM_HOOK(cuMemAllocAsync, _ptsz, cuMemAllocAsync, 11020, LATEST,
            (CUdeviceptr * address, size_t size, CUstream stream), (address, size, stream)) {
    ALLOCATE(stream_ordered(stream, per_thread), real(address, extent, stream));
}

STREAM_HOOK(cuMemAllocFromPoolAsync, _ptsz, cuMemAllocFromPoolAsync, 11020, LATEST,
            (CUdeviceptr * address, size_t size, void *pool, CUstream stream),
            (address, size, pool, stream)) {
    ALLOCATE(stream_ordered(stream, per_thread), real(address, extent, pool, stream));
}

HOOK(cuMemAllocPitch_v2, cuMemAllocPitch, 3020, LATEST,
     (CUdeviceptr * address, size_t *pitch, size_t width, size_t height, unsigned element),
     (address, pitch, width, height, element)) {
    CUresult status;
    size_t rows = height && height < UNBOUNDED ? height + 1 : height;
    while (should_retry(status = real(address, pitch, width, rows, element), height, &rows)) {
    }
    if (!status) memory_track(MEMORY_DEVICE, *address, *pitch * height, *pitch * rows);
    return status;
}

HOOK(cuMemCreate, cuMemCreate, 10020, LATEST,
     (void *handle, size_t size, const void *properties, uint64_t flags),
     (handle, size, properties, flags)) {
    CUresult status;
    while (should_retry(status = real(handle, size, properties, flags), size, &size)) {
    }
    return status;
}

static bool is_freed_by(Memory memory, Memory call) {
    if (call == MEMORY_PINNED) return memory == MEMORY_PINNED;
    return memory == MEMORY_DEVICE || memory == MEMORY_MANAGED || memory == MEMORY_ASYNC;
}

// One free, which the hook carries out between `begin_free` and `end_free`.
typedef struct {
    HostError error;
    enum { NOT_OURS, REFUSED, RELEASING, QUARANTINING } course;
} Freeing;

static Freeing begin_free(CUdeviceptr address, Memory call) {
    Freeing freeing = {{.address = address, .action = HOST_ACTION_FREE, .stack = stack_capture()},
                       NOT_OURS};
    LOCKED(table_lock);
    uint32_t index = freeing.error.allocation = allocation_root(ranges_owner(address));
    const Allocation *found = allocation(index);
    if (!is_tracked(index) || !is_freed_by(found->memory, call)) return freeing;
    if (!is_live(index)) {
        // The driver would accept this, as it has not yet been given the memory back.
        if (!(found->marks & MARK_RELEASED)) freeing.course = REFUSED;
    } else if (found->start == address) {
        freeing.course =
            call != MEMORY_ASYNC && quarantine_accepts(index) ? QUARANTINING : RELEASING;
        allocation_hold(index);
        allocation_free(index, freeing.error.stack);
    }
    return freeing;
}

static CUresult end_free(const Freeing *freeing, CUresult status) {
    uint32_t index = freeing->error.allocation;
    if (freeing->course == QUARANTINING) {
        quarantine_add(index);
    } else if (freeing->course == RELEASING) {
        LOCKED(table_lock);
        if (status)
            allocation_revive(index);
        else if (allocation(index)->memory != MEMORY_ASYNC)  // its pool keeps the addresses
            allocation_mark(index, MARK_RELEASED);
        allocation_drop(index);
    } else if (status == CUDA_ERROR_INVALID_VALUE) {
        session_report(freeing->error);
    }
    return logs_after(status);
}

static CUresult free_now(CUresult (*real)(CUdeviceptr), CUdeviceptr address, Memory call) {
    if (!address) return real(address);
    Freeing freeing = begin_free(address, call);
    if (freeing.course == REFUSED) return end_free(&freeing, CUDA_ERROR_INVALID_VALUE);
    // Programs rely on a free waiting for the device.
    return end_free(&freeing,
                    freeing.course == QUARANTINING ? driver.cuCtxSynchronize() : real(address));
}

HOOK(cuMemFree_v2, cuMemFree, 3020, LATEST, (CUdeviceptr address), (address)) {
    return free_now(real, address, MEMORY_DEVICE);
}

HOOK(cuMemFreeHost, cuMemFreeHost, 2000, LATEST, (CUdeviceptr address), (address)) {
    return free_now(real, address, MEMORY_PINNED);
}

STREAM_HOOK(cuMemFreeAsync, _ptsz, cuMemFreeAsync, 11020, LATEST,
            (CUdeviceptr address, CUstream stream), (address, stream)) {
    if (!address || is_captured(explicit_stream(stream, per_thread))) return real(address, stream);
    Freeing freeing = begin_free(address, MEMORY_ASYNC);
    return end_free(&freeing,
                    freeing.course == REFUSED ? CUDA_ERROR_INVALID_VALUE : real(address, stream));
}

// The size that the program asked for, if `address` starts an allocation with a red zone.
static size_t requested_size(CUdeviceptr address) {
    LOCKED(table_lock);
    uint32_t index = allocation_root(ranges_owner(address));
    const Allocation *found = allocation(index);
    return is_live(index) && found->start == address && found->size < found->extent ? found->size
                                                                                    : 0;
}

HOOK(cuMemGetAddressRange_v2, cuMemGetAddressRange, 3020, LATEST,
     (CUdeviceptr * base, size_t *size, CUdeviceptr address), (base, size, address)) {
    CUdeviceptr start = 0;
    CUresult status = real(&start, size, address);
    if (!status && base) *base = start;
    if (!status && size) *size = requested_size(start) ?: *size;
    return status;
}

// The driver accepts only the whole allocation's length, or 0 for the same.
STREAM_HOOK(cuStreamAttachMemAsync, _ptsz, cuStreamAttachMemAsync, 6000, LATEST,
            (CUstream stream, CUdeviceptr address, size_t size, unsigned flags),
            (stream, address, size, flags)) {
    return real(stream, address, size == requested_size(address) ? 0 : size, flags);
}
