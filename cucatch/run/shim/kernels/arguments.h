// Reads a launch's arguments, however the program passes them.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"
#include "kernels/known_kernel.h"

typedef struct {
    CUfunction function;
    void **parameters, **extra;
} Call;

Bytes launch_argument(const Call *call, uint32_t index, PlanParameter parameter);
bool launch_pack(KnownKernel *kernel, const Call *call, uint8_t *packed);

static inline Call call_of_node(const CUDA_KERNEL_NODE_PARAMS *node) {
    return (Call){node->function ?: node->kernel, node->parameters, node->extra};
}
