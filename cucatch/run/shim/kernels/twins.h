// Gets a kernel's twins from the compiler, and loads each as a module of its own. Under
// launch_lock.
#pragma once
#include "base/driver_api.h"
#include "kernels/known_kernel.h"

extern uint64_t twins_loaded;
KnownKernel *kernel_of_twin(CUfunction function);
void twins_load_spares(void);
Outcome twin_prepare(KnownKernel *kernel, VariantFlag variant, const Shape *shape,
                     bool cooperative);
void twins_drop(KnownKernel *kernel, bool unload);
CUresult twins_after_attribute_change(CUresult status);
