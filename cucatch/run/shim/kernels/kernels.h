// Finds the kernel that a handle means, and its plan at its first launch. Under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "kernels/images.h"
#include "kernels/known_kernel.h"

extern atomic_uint_fast64_t module_unloads;  // 0 unless the Sanitizer library tells us of every one
void kernel_plan(KnownKernel *kernel);
KnownKernel *kernel_find(CUfunction handle, bool verify);
void kernels_forget(const Image *image, CUcontext context);
