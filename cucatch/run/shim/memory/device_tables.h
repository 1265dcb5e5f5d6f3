// Each context's tables on the device, made at its first checked launch. Under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

CUresult context_allocate(DeviceContext *context, CUdeviceptr *address, size_t size);
DeviceContext *context_with_tables(bool uses_heap);
