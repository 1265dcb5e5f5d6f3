// Brings a context's BST and shadow map up to date, only when a kernel is about to read them. Under
// table_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

void shadow_fence_off(DeviceContext *context, CUdeviceptr address, size_t size);
void shadow_write(DeviceContext *context, CUdeviceptr target, const void *data, size_t size);
bool shadow_update(DeviceContext *context);
bool shadow_update_with(DeviceContext *context, CUdeviceptr target, const void *data, size_t size);
void shadow_discard(DeviceContext *context);
