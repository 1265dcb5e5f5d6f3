// Checks the host's copies and fills against the allocations that they touch.
#include "hook.h"

// A pool may clear or save its arena in one call: all of it, or up to the end of some block.
static bool is_arena_wide(uint32_t block, uint64_t address, uint64_t size) {
    if (allocation(block)->memory != MEMORY_BLOCK || allocation(block)->pool != USER_POOL)
        return false;
    const Allocation *last = allocation(ranges_owner(address + size - 1));
    for (uint32_t index = allocation(block)->parent; index; index = allocation(index)->parent) {
        const Allocation *arena = allocation(index);
        if (is_live(index) && arena->base == address && size <= arena->size &&
            (size == arena->size ||
             (last->base != address && last->base + last->size == address + size)))
            return true;
    }
    return false;
}

static uint32_t violated_allocation(uint64_t address, uint64_t size) {
    LOCKED(table_lock);
    uint32_t index = bounds_owner(address);
    const Allocation *found = allocation(index);
    if (!is_tracked(index) || found->memory == MEMORY_REGISTERED) return NO_ENTRY;
    if (is_live(index) && found->marks & MARK_SEGMENT) return NO_ENTRY;
    if (is_live(index) && size <= found->size && address - found->base <= found->size - size)
        return NO_ENTRY;
    // The driver can give a pool's addresses back to the host without our seeing it.
    Memory memory = allocation(allocation_root(index))->memory;
    if (memory != MEMORY_PINNED && memory != MEMORY_MANAGED && is_host_memory(address))
        return NO_ENTRY;
    return is_arena_wide(index, address, size) ? NO_ENTRY : index;
}

// Reports a bad access. Returns whether to refuse the call, as the driver would have done had it
// not been for the red zone or the quarantine. Inside a pool the driver would have gone ahead.
static bool is_refused(HostAction action, uint64_t address, uint64_t size) {
    uint32_t index = size ? violated_allocation(address, size) : NO_ENTRY;
    if (!index) return false;
    session_report((HostError){address, size, action, index, stack_capture(), 0, 0});
    return allocation(index)->memory != MEMORY_BLOCK;
}

static bool is_copy_refused(uint64_t target, uint64_t source, size_t size) {
    bool refused = is_refused(HOST_ACTION_READ, source, size);
    return is_refused(HOST_ACTION_WRITE, target, size) || refused;
}

static size_t pitched_size(size_t pitch, size_t width, size_t rows) {
    return width && rows ? (rows - 1) * pitch + width : 0;
}

static bool is_operand_refused(HostAction action, CopyOperand memory, size_t offset, size_t size) {
    if (memory.type == CU_MEMORYTYPE_ARRAY) return false;
    uint64_t start = memory.type == CU_MEMORYTYPE_HOST ? memory.host : memory.device;
    return is_refused(action, start + offset, size);
}

static bool is_2d_copy_refused(const CUDA_MEMCPY2D *copy) {
    bool refused = false;
    for (int writes = 0; copy && writes < 2; writes++) {
        const __typeof__(copy->source) *side = writes ? &copy->target : &copy->source;
        refused |= is_operand_refused(writes ? HOST_ACTION_WRITE : HOST_ACTION_READ, side->memory,
                                      side->y * side->pitch + side->x,
                                      pitched_size(side->pitch, copy->width, copy->height));
    }
    return refused;
}

static bool is_3d_copy_refused(const CUDA_MEMCPY3D *copy) {
    bool refused = false;
    for (int writes = 0; copy && copy->height && copy->depth && writes < 2; writes++) {
        const __typeof__(copy->source) *side = writes ? &copy->target : &copy->source;
        size_t rows = (copy->depth - 1) * side->height + copy->height;
        refused |= is_operand_refused(writes ? HOST_ACTION_WRITE : HOST_ACTION_READ, side->memory,
                                      (side->z * side->height + side->y) * side->pitch + side->x,
                                      pitched_size(side->pitch, copy->width, rows));
    }
    return refused;
}

// Defines a call and its asynchronous form. Either may wait for the device.
#define COPY_HOOKS(name, version, async_version, first, refused, parameters, arguments)         \
    STREAM_HOOK(name##version, _ptds, name, first, LATEST, parameters, arguments) {             \
        return refused ? CUDA_ERROR_INVALID_VALUE : logs_after(real arguments);                 \
    }                                                                                           \
    STREAM_HOOK(name##Async##async_version, _ptsz, name##Async, first, LATEST,                  \
                (UNPACK parameters, CUstream stream), (UNPACK arguments, stream)) {             \
        return refused ? CUDA_ERROR_INVALID_VALUE : logs_after(real(UNPACK arguments, stream)); \
    }

#define LINEAR_COPY_HOOKS(name, version, first)                                      \
    COPY_HOOKS(name, version, version, first, is_copy_refused(target, source, size), \
               (uint64_t target, uint64_t source, size_t size), (target, source, size))
LINEAR_COPY_HOOKS(cuMemcpy, , 4000)
LINEAR_COPY_HOOKS(cuMemcpyHtoD, _v2, 3020)
LINEAR_COPY_HOOKS(cuMemcpyDtoH, _v2, 3020)
LINEAR_COPY_HOOKS(cuMemcpyDtoD, _v2, 3020)

COPY_HOOKS(cuMemcpyPeer, , , 4000, is_copy_refused(target, source, size),
           (uint64_t target, CUcontext to, uint64_t source, CUcontext from, size_t size),
           (target, to, source, from, size))
COPY_HOOKS(cuMemcpy2D, _v2, _v2, 3020, is_2d_copy_refused(copy), (const CUDA_MEMCPY2D *copy),
           (copy))
COPY_HOOKS(cuMemcpy3D, _v2, _v2, 3020, is_3d_copy_refused(copy), (const CUDA_MEMCPY3D *copy),
           (copy))

STREAM_HOOK(cuMemcpy2DUnaligned_v2, _ptds, cuMemcpy2DUnaligned, 3020, LATEST,
            (const CUDA_MEMCPY2D *copy), (copy)) {
    return is_2d_copy_refused(copy) ? CUDA_ERROR_INVALID_VALUE : logs_after(real(copy));
}

#define FILL_HOOKS(bits)                                                                      \
    COPY_HOOKS(cuMemsetD##bits, _v2, , 3020,                                                  \
               is_refused(HOST_ACTION_WRITE, target, count *(bits / 8)),                      \
               (uint64_t target, uint##bits##_t value, size_t count), (target, value, count)) \
    COPY_HOOKS(                                                                               \
        cuMemsetD2D##bits, _v2, , 3020,                                                       \
        is_refused(HOST_ACTION_WRITE, target, pitched_size(pitch, count *(bits / 8), rows)),  \
        (uint64_t target, size_t pitch, uint##bits##_t value, size_t count, size_t rows),     \
        (target, pitch, value, count, rows))
FILL_HOOKS(8)
FILL_HOOKS(16)
FILL_HOOKS(32)
