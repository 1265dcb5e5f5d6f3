// The calls that end a context, and those for its limits.
#include "base/driver.h"
#include "base/driver_api.h"
#include "base/locks.h"
#include "device/contexts.h"
#include "hooks/context_loss.h"
#include "hooks/hook.h"
#include "memory/quarantine.h"
#include "order/timelines.h"
#include "work/faults.h"

// While a context may be going, nobody may read a log that would go with it.
static void set_closing(CUcontext handle, bool closing, bool wait) {
    DeviceContext *context = handle ? context_named(handle) : NULL;
    if (context && closing) log_finish(context, wait);
    LOCKED(table_lock);
    if (handle) timelines_set_closing(handle, closing);
    if (!context) return;
    LOCKED(log_lock);
    context->closing = closing;
}

static CUresult after_closing(CUcontext handle, bool gone, CUresult status) {
    if (handle && gone) {
        LOCKED(launch_lock);
        lose_context(handle);
    } else {
        set_closing(handle, false, false);
    }
    return status;
}

static bool primary_is_active(CUdevice device) {
    unsigned flags;
    int active = 0;
    driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    return active;
}

static CUresult close_primary(CUresult (*real)(CUdevice), CUdevice device, bool resets) {
    CUcontext handle = NULL;
    if (primary_is_active(device) && !driver.cuDevicePrimaryCtxRetain(&handle, device))
        driver.cuDevicePrimaryCtxRelease_v2(device);
    set_closing(handle, true, resets);
    CUresult status = real(device);
    return after_closing(handle, !status && (resets || !primary_is_active(device)), status);
}

HOOK(cuCtxDestroy_v2, cuCtxDestroy, 4000, LATEST, (CUcontext handle), (handle)) {
    set_closing(handle, true, true);
    CUresult status = real(handle);
    return after_closing(handle, !status, status);
}

#define PRIMARY_HOOK(symbol, name, first, last, resets)            \
    HOOK(symbol, name, first, last, (CUdevice device), (device)) { \
        return close_primary(real, device, resets);                \
    }
PRIMARY_HOOK(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000, 10999, false)
PRIMARY_HOOK(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000, LATEST, false)
PRIMARY_HOOK(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000, 10999, true)
PRIMARY_HOOK(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000, LATEST, true)

static Limit *current_limit(int which) {
    CUcontext handle = context_handle();
    DeviceContext *context = handle ? context_named(handle) : NULL;
    if (!context) return NULL;
    return which == CU_LIMIT_STACK_SIZE         ? &context->stack
           : which == CU_LIMIT_MALLOC_HEAP_SIZE ? &context->heap
                                                : NULL;
}

HOOK(cuCtxGetLimit, cuCtxGetLimit, 3010, LATEST, (size_t *value, int which), (value, which)) {
    CUresult status = real(value, which);
    LOCKED(launch_lock);
    const Limit *limit = status ? NULL : current_limit(which);
    if (limit && *value == limit->raised) *value = limit->asked;
    return status;
}

HOOK(cuCtxSetLimit, cuCtxSetLimit, 3010, LATEST, (int which, size_t value), (which, value)) {
    CUresult status = RETRYING(real(which, value));
    LOCKED(launch_lock);
    Limit *limit = status ? NULL : current_limit(which);
    if (limit) *limit = (Limit){0};
    return status;
}
