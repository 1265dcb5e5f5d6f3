#include "table/red_zones.h"

enum {
    LARGE_PAGE = 2 << 20,
    /// Red zones take at most {:bytes} at a time. Further allocations go without.
    RED_ZONE_BUDGET = 64 << 20,
    DEAR_RED_ZONE = 32 << 10,
};

atomic_bool pools_in_use;
static atomic_uint_fast64_t red_zone_bytes;  // of the live allocations

// The driver packs small allocations into a large page, and gives whole ones to the rest.
static uint64_t footprint(uint64_t size) {
    size = round_up(size, RED_ZONE);
    return size > LARGE_PAGE ? round_up(size, LARGE_PAGE) : LARGE_PAGE / (LARGE_PAGE / size);
}

// How much to allocate for `size` bytes. A program that fits its device must still fit.
size_t red_zone_add(size_t size) {
    // A pool's segment needs none, and it would cost a whole further page.
    if (!size || size > UNBOUNDED || (pools_in_use && size % LARGE_PAGE == 0)) return size;
    size_t extent = round_up(size, RED_ZONE) + RED_ZONE, cost = footprint(extent) - footprint(size);
    // A few dear ones must not leave nothing for the many cheap ones.
    uint64_t budget = cost > DEAR_RED_ZONE ? RED_ZONE_BUDGET / 2 : RED_ZONE_BUDGET;
    return cost && red_zone_bytes + cost > budget ? size : extent;
}

void red_zone_count(const Allocation *counted, int change) {
    if (is_padded_kind(counted->memory))
        red_zone_bytes += change * (footprint(counted->extent) - footprint(counted->size));
}
