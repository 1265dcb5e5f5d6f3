#include "base/driver.h"

#include "base/symbols.h"

Driver driver;

static CUresult not_in_this_driver(void) { return CUDA_ERROR_NOT_FOUND; }

void driver_find_calls(void *library) {
#define X(name, ...) driver.name = find_symbol(library, #name) ?: (void *)not_in_this_driver;
    DRIVER_CALLS(X)
#undef X
}

bool driver_has(const void *call) { return call != not_in_this_driver; }

bool ends_the_context(CUresult status) {
    switch (status) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR ... CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK: return true;
    default: return false;
    }
}
