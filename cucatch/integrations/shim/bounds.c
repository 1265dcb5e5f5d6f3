// Finds the Bounds of a pointer argument.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim.h"

typedef enum { UNMAPPED, RESERVED, READABLE } HostState;

// The driver keeps the addresses of device memory reserved, without access, on the host.
static HostState host_state(uint64_t address) {
    unsigned char resident;
    if (mincore((void *)round_down(address, getpagesize()), 1, &resident)) return UNMAPPED;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return RESERVED;
    bool readable = write(ends[1], (void *)address, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return readable ? READABLE : RESERVED;
}

bool is_host_memory(uint64_t address) { return host_state(address) == READABLE; }

static bool driver_knows(uint64_t address) {
    int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    return !driver.cuPointerGetAttributes(1, &attribute, &(void *){&type}, address) && type;
}

bool device_reaches_pageable_memory(void) {
    CUdevice device;
    int reaches = 0;
    if (!driver.cuCtxGetDevice(&device))
        driver.cuDeviceGetAttribute(&reaches, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
    return reaches;
}

static Origin origin_of_untracked(uint64_t address) {
    if (address < NULL_PAGE || address > ADDRESS_MASK) return ORIGIN_FOREIGN;
    if (driver_knows(address)) return ORIGIN_UNKNOWN;
    HostState state = host_state(address);
    if (state == RESERVED) return ORIGIN_MISSING;  // the device heap, perhaps
    return state == READABLE && device_reaches_pageable_memory() ? ORIGIN_UNKNOWN : ORIGIN_FOREIGN;
}

bool is_foreign(uint64_t address) { return origin_of_untracked(address) == ORIGIN_FOREIGN; }

// The allocation that an access to an address would be judged by.
uint32_t bounds_owner(uint64_t address) {
    uint32_t index = ranges_owner(address);
    if (!is_released(index)) return index;
    return driver_knows(address) || is_host_memory(address) ? NO_ENTRY : index;
}

static Bounds without_allocation(Origin origin) {
    return (Bounds){0, origin == ORIGIN_UNKNOWN ? UNBOUNDED : 0, (uint32_t)origin << ORIGIN_SHIFT,
                    0};
}

static Bounds with_allocation(uint32_t index) {
    uint32_t info = ORIGIN_ARGUMENT << ORIGIN_SHIFT | index | (is_live(index) ? 0 : INFO_DEAD);
    return (Bounds){allocation(index)->base, is_live(index) ? allocation(index)->size : 0, info, 0};
}

static uint32_t live_allocation_ending_at(uint64_t address) {
    uint32_t index = ranges_owner(address - 1);
    const Allocation *found = allocation(index);
    return is_live(index) && found->base + found->size == address ? index : NO_ENTRY;
}

Bounds bounds_of(uint64_t pointer, bool certain, bool may_be_end) {
    uint32_t index = bounds_owner(pointer);
    if (index == UNCHECKED_ENTRY) return without_allocation(ORIGIN_UNKNOWN);
    if (!index && !certain && !may_be_device_address(pointer))
        return without_allocation(ORIGIN_MISSING);  // most likely a size or a stride
    const Allocation *found = allocation(index);
    uint32_t before = may_be_end ? live_allocation_ending_at(pointer) : NO_ENTRY;
    if (!index) {
        Origin origin = origin_of_untracked(pointer);
        return before && origin != ORIGIN_UNKNOWN ? with_allocation(before)
                                                  : without_allocation(origin);
    }
    if (is_live(index) && found->marks & MARK_SEGMENT) {
        before = live_allocation_ending_at(pointer);
        return before ? with_allocation(before) : without_allocation(ORIGIN_MISSING);
    }
    // In a red zone, it may be meant for the next allocation, as with one-based indexing.
    if (may_be_end && pointer > found->base + found->size)
        return without_allocation(ORIGIN_MISSING);
    Bounds bounds = with_allocation(index);
    if (before && before != index && pointer == found->base) bounds.info |= INFO_LOOSE;
    return bounds;
}
