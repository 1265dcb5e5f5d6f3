#include "work/copy_sides.h"

bool is_copy_refused(Transfer *transfer, uint64_t target, uint64_t source, size_t size) {
    bool refused = transfer_is_refused(transfer, HOST_ACTION_READ, source, size);
    return transfer_is_refused(transfer, HOST_ACTION_WRITE, target, size) || refused;
}

size_t pitched_size(size_t pitch, size_t width, size_t rows) {
    return width && rows ? (rows - 1) * pitch + width : 0;
}

static bool is_operand_refused(Transfer *transfer, HostAction action, CopyOperand memory,
                               size_t offset, size_t size) {
    if (memory.type == CU_MEMORYTYPE_ARRAY) return false;
    uint64_t start = memory.type == CU_MEMORYTYPE_HOST ? memory.host : memory.device;
    return transfer_is_refused(transfer, action, start + offset, size);
}

bool is_2d_copy_refused(Transfer *transfer, const CUDA_MEMCPY2D *copy) {
    bool refused = false;
    for (int writes = 0; copy && writes < 2; writes++) {
        const __typeof__(copy->source) *side = writes ? &copy->target : &copy->source;
        refused |= is_operand_refused(transfer, writes ? HOST_ACTION_WRITE : HOST_ACTION_READ,
                                      side->memory, side->y * side->pitch + side->x,
                                      pitched_size(side->pitch, copy->width, copy->height));
    }
    return refused;
}

bool is_3d_copy_refused(Transfer *transfer, const CUDA_MEMCPY3D *copy) {
    bool refused = false;
    for (int writes = 0; copy && copy->height && copy->depth && writes < 2; writes++) {
        const __typeof__(copy->source) *side = writes ? &copy->target : &copy->source;
        size_t rows = (copy->depth - 1) * side->height + copy->height;
        refused |= is_operand_refused(transfer, writes ? HOST_ACTION_WRITE : HOST_ACTION_READ,
                                      side->memory,
                                      (side->z * side->height + side->y) * side->pitch + side->x,
                                      pitched_size(side->pitch, copy->width, rows));
    }
    return refused;
}

bool is_memory_node_refused(Transfer *transfer, const CUgraphNodeParams *description) {
    if (description->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return is_3d_copy_refused(transfer, &description->copy.description);
    const CUDA_MEMSET_NODE_PARAMS *fill = &description->fill;
    return description->type == CU_GRAPH_NODE_TYPE_MEMSET &&
           transfer_is_refused(
               transfer, HOST_ACTION_WRITE, fill->target,
               pitched_size(fill->pitch, fill->width * fill->element_size, fill->height));
}

// Beside an array, the sizes count that array's elements, which are of one byte at least.
static bool is_batched_3d_copy_refused(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copy) {
    bool refused = false;
    for (int writes = 0; copy->height && copy->depth && writes < 2; writes++) {
        const __typeof__(copy->source) *side = writes ? &copy->target : &copy->source;
        if (side->type != CU_MEMCPY_OPERAND_TYPE_POINTER) continue;
        size_t rows = (copy->depth - 1) * (side->layer_height ?: copy->height) + copy->height;
        refused |= transfer_is_refused(
            transfer, writes ? HOST_ACTION_WRITE : HOST_ACTION_READ, side->address,
            pitched_size(side->row_length ?: copy->width, copy->width, rows));
    }
    return refused;
}

// `failed` receives the index of the first copy to be refused.
bool is_batch_refused(Transfer *transfer, const uint64_t *targets, const uint64_t *sources,
                      const size_t *sizes, size_t count, size_t *failed) {
    for (size_t i = 0; targets && sources && sizes && i < count; i++) {
        if (!is_copy_refused(transfer, targets[i], sources[i], sizes[i])) continue;
        if (failed) *failed = i;
        return true;
    }
    return false;
}

bool is_3d_batch_refused(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count,
                         size_t *failed) {
    for (size_t i = 0; copies && i < count; i++) {
        if (!is_batched_3d_copy_refused(transfer, &copies[i])) continue;
        if (failed) *failed = i;
        return true;
    }
    return false;
}
