// Memory that the driver maps rather than allocates, so that it can have no red zone or quarantine:
// virtual memory mappings, registered host memory and other processes' memory.
#include "base/basics.h"
#include "base/driver.h"
#include "base/driver_api.h"
#include "base/locks.h"
#include "base/session.h"
#include "hooks/hook.h"
#include "memory/allocations.h"
#include "memory/tracking.h"
#include "stacks/stacks.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "work/faults.h"

static CUresult after_mapping(CUresult status, Memory memory, uint64_t address, size_t size) {
    if (!status) memory_track((Allocation){.base = address, .size = size, .memory = memory});
    return status;
}

static CUresult after_unmapping(CUresult status, Memory memory, uint64_t start, size_t size,
                                bool released) {
    if (status) return faults_after(status);
    uint32_t stack = stack_capture();
    LOCKED(table_lock);
    FOR_PIECES(piece, start, start + size) {
        uint32_t index = allocation_root(piece.allocation);
        const Allocation *mapping = allocation(index);
        if (mapping->memory != memory || mapping->base - start >= size) continue;
        if (released) allocation_mark(index, MARK_RELEASED);
        if (is_live(index)) allocation_free(index, stack);
    }
    return status;
}

HOOK(cuMemMap, cuMemMap, 10020, LATEST,
     (CUdeviceptr address, size_t size, size_t offset, uint64_t handle, uint64_t flags),
     (address, size, offset, handle, flags)) {
    return after_mapping(real(address, size, offset, handle, flags), MEMORY_MAPPED, address, size);
}

HOOK(cuMemUnmap, cuMemUnmap, 10020, LATEST, (CUdeviceptr address, size_t size), (address, size)) {
    return after_unmapping(real(address, size), MEMORY_MAPPED, address, size, false);
}

HOOK(cuMemAddressFree, cuMemAddressFree, 10020, LATEST, (CUdeviceptr address, size_t size),
     (address, size)) {
    CUresult status = real(address, size);
    LOCKED(table_lock);
    FOR_PIECES(piece, address, status ? address : address + size) {
        uint32_t index = allocation_root(piece.allocation);
        // What is live is another thread's, which has been given these addresses already.
        if (allocation(index)->memory == MEMORY_MAPPED && !is_live(index))
            allocation_mark(index, MARK_RELEASED);
    }
    return status;
}

// Memory from a pinned allocation, say, is known already, and with better bounds.
static bool is_in_live_allocation(uint64_t address) {
    LOCKED(table_lock);
    return is_live(allocation_root(ranges_owner(address)));
}

HOOK(cuMemHostRegister_v2, cuMemHostRegister, 6050, LATEST,
     (uint64_t address, size_t size, unsigned flags), (address, size, flags)) {
    CUresult status = real(address, size, flags);
    if (is_in_live_allocation(address)) return status;
    return after_mapping(status, MEMORY_REGISTERED, address, size);
}

HOOK(cuMemHostUnregister, cuMemHostUnregister, 4000, LATEST, (uint64_t address), (address)) {
    return after_unmapping(real(address), MEMORY_REGISTERED, address, 1, true);
}

typedef struct {
    char opaque[64];
} CUipcMemHandle;

static CUresult after_opening(CUresult status, const CUdeviceptr *address, CUipcMemHandle handle) {
    Allocation opened = {.memory = MEMORY_IPC};
    if (status || is_in_live_allocation(*address) ||
        driver.cuMemGetAddressRange_v2(&opened.base, &opened.extent, *address))
        return status;
    uint64_t asked = 0;  // without the red zone that its own process gave it
    session_ask(MESSAGE_IMPORTED, &handle, sizeof handle, &asked, sizeof asked);
    opened.size = asked && opened.base == *address ? smaller(asked, opened.extent) : opened.extent;
    memory_track(opened);
    return status;
}

#define IPC_OPEN_HOOK(symbol, first, last)                                   \
    HOOK(symbol, cuIpcOpenMemHandle, first, last,                            \
         (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags),     \
         (address, handle, flags)) {                                         \
        return after_opening(real(address, handle, flags), address, handle); \
    }
IPC_OPEN_HOOK(cuIpcOpenMemHandle, 4010, 10999)
IPC_OPEN_HOOK(cuIpcOpenMemHandle_v2, 11000, LATEST)

HOOK(cuIpcCloseMemHandle, cuIpcCloseMemHandle, 4010, LATEST, (CUdeviceptr address), (address)) {
    CUresult status = real(address);
    CUdeviceptr base;
    size_t size;
    bool opened_again = !driver.cuMemGetAddressRange_v2(&base, &size, address);
    return opened_again ? status : after_unmapping(status, MEMORY_IPC, address, 1, true);
}

HOOK(cuMemPoolImportPointer, cuMemPoolImportPointer, 11020, LATEST,
     (CUdeviceptr * address, void *pool, void *exported), (address, pool, exported)) {
    CUresult status = real(address, pool, exported);
    CUdeviceptr base;
    size_t size;
    if (status || driver.cuMemGetAddressRange_v2(&base, &size, *address) || base != *address)
        return status;
    return after_mapping(status, MEMORY_IMPORTED, base, size);
}
