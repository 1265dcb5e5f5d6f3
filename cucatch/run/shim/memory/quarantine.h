// Keeps freed memory from the driver for a while, so that a stale pointer meets no new allocation.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

bool quarantine_accepts(uint32_t index);
void quarantine_add(uint32_t index);
bool quarantine_empty(void);
void quarantine_lose_context(CUcontext context);
size_t quarantine_device_bytes(CUcontext context);

// For a call that needs device memory, which the quarantine may be holding.
#define RETRYING(call)                                                         \
    ({                                                                         \
        CUresult first = call;                                                 \
        first == CUDA_ERROR_OUT_OF_MEMORY &&quarantine_empty() ? call : first; \
    })
