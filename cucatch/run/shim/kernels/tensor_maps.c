#include "kernels/tensor_maps.h"

#include "base/driver.h"
#include "base/session.h"
#include "device/logs.h"
#include "memory/bounds.h"
#include "table/entries.h"

// Maps that pick rows by wrapping round have such extents on purpose.
#define BOUNDLESS_EXTENT (1UL << 30)

enum { FIRST_WITH_MAPS = 90 };

static uint64_t bit_field(uint64_t word, unsigned shift, unsigned bits) {
    return word >> shift & ((1UL << bits) - 1);
}

static unsigned rank_of(const TensorMap *map) {
    return bit_field(map->flags, MAP_RANK_SHIFT, MAP_RANK_BITS) + 1;
}

static unsigned element_bytes(const TensorMap *map) {
    unsigned type = bit_field(map->flags, MAP_TYPE_SHIFT, MAP_TYPE_BITS);
    return bit_field(MAP_ELEMENT_BYTES, type * MAP_ELEMENT_BYTES_BITS, MAP_ELEMENT_BYTES_BITS);
}

static uint64_t stride_of(const TensorMap *map, unsigned dimension) {
    if (!dimension) return element_bytes(map);
    unsigned shift = (dimension - 1) * MAP_STRIDE_TOP_BITS;
    uint64_t top = bit_field(map->stride_tops, shift, MAP_STRIDE_TOP_BITS);
    return (top << 32 | map->strides[dimension - 1]) << MAP_STRIDE_SHIFT;
}

// From its base to the end of its last element; or 0 if that says nothing of what it is used for.
static uint64_t extent_of(const TensorMap *map) {
    if (bit_field(map->flags, MAP_INTERLEAVE_SHIFT, MAP_INTERLEAVE_BITS)) return 0;
    unsigned __int128 extent = element_bytes(map);
    for (unsigned i = 0; i < rank_of(map); i++) {
        if (map->last_index[i] + 1UL >= BOUNDLESS_EXTENT) return 0;
        extent += (unsigned __int128)map->last_index[i] * stride_of(map, i);
    }
    return extent <= ADDRESS_MASK ? extent : 0;
}

static bool driver_agrees(void) {
    enum { FLOAT64 = 8, RANK = MAP_MOST_RANK };
    static const uint64_t extents[RANK] = {4001, 3, 70001, 5, 7};
    static const uint64_t strides[RANK] = {8, 32016, 1UL << 39, 48, 3UL << 33};
    static const uint32_t box[RANK] = {6, 2, 9, 4, 3}, steps[RANK] = {1, 2, 3, 4, 5};
    const uint64_t base = 0x7f1234567890;
    _Alignas(MAP_BYTES) TensorMap map = {0};
    if (driver.cuTensorMapEncodeTiled(&map, FLOAT64, RANK, base, extents, strides + 1, box, steps,
                                      0, 0, 0, 0))
        return false;
    uint32_t packed_steps = 0;
    memcpy(&packed_steps, map.steps, sizeof map.steps);
    bool agrees = map.base == base && (map.flags & MAP_FORM_MASK) == (RANK - 1) << MAP_RANK_SHIFT;
    for (unsigned i = 0; i < RANK; i++)
        agrees &= map.last_index[i] + 1 == extents[i] && stride_of(&map, i) == strides[i] &&
                  map.box_last[i] + 1U == box[i] &&
                  bit_field(packed_steps, i * MAP_STEP_BITS, MAP_STEP_BITS) + 1 == steps[i];
    return agrees;
}

// The layout is undocumented, so it is tried on the driver before anything relies on it.
bool tensor_maps_are_understood(void) {
    static _Atomic enum { UNTRIED, AGREES, DIFFERS } layout;
    if (layout == UNTRIED) layout = driver_agrees() ? AGREES : DIFFERS;
    return layout == AGREES;
}

// cuBLAS writes its maps without the driver, so they can only be told by their shape.
static bool looks_like_map(const TensorMap *map) {
    unsigned rank = rank_of(map), row = (map->box_last[0] + 1) * element_bytes(map);
    bool is_im2col = map->flags & 1;
    if (map->base % MAP_PIECE_BYTES || map->flags & MAP_KIND_MASK & ~1 || map->flags >> 24 ||
        rank > MAP_MOST_RANK || !row || row % MAP_PIECE_BYTES || map->stride_tops >> 16 ||
        map->steps[2])
        return false;
    for (unsigned i = rank; i < MAP_MOST_RANK; i++)
        if (map->last_index[i] || (map->box_last[i] && !is_im2col)) return false;
    return true;
}

// Under launch_lock and table_lock.
void tensor_maps_examine(const KnownKernel *kernel, const Buffers *buffers, MapFindings *findings) {
    if (kernel->tensor_maps == MAP_USE_NONE) return;
    for (Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++) {
        if (buffer->rest.size < MAP_USED_BYTES) continue;
        TensorMap map;
        memcpy(&map, buffer->rest.data, MAP_USED_BYTES);
        if (!looks_like_map(&map)) continue;
        findings->seen = buffer->is_map = true;
        uint32_t index = bounds_owner(map.base);
        const Allocation *owner = allocation(index);
        uint64_t extent = tensor_maps_are_understood() ? extent_of(&map) : 0;
        if (!extent || !is_tracked(index) || (is_live(index) && owner->marks & MARK_SEGMENT))
            findings->unclear = true;
        else if (!findings->error.size &&
                 (!is_live(index) || map.base + extent > owner->base + owner->size))
            findings->error = (HostError){.address = map.base,
                                          .size = extent,
                                          .action = HOST_ACTION_MAP,
                                          .allocation = index,
                                          .kernel = kernel->id};
    }
}

// For a launch with none among its arguments. A tile needs shared memory.
bool tensor_maps_may_be_elsewhere(const KnownKernel *kernel, const Shape *shape) {
    if (kernel->request.binary_version < FIRST_WITH_MAPS) return false;
    return shape->shared_bytes ||
           function_attribute(kernel->function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
}

// A struct's unused fields may hold an earlier call's map, so the kernel's code must use maps too.
// For those that are only counted, `cucatch run` sees to that in the end. Under no lock.
void tensor_maps_report(KnownKernel *kernel, MapFindings *findings, uint32_t stack) {
    if (!findings->unclear && !findings->error.size) return;
    if (findings->error.size && kernel->tensor_maps == MAP_USE_UNASKED)
        kernel->tensor_maps = session_map_use(kernel->id);
    if (kernel->tensor_maps == MAP_USE_NONE) return;
    findings->error.stack = stack;
    if (findings->error.size && kernel->tensor_maps == MAP_USE_SOME)
        logs_report(findings->error);
    else
        __atomic_fetch_add(&journal->kernels[kernel->id].unclear_map_launches, 1, __ATOMIC_RELAXED);
}
