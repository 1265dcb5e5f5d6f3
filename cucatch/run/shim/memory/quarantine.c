#include "memory/quarantine.h"

#include "base/driver.h"
#include "base/locks.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "memory/allocations.h"
#include "table/entries.h"
#include "table/red_zones.h"

/// The quarantine holds at most {} allocations and {:bytes}. `cudaMemGetInfo` counts it as free,
/// and it is emptied when memory runs short.
enum { QUARANTINE_LENGTH = 1 << 12, QUARANTINE_BYTES = 256 << 20 };

static struct {
    uint32_t allocations[QUARANTINE_LENGTH];  // NO_ENTRY once its context has gone
    uint64_t first, end, bytes;
} quarantine;  // under table_lock

#define FOR_QUARANTINED(index)                                                                   \
    for (uint64_t at = quarantine.first; at < quarantine.end; at++)                              \
        for (uint32_t *index = &quarantine.allocations[at % QUARANTINE_LENGTH]; index && *index; \
             index = NULL)

// Under table_lock. Freeing waits for the context, which we can do only for the current one.
bool quarantine_accepts(uint32_t index) {
    const Allocation *freed = allocation(index);
    return is_padded_kind(freed->memory) && freed->extent <= QUARANTINE_BYTES / 2 &&
           freed->context == (uintptr_t)context_handle();
}

static uint32_t take_oldest(uint64_t length_limit, uint64_t byte_limit) {
    LOCKED(table_lock);
    while (quarantine.end - quarantine.first > length_limit || quarantine.bytes > byte_limit) {
        uint32_t index = quarantine.allocations[quarantine.first++ % QUARANTINE_LENGTH];
        quarantine.bytes -= allocation(index)->extent;
        if (!index) continue;
        allocation_mark(index, MARK_RELEASED);
        return index;
    }
    return NO_ENTRY;
}

static bool shrink_quarantine(uint64_t length_limit, uint64_t byte_limit) {
    bool released = false;
    OUTSIDE_CAPTURE;
    for (uint32_t index; (index = take_oldest(length_limit, byte_limit)); released = true) {
        const Allocation *oldest = allocation(index);
        (oldest->memory == MEMORY_PINNED ? driver.cuMemFreeHost
                                         : driver.cuMemFree_v2)(oldest->base);
        LOCKED(table_lock);
        allocation_drop(index);
    }
    return released;
}

// Takes over the caller's hold on the allocation.
void quarantine_add(uint32_t index) {
    pthread_mutex_lock(&table_lock);
    quarantine.allocations[quarantine.end++ % QUARANTINE_LENGTH] = index;
    quarantine.bytes += allocation(index)->extent;
    pthread_mutex_unlock(&table_lock);
    shrink_quarantine(QUARANTINE_LENGTH / 2, QUARANTINE_BYTES);  // leaves room for other threads
}

// Returns whether that gave any memory back.
bool quarantine_empty(void) { return shrink_quarantine(0, 0); }

// Under table_lock.
void quarantine_lose_context(CUcontext context) {
    FOR_QUARANTINED(index) {
        if (allocation(*index)->context != (uintptr_t)context) continue;
        quarantine.bytes -= allocation(*index)->extent;
        allocation_mark(*index, MARK_RELEASED);
        allocation_drop(*index);
        *index = NO_ENTRY;
    }
}

// What the program had of a context's device memory that is now held here.
size_t quarantine_device_bytes(CUcontext context) {
    size_t bytes = 0;
    LOCKED(table_lock);
    FOR_QUARANTINED(index) {
        const Allocation *held = allocation(*index);
        if (held->memory == MEMORY_DEVICE && held->context == (uintptr_t)context)
            bytes += held->size;
    }
    return bytes;
}
