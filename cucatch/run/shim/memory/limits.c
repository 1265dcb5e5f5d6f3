#include "memory/limits.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/driver_api.h"
#include "base/trace.h"
#include "device/captures.h"
#include "memory/quarantine.h"

/// Before the first kernel that uses `malloc`, the device heap becomes {} times as large. It grows
/// by at most {:bytes}, and by at most 1/{} of the free memory.
enum { HEAP_FACTOR = 4, MOST_EXTRA_HEAP = 1 << 30, SPARE_SHARE = 8 };

static size_t free_memory(void) {
    size_t available = 0, total;
    OUTSIDE_CAPTURE;
    driver.cuMemGetInfo_v2(&available, &total);
    return available;
}

static size_t device_attribute(int which) {
    int value = 0;
    CUdevice device;
    if (!driver.cuCtxGetDevice(&device)) driver.cuDeviceGetAttribute(&value, which, device);
    return value;
}

// As gpu_stack.stack_needed.
static size_t stack_needed(size_t asked) {
    size_t threads = device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                     device_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    size_t spare = free_memory() / STACK_SHARE / larger(threads, 1);
    return asked + smaller((STACK_FACTOR - 1) * asked, spare) + STACK_MARGIN;
}

// For the red zones and trailers of small blocks. The heap must still fit, with room to spare.
static size_t heap_needed(size_t asked) {
    size_t spare = (larger(free_memory(), asked) - asked) / SPARE_SHARE;
    return asked + smaller(smaller((HEAP_FACTOR - 1) * asked, MOST_EXTRA_HEAP), spare);
}

// The driver waits for the device, which would end a capture. None begins under launch_lock.
static bool raise_limit(int which, Limit *limit, size_t (*needed)(size_t)) {
    size_t present;
    if (driver.cuCtxGetLimit(&present, which)) return false;
    if (present == limit->raised) return true;
    if (captures_under_way) return false;
    CUresult status = RETRYING(driver.cuCtxSetLimit(which, needed(present)));
    TRACE("limit %d raised from %zu: error %d", which, present, status);
    limit->asked = present;  // after a refusal too, as it would only come again
    driver.cuCtxGetLimit(&limit->raised, which);
    return true;
}

bool limits_raise_stack(DeviceContext *context) {
    Limit *stack = &context->stack, before = *stack;
    if (!raise_limit(CU_LIMIT_STACK_SIZE, stack, stack_needed)) return false;
    if (stack->raised == before.raised) return true;
    // As gpu_stack.stack_budget: the program's own limit is left for recursion without checks.
    uint64_t kept = stack->asked + STACK_MARGIN, budget = larger(stack->raised, kept + 1) - kept;
    OUTSIDE_CAPTURE;
    return !context_write(context, context->arena + offsetof(Context, stack_budget), &budget,
                          sizeof budget);
}

void limits_raise_heap(DeviceContext *context) {
    raise_limit(CU_LIMIT_MALLOC_HEAP_SIZE, &context->heap, heap_needed);
}
