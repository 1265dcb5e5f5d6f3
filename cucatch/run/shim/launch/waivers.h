// Tells a twin which of its failed accesses are suppressed, so that it lets those go ahead. Under
// launch_lock.
#pragma once
#include "device/contexts.h"
#include "kernels/known_kernel.h"

bool waivers_exist(KnownKernel *kernel, uint32_t stack);
bool waivers_apply(DeviceContext *context, KnownKernel *kernel, uint32_t stack, uint32_t *id);
