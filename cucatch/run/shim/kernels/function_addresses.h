// Finds the address of a device function in linked or debug code, where a pointer to it holds that.
// Under launch_lock, with the device idle.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

bool function_address(DeviceContext *context, CUfunction function, uint64_t *address);
