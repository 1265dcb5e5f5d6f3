// The driver's answers that would give a red zone or the quarantine away.
#include "base/basics.h"
#include "base/driver_api.h"
#include "base/locks.h"
#include "base/session.h"
#include "hooks/hook.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "table/red_zones.h"

enum { UNKNOWN_ADDRESS = 8 };

static bool has_red_zone(const Allocation *found) {
    return (is_padded_kind(found->memory) || found->memory == MEMORY_IPC) &&
           found->size < found->extent;
}

// The size that the program asked for, if the address is in an allocation with a red zone.
static size_t requested_size(CUdeviceptr address) {
    LOCKED(table_lock);
    uint32_t index = allocation_root(ranges_owner(address));
    return is_live(index) && has_red_zone(allocation(index)) ? allocation(index)->size : 0;
}

// What to ask the driver about, in place of an address that it knows only because of us. Beyond
// the alignment's padding, a plain run might have had the next allocation there.
static CUdeviceptr as_in_a_plain_run(CUdeviceptr address) {
    LOCKED(table_lock);
    uint32_t index = allocation_root(ranges_owner(address));
    const Allocation *found = allocation(index);
    uint64_t offset = address - found->base;
    bool hidden = is_live(index) ? has_red_zone(found) && offset >= found->size &&
                                       offset < round_up(found->size, RED_ZONE)
                                 : is_padded_kind(found->memory) && !is_released(index);
    return hidden ? UNKNOWN_ADDRESS : address;
}

HOOK(cuMemGetAddressRange_v2, cuMemGetAddressRange, 3020, LATEST,
     (CUdeviceptr * base, size_t *size, CUdeviceptr address), (base, size, address)) {
    CUdeviceptr start;
    size_t asked = requested_size(address);
    bool is_past = asked && !real(&start, NULL, address) && address - start >= asked;
    CUresult status = real(base, size, is_past ? UNKNOWN_ADDRESS : as_in_a_plain_run(address));
    if (!status && size && asked) *size = asked;
    return status;
}

static void correct_attribute(int attribute, uint64_t *value, CUdeviceptr asked,
                              CUdeviceptr address) {
    if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE && asked == address)
        *value = requested_size(address) ?: *value;
    if ((attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER ||
         attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) &&
        *value == asked)
        *value = address;
}

HOOK(cuPointerGetAttribute, cuPointerGetAttribute, 4000, LATEST,
     (void *value, int attribute, CUdeviceptr address), (value, attribute, address)) {
    CUdeviceptr asked = as_in_a_plain_run(address);
    CUresult status = real(value, attribute, asked);
    if (!status) correct_attribute(attribute, value, asked, address);
    return status;
}

HOOK(cuPointerGetAttributes, cuPointerGetAttributes, 7000, LATEST,
     (unsigned count, int *attributes, void **values, CUdeviceptr address),
     (count, attributes, values, address)) {
    CUdeviceptr asked = as_in_a_plain_run(address);
    CUresult status = real(count, attributes, values, asked);
    for (unsigned i = 0; !status && i < count; i++)
        correct_attribute(attributes[i], values[i], asked, address);
    return status;
}

HOOK(cuMemHostGetDevicePointer_v2, cuMemHostGetDevicePointer, 3020, LATEST,
     (CUdeviceptr * result, uint64_t address, unsigned flags), (result, address, flags)) {
    return real(result, as_in_a_plain_run(address), flags);
}

HOOK(cuMemHostGetFlags, cuMemHostGetFlags, 2030, LATEST, (unsigned *flags, uint64_t address),
     (flags, address)) {
    return real(flags, as_in_a_plain_run(address));
}

// The process that opens the handle learns the size from `cucatch run`.
HOOK(cuIpcGetMemHandle, cuIpcGetMemHandle, 4010, LATEST, (void *handle, CUdeviceptr address),
     (handle, address)) {
    CUresult status = real(handle, as_in_a_plain_run(address));
    SharedAllocation shared = {.size = status ? 0 : requested_size(address)};
    if (!shared.size) return status;
    memcpy(shared.handle, handle, sizeof shared.handle);
    session_ask(MESSAGE_EXPORTED, &shared, sizeof shared, NULL, 0);
    return status;
}

