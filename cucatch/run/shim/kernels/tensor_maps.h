// Reads tensor maps on the host. No patch sees what a kernel without PTX does through one, so the
// maps among its arguments must fit their allocations as a whole.
#pragma once
#include "base/driver_api.h"
#include "kernels/buffers.h"
#include "kernels/known_kernel.h"

typedef struct {
    HostError error;  // of the first that does not fit, if this has a size
    bool seen, unclear;
} MapFindings;

bool tensor_maps_are_understood(void);
void tensor_maps_examine(const KnownKernel *kernel, const Buffers *buffers, MapFindings *findings);
bool tensor_maps_may_be_elsewhere(const KnownKernel *kernel, const Shape *shape);
void tensor_maps_report(KnownKernel *kernel, MapFindings *findings, uint32_t stack);
