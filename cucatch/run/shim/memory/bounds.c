#include "memory/bounds.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/driver.h"
#include "base/driver_api.h"
#include "memory/kept_blocks.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "table/runs.h"

enum { LARGEST_ELEMENT = 16 };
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

// 0 for an address that the driver does not know, and -1 if it will not say.
int memory_type(uint64_t address) {
    int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE, type = 0;
    return driver.cuPointerGetAttributes(1, &attribute, &(void *){&type}, address) ? -1 : type;
}

static bool driver_knows(uint64_t address) { return memory_type(address) > 0; }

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

// Or else in the device heap.
bool is_unmapped_address(uint64_t address) {
    Origin origin = origin_of_untracked(address);
    return origin == ORIGIN_FOREIGN || (origin == ORIGIN_MISSING && !memory_type(address));
}

// The allocation that an access to an address would be judged by.
uint32_t bounds_owner(uint64_t address) {
    uint32_t index = ranges_owner(address);
    if (allocation(index)->marks & MARK_PRIVATE && !is_live(index))
        index = kept_span_at(address) ?: index;
    if (!is_released(index)) return runs_entry(index);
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
    uint32_t index = runs_entry(ranges_owner(address - 1));
    const Allocation *found = allocation(index);
    return is_live(index) && found->base + found->size == address ? index : NO_ENTRY;
}

static uint32_t live_allocation_starting_after(uint64_t address, uint64_t distance) {
    FOR_PIECES(piece, address, address + distance + 1) {
        uint32_t index = runs_entry(piece.allocation);
        const Allocation *found = allocation(index);
        if (is_live(index) && found->base > address && !(found->marks & MARK_SEGMENT)) return index;
    }
    return NO_ENTRY;
}

static Bounds with_doubt(uint32_t index, uint32_t doubt) {
    Bounds bounds = with_allocation(index);
    bounds.info |= doubt;
    return bounds;
}

// A pointer outside every allocation may be meant for the next, as with one-based indexing, or for
// `below`, whose red zone it is in. Reports name the nearer.
static Bounds between_allocations(uint64_t pointer, uint32_t below, Origin otherwise) {
    uint32_t above = live_allocation_starting_after(pointer, NEIGHBOUR_GAP);
    if (!above) return without_allocation(otherwise);
    if (!is_live(below)) return with_doubt(above, INFO_OR_BELOW);
    uint64_t end = allocation(below)->base + allocation(below)->size;
    if (allocation(above)->base - end > NEIGHBOUR_GAP) return without_allocation(otherwise);
    return pointer - end < allocation(above)->base - pointer ? with_doubt(below, INFO_OR_ABOVE)
                                                             : with_doubt(above, INFO_OR_BELOW);
}

// Without a red zone, an allocation's last element is where the next one's one-based pointer lies.
static bool may_be_one_based(uint64_t pointer, uint32_t index) {
    const Allocation *found = allocation(index);
    return is_live(index) && found->memory != MEMORY_BLOCK && pointer > found->base &&
           found->base + found->size - pointer <= LARGEST_ELEMENT &&
           live_allocation_starting_after(pointer, LARGEST_ELEMENT);
}

// `may_stray` if the pointer need not lie in the allocation that it is meant for.
Bounds bounds_of(uint64_t pointer, bool certain, bool may_stray) {
    uint32_t index = bounds_owner(pointer);
    if (index == UNCHECKED_ENTRY) return without_allocation(ORIGIN_UNKNOWN);
    if (!index && !certain && !may_be_device_address(pointer))
        return without_allocation(ORIGIN_MISSING);  // most likely a size or a stride
    const Allocation *found = allocation(index);
    bool is_spare = is_live(index) && found->marks & MARK_SEGMENT;
    uint32_t before = may_stray || is_spare ? live_allocation_ending_at(pointer) : NO_ENTRY;
    if (!is_tracked(index) || is_spare) {
        Origin origin = is_spare ? ORIGIN_MISSING
                        : index  ? ORIGIN_FOREIGN
                                 : origin_of_untracked(pointer);
        if (origin == ORIGIN_UNKNOWN) return without_allocation(origin);
        if (before) return with_allocation(before);
        return may_stray ? between_allocations(pointer, NO_ENTRY, origin)
                         : without_allocation(origin);
    }
    if (!may_stray) return with_allocation(index);
    if (!is_live(index) && pointer != found->base) {  // a live neighbour may border on it
        if (before) return with_allocation(before);
        uint32_t above = live_allocation_starting_after(pointer, LARGEST_ELEMENT);
        if (above && found->memory != MEMORY_BLOCK) return with_doubt(above, INFO_OR_BELOW);
    }
    if (pointer > found->base + found->size)
        return between_allocations(pointer, index, ORIGIN_MISSING);
    if (before && before != index && pointer == found->base) return with_doubt(index, INFO_LOOSE);
    return with_doubt(index, may_be_one_based(pointer, index) ? INFO_OR_ABOVE : 0);
}