// The driver accepts only the whole allocation's length, or 0 for the same.
STREAM_HOOK(cuStreamAttachMemAsync, _ptsz, cuStreamAttachMemAsync, 6000, LATEST,
            (CUstream stream, CUdeviceptr address, size_t size, unsigned flags),
            (stream, address, size, flags)) {
    return real(stream, as_in_a_plain_run(address), size == requested_size(address) ? 0 : size,
                flags);
}

// The driver refuses hints and questions about a range that leaves its allocation by even a byte.
// They touch no memory, and a pool gives them for whole segments, so nothing is reported.
static bool is_any_range_hidden(const CUdeviceptr *addresses, const size_t *sizes, size_t count) {
    LOCKED(table_lock);
    for (size_t i = 0; addresses && sizes && i < count; i++) {
        uint32_t index = allocation_root(ranges_owner(addresses[i]));
        const Allocation *found = allocation(index);
        if (!is_padded_kind(found->memory) || is_released(index)) continue;
        uint64_t offset = addresses[i] - found->base;
        if (!is_live(index) || offset >= found->size || sizes[i] > found->size - offset)
            return true;
    }
    return false;
}

#define RANGE_HOOK(define, parameters, arguments, ...)                            \
    define(__VA_ARGS__, parameters, arguments) {                                  \
        return is_any_range_hidden(&address, &size, 1) ? CUDA_ERROR_INVALID_VALUE \
                                                       : real arguments;          \
    }
// A location is a structure of two ints, which is passed as one word.
RANGE_HOOK(STREAM_HOOK, (CUdeviceptr address, size_t size, int device, CUstream stream),
           (address, size, device, stream), cuMemPrefetchAsync, _ptsz, cuMemPrefetchAsync, 8000,
           12019)
RANGE_HOOK(STREAM_HOOK,
           (CUdeviceptr address, size_t size, uint64_t location, unsigned flags, CUstream stream),
           (address, size, location, flags, stream), cuMemPrefetchAsync_v2, _ptsz,
           cuMemPrefetchAsync, 12020, LATEST)
RANGE_HOOK(HOOK, (CUdeviceptr address, size_t size, int advice, int device),
           (address, size, advice, device), cuMemAdvise, cuMemAdvise, 8000, 12019)
RANGE_HOOK(HOOK, (CUdeviceptr address, size_t size, int advice, uint64_t location),
           (address, size, advice, location), cuMemAdvise_v2, cuMemAdvise, 12020, LATEST)
RANGE_HOOK(HOOK, (void *value, size_t room, int attribute, CUdeviceptr address, size_t size),
           (value, room, attribute, address, size), cuMemRangeGetAttribute, cuMemRangeGetAttribute,
           8000, LATEST)
RANGE_HOOK(HOOK,
           (void **values, size_t *rooms, int *attributes, size_t count, CUdeviceptr address,
            size_t size),
           (values, rooms, attributes, count, address, size), cuMemRangeGetAttributes,
           cuMemRangeGetAttributes, 8000, LATEST)

#define RANGES_HOOK(name, parameters, arguments)                                           \
    STREAM_HOOK(name, _ptsz, name, 13000, LATEST,                                          \
                (CUdeviceptr * addresses, size_t *sizes, size_t count, UNPACK parameters), \
                (addresses, sizes, count, UNPACK arguments)) {                             \
        if (is_any_range_hidden(addresses, sizes, count)) return CUDA_ERROR_INVALID_VALUE; \
        return real(addresses, sizes, count, UNPACK arguments);                            \
    }
#define PREFETCHES_HOOK(name)                                                                     \
    RANGES_HOOK(                                                                                  \
        name, (void *locations, size_t *firsts, size_t located, uint64_t flags, CUstream stream), \
        (locations, firsts, located, flags, stream))
PREFETCHES_HOOK(cuMemPrefetchBatchAsync)
PREFETCHES_HOOK(cuMemDiscardAndPrefetchBatchAsync)
RANGES_HOOK(cuMemDiscardBatchAsync, (uint64_t flags, CUstream stream), (flags, stream))
