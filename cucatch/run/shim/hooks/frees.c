// The driver's frees. An allocation stays live until its free has succeeded.
#include "base/driver_api.h"
#include "base/locks.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "device/logs.h"
#include "hooks/hook.h"
#include "memory/allocations.h"
#include "memory/graph_memory.h"
#include "memory/quarantine.h"
#include "order/clocks.h"
#include "order/timelines.h"
#include "order/uses.h"
#include "stacks/stacks.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "table/red_zones.h"
#include "work/faults.h"

static bool is_freed_by(Memory memory, Memory call) {
    if (call == MEMORY_PINNED) return memory == MEMORY_PINNED;
    return memory == MEMORY_DEVICE || memory == MEMORY_MANAGED || memory == MEMORY_ASYNC ||
           memory == MEMORY_IMPORTED || memory == MEMORY_GRAPH;
}

// One free, which the hook carries out between `begin_free` and `end_free`.
typedef struct {
    HostError error;
    uint64_t tick;
    enum { NOT_OURS, REFUSED, RELEASING, QUARANTINING } course;
    bool waits;  // for the device, unless the memory is a pool's
} Freeing;

static Freeing begin_free(CUdeviceptr address, Memory call, CUstream stream) {
    Freeing freeing = {{.address = address, .action = HOST_ACTION_FREE, .stack = stack_capture()},
                       .tick = tick_next()};
    LOCKED(table_lock);
    uint32_t index = freeing.error.allocation = allocation_root(ranges_owner(address));
    const Allocation *found = allocation(index);
    if (!is_tracked(index) || !is_freed_by(found->memory, call)) return freeing;
    if (!is_live(index)) {
        // The driver would accept this, as it has not yet been given the memory back.
        if (!(found->marks & MARK_RELEASED) && found->memory != MEMORY_GRAPH)
            freeing.course = REFUSED;
    } else if (found->base == address) {
        freeing.course =
            call != MEMORY_ASYNC && quarantine_accepts(index) ? QUARANTINING : RELEASING;
        allocation_hold(index);
        // Beforehand, as another thread may be given the memory at once.
        if (call == MEMORY_ASYNC) uses_free_in_stream(index, stream, false);
    }
    return freeing;
}

// Returns whether it was live, which another thread's free of the same memory may have changed.
static bool end_allocation(const Freeing *freeing, CUresult status) {
    LOCKED(table_lock);
    uint32_t index = freeing->error.allocation;
    const Allocation *freed = allocation(index);
    bool was_live = is_live(index);
    if (!status) allocation_free(index, freeing->error.stack);
    if (!status && is_padded_kind(freed->memory) && freeing->waits && freed->context)
        context_has_ended((CUcontext)freed->context, freeing->tick);
    if (!status && was_live && freeing->course == QUARANTINING) return true;  // it stays held
    bool pool_keeps_it = is_pooled(index) && !(freed->marks & MARK_ORPHANED);
    if (!status && freeing->course == RELEASING && !pool_keeps_it)
        allocation_mark(index, MARK_RELEASED);
    allocation_drop(index);
    return was_live;
}

static CUresult end_free(const Freeing *freeing, CUresult status) {
    bool was_live = freeing->course >= RELEASING && end_allocation(freeing, status);
    if (!status && freeing->course == QUARANTINING) {
        if (was_live)
            quarantine_add(freeing->error.allocation);
        else
            status = CUDA_ERROR_INVALID_VALUE;
    }
    if (!was_live && status == CUDA_ERROR_INVALID_VALUE) logs_report(freeing->error);
    return faults_after(status);
}

static CUresult free_now(CUresult (*real)(CUdeviceptr), CUdeviceptr address, Memory call) {
    if (!address) return real(address);
    Freeing freeing = begin_free(address, call, NULL);
    freeing.waits = true;
    if (freeing.course == REFUSED) return end_free(&freeing, CUDA_ERROR_INVALID_VALUE);
    if (freeing.course == QUARANTINING) {
        CUresult status = context_wait();  // programs rely on that, and on its errors
        if (status != CUDA_ERROR_OUT_OF_MEMORY) return end_free(&freeing, status);
        freeing.course = RELEASING;
    }
    return end_free(&freeing, real(address));
}

HOOK(cuMemFree_v2, cuMemFree, 3020, LATEST, (CUdeviceptr address), (address)) {
    return free_now(real, address, MEMORY_DEVICE);
}

HOOK(cuMemFreeHost, cuMemFreeHost, 2000, LATEST, (CUdeviceptr address), (address)) {
    return free_now(real, address, MEMORY_PINNED);
}

static CUresult after_captured_free(CUresult status, CUdeviceptr address, CUstream stream) {
    uint32_t stack = stack_capture();
    LOCKED(table_lock);
    if (!status) graph_memory_note_free(address, stack, stream);
    return status;
}

STREAM_HOOK(cuMemFreeAsync, _ptsz, cuMemFreeAsync, 11020, LATEST,
            (CUdeviceptr address, CUstream stream), (address, stream)) {
    CUstream own = explicit_stream(stream, per_thread);
    if (!address) return real(address, stream);
    if (is_captured(own)) return after_captured_free(real(address, stream), address, own);
    Freeing freeing = begin_free(address, MEMORY_ASYNC, own);
    return end_free(&freeing,
                    freeing.course == REFUSED ? CUDA_ERROR_INVALID_VALUE : real(address, stream));
}
