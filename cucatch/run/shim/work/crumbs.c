#include "work/crumbs.h"

#include "base/driver.h"
#include "base/locks.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "memory/shadow.h"
#include "order/clocks.h"

static bool make_crumbs(DeviceContext *context) {
    OUTSIDE_CAPTURE;
    void *crumbs;
    size_t size = MOST_TRAILS * sizeof *context->crumbs;
    if (driver.cuMemHostAlloc(&crumbs, size, CU_MEMHOSTALLOC_DEVICEMAP) ||
        driver.cuMemHostGetDevicePointer_v2(&context->crumbs_on_device, crumbs, 0))
        return false;
    context->crumbs = memset(crumbs, 0, size);
    LOCKED(table_lock);
    shadow_fence_off(context, context->crumbs_on_device, size);
    return true;
}

// Under launch_lock, for the current context. Null if the stream can have none.
Trail *trail_of(CUcontext handle, CUstream stream) {
    DeviceContext *context = handle ? context_named(handle) ?: context_current() : NULL;
    if (!context) return NULL;
    Trail *trail = trail_find(context, stream);
    if (!trail && context->trails_made < MOST_TRAILS && (context->crumbs || make_crumbs(context)))
        trail = trail_add(context, stream);
    if (!trail) context->has_trackless_work = true;
    return trail;
}

// For a stream that the caller is using, so that it cannot go meanwhile.
void crumbs_mark(Timeline *timeline, CUstream stream) {
    Trail *trail = timeline->trail;
    if (!trail) {
        LOCKED(launch_lock);
        if (timeline->context != context_handle()) return;
        trail = trail_of(timeline->context, stream);
        LOCKED(table_lock);
        timeline->trail = trail;
    }
    trail_mark(trail, stream, tick_next());
}
