// Which bytes a copy or a fill reads and writes.
#pragma once
#include "base/driver_api.h"
#include "work/transfers.h"

bool is_copy_refused(Transfer *transfer, uint64_t target, uint64_t source, size_t size);
size_t pitched_size(size_t pitch, size_t width, size_t rows);
bool is_2d_copy_refused(Transfer *transfer, const CUDA_MEMCPY2D *copy);
bool is_3d_copy_refused(Transfer *transfer, const CUDA_MEMCPY3D *copy);
bool is_memory_node_refused(Transfer *transfer, const CUgraphNodeParams *description);
bool is_batch_refused(Transfer *transfer, const uint64_t *targets, const uint64_t *sources,
                      const size_t *sizes, size_t count, size_t *failed);
bool is_3d_batch_refused(Transfer *transfer, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count,
                         size_t *failed);
