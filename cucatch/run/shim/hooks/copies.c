// The host's copies, fills and stream values.
#include "base/driver_api.h"
#include "hooks/hook.h"
#include "order/operation.h"
#include "work/copy_sides.h"
#include "work/faults.h"
#include "work/idle.h"
#include "work/transfers.h"

static Transfer *between_peers(Transfer *transfer) {
    transfer->meets_all = transfer->blocks;
    return transfer;
}

// `refused` sees `transfer`.
#define TRANSFER_HOOK(symbol, suffix, name, first, last, stream, blocks, refused, parameters, \
                      arguments)                                                              \
    STREAM_HOOK(symbol, suffix, name, first, last, parameters, arguments) {                   \
        Transfer begun = transfer_begin(explicit_stream(stream, per_thread), blocks),         \
                 *transfer = &begun;                                                          \
        return faults_after(                                                                  \
            transfer_end(transfer, refused ? CUDA_ERROR_INVALID_VALUE : real arguments));     \
    }
#define BLOCKING_HOOK(symbol, name, first, ...) \
    TRANSFER_HOOK(symbol, _ptds, name, first, LATEST, NULL, true, __VA_ARGS__)
#define QUEUEING_HOOK(symbol, name, first, last, ...) \
    TRANSFER_HOOK(symbol, _ptsz, name, first, last, stream, false, __VA_ARGS__)

