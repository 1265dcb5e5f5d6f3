#include "hooks/context_loss.h"

#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/contexts.h"
#include "device/trails.h"
#include "graphs/capturing.h"
#include "graphs/held_graphs.h"
#include "kernels/images.h"
#include "kernels/kernels.h"
#include "memory/allocations.h"
#include "memory/quarantine.h"
#include "memory/shadow.h"
#include "order/timelines.h"
#include "patching/patches.h"
#include "work/idle.h"

// Under launch_lock. The driver has already freed all that the context owned.
void lose_context(CUcontext handle) {
    TRACE("context %p is gone", handle);
    kernels_forget(NULL, handle);
    images_lose_context(handle);
    work_lose_context(handle);
    capturing_lose_context(handle);
    held_graphs_lose_context();
    LOCKED(table_lock);
    quarantine_lose_context(handle);
    allocations_lose_context(handle);
    timelines_lose_context(handle);
    DeviceContext *context = context_named(handle);
    if (!context) return;
    shadow_discard(context);
    map_clear(&context->waivers_sent);
    map_clear(&context->replay_slots);
    patches_lose_context(context);
    free(context->callbacks);
    free(context->trial_owners);
    trails_lose_context(context);
    LOCKED(log_lock);
    uint32_t log = context - contexts;
    if (context->arena) session_ask(MESSAGE_RETIRE, &log, sizeof log, NULL, 0);
    *context = (DeviceContext){0};
}