// Defines a call and its asynchronous form. Either may wait for the device.
#define COPY_HOOKS(name, version, async_version, first, refused, parameters, arguments) \
    BLOCKING_HOOK(name##version, name, first, refused, parameters, arguments)           \
    QUEUEING_HOOK(name##Async##async_version, name##Async, first, LATEST, refused,      \
                  (UNPACK parameters, CUstream stream), (UNPACK arguments, stream))

#define LINEAR_COPY_HOOKS(name, version, first)                                                \
    COPY_HOOKS(name, version, version, first, is_copy_refused(transfer, target, source, size), \
               (uint64_t target, uint64_t source, size_t size), (target, source, size))
LINEAR_COPY_HOOKS(cuMemcpy, , 4000)
LINEAR_COPY_HOOKS(cuMemcpyHtoD, _v2, 3020)
LINEAR_COPY_HOOKS(cuMemcpyDtoH, _v2, 3020)
LINEAR_COPY_HOOKS(cuMemcpyDtoD, _v2, 3020)

COPY_HOOKS(cuMemcpyPeer, , , 4000, is_copy_refused(between_peers(transfer), target, source, size),
           (uint64_t target, CUcontext to, uint64_t source, CUcontext from, size_t size),
           (target, to, source, from, size))
COPY_HOOKS(cuMemcpy2D, _v2, _v2, 3020, is_2d_copy_refused(transfer, copy),
           (const CUDA_MEMCPY2D *copy), (copy))
COPY_HOOKS(cuMemcpy3D, _v2, _v2, 3020, is_3d_copy_refused(transfer, copy),
           (const CUDA_MEMCPY3D *copy), (copy))

COPY_HOOKS(cuMemcpy3DPeer, , , 4000, is_3d_copy_refused(between_peers(transfer), copy),
           (const CUDA_MEMCPY3D *copy), (copy))
BLOCKING_HOOK(cuMemcpy2DUnaligned_v2, cuMemcpy2DUnaligned, 3020, is_2d_copy_refused(transfer, copy),
              (const CUDA_MEMCPY2D *copy), (copy))

#define TO_ARRAY                                                   \
    transfer_is_refused(transfer, HOST_ACTION_READ, source, size), \
        (void *array, size_t offset, uint64_t source, size_t size), (array, offset, source, size)
#define FROM_ARRAY                                                  \
    transfer_is_refused(transfer, HOST_ACTION_WRITE, target, size), \
        (uint64_t target, void *array, size_t offset, size_t size), (target, array, offset, size)
#define EXPANDED(macro, ...) macro(__VA_ARGS__)
EXPANDED(COPY_HOOKS, cuMemcpyHtoA, _v2, _v2, 3020, TO_ARRAY)
EXPANDED(COPY_HOOKS, cuMemcpyAtoH, _v2, _v2, 3020, FROM_ARRAY)
EXPANDED(BLOCKING_HOOK, cuMemcpyDtoA_v2, cuMemcpyDtoA, 3020, TO_ARRAY)
EXPANDED(BLOCKING_HOOK, cuMemcpyAtoD_v2, cuMemcpyAtoD, 3020, FROM_ARRAY)

#define BATCH_PARAMETERS                                                                 \
    uint64_t *targets, uint64_t *sources, size_t *sizes, size_t count, void *attributes, \
        size_t *indices, size_t attribute_count
#define BATCH_ARGUMENTS targets, sources, sizes, count, attributes, indices, attribute_count
QUEUEING_HOOK(cuMemcpyBatchAsync, cuMemcpyBatchAsync, 12080, 12999,
              is_batch_refused(transfer, targets, sources, sizes, count, failed),
              (BATCH_PARAMETERS, size_t *failed, CUstream stream),
              (BATCH_ARGUMENTS, failed, stream))
QUEUEING_HOOK(cuMemcpyBatchAsync_v2, cuMemcpyBatchAsync, 13000, LATEST,
              is_batch_refused(transfer, targets, sources, sizes, count, NULL),
              (BATCH_PARAMETERS, CUstream stream), (BATCH_ARGUMENTS, stream))
QUEUEING_HOOK(cuMemcpy3DBatchAsync, cuMemcpy3DBatchAsync, 12080, 12999,
              is_3d_batch_refused(transfer, copies, count, failed),
              (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, uint64_t flags,
               CUstream stream),
              (count, copies, failed, flags, stream))
QUEUEING_HOOK(cuMemcpy3DBatchAsync_v2, cuMemcpy3DBatchAsync, 13000, LATEST,
              is_3d_batch_refused(transfer, copies, count, NULL),
              (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, uint64_t flags, CUstream stream),
              (count, copies, flags, stream))

#define FILL_HOOKS(bits)                                                                         \
    COPY_HOOKS(cuMemsetD##bits, _v2, , 3020,                                                     \
               transfer_is_refused(transfer, HOST_ACTION_WRITE, target, count *(bits / 8)),      \
               (uint64_t target, uint##bits##_t value, size_t count), (target, value, count))    \
    COPY_HOOKS(cuMemsetD2D##bits, _v2, , 3020,                                                   \
               transfer_is_refused(transfer, HOST_ACTION_WRITE, target,                          \
                                   pitched_size(pitch, count *(bits / 8), rows)),                \
               (uint64_t target, size_t pitch, uint##bits##_t value, size_t count, size_t rows), \
               (target, pitch, value, count, rows))
FILL_HOOKS(8)
FILL_HOOKS(16)
FILL_HOOKS(32)

static bool is_value_refused(Transfer *transfer, HostAction action, uint64_t address, size_t size) {
    Operation *operation = &transfer->operation;
    if (action == HOST_ACTION_READ) operation->awaits_value = true;
    if (action == HOST_ACTION_WRITE) operation->signals = operation->publishes = true;
    return transfer_is_refused(transfer, action, address, size);
}

static bool is_value_batch_refused(Transfer *transfer, const CUstreamBatchMemOpParams *batch,
                                   unsigned count) {
    bool refused = false;
    for (unsigned i = 0; batch && i < count; i++) {
        int kind = batch[i].operation;
        bool wide =
            kind == CU_STREAM_MEM_OP_WAIT_VALUE_64 || kind == CU_STREAM_MEM_OP_WRITE_VALUE_64;
        if (kind == CU_STREAM_MEM_OP_WAIT_VALUE_32 || kind == CU_STREAM_MEM_OP_WAIT_VALUE_64)
            refused |= is_value_refused(transfer, HOST_ACTION_READ, batch[i].address, wide ? 8 : 4);
        if (kind == CU_STREAM_MEM_OP_WRITE_VALUE_32 || kind == CU_STREAM_MEM_OP_WRITE_VALUE_64)
            refused |=
                is_value_refused(transfer, HOST_ACTION_WRITE, batch[i].address, wide ? 8 : 4);
    }
    return refused;
}

// These calls never wait for the device, so there is no log to collect after them.
#define VALUE_HOOK(symbol, name, first, last, refused, parameters, arguments)               \
    STREAM_HOOK(symbol, _ptsz, name, first, last, parameters, arguments) {                  \
        Transfer begun = transfer_begin(explicit_stream(stream, per_thread), false),        \
                 *transfer = &begun;                                                        \
        work_note(WORK_MAY_WAIT);                                                           \
        return transfer_end(transfer, refused ? CUDA_ERROR_INVALID_VALUE : real arguments); \
    }
#define VALUE_HOOKS(name, first, ...)                 \
    VALUE_HOOK(name, name, first, 11069, __VA_ARGS__) \
    VALUE_HOOK(name##_v2, name, 11070, LATEST, __VA_ARGS__)
#define ONE_VALUE_HOOKS(name, bits, first, action)                                         \
    VALUE_HOOKS(name##bits, first, is_value_refused(transfer, action, address, bits / 8),  \
                (CUstream stream, uint64_t address, uint##bits##_t value, unsigned flags), \
                (stream, address, value, flags))
ONE_VALUE_HOOKS(cuStreamWaitValue, 32, 8000, HOST_ACTION_READ)
ONE_VALUE_HOOKS(cuStreamWaitValue, 64, 9000, HOST_ACTION_READ)
ONE_VALUE_HOOKS(cuStreamWriteValue, 32, 8000, HOST_ACTION_WRITE)
ONE_VALUE_HOOKS(cuStreamWriteValue, 64, 9000, HOST_ACTION_WRITE)
VALUE_HOOKS(cuStreamBatchMemOp, 8000, is_value_batch_refused(transfer, batch, count),
            (CUstream stream, unsigned count, CUstreamBatchMemOpParams *batch, unsigned flags),
            (stream, count, batch, flags))
