#include "graphs/capturing.h"

#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "device/trails.h"
#include "memory/kept_blocks.h"
#include "order/timelines.h"
#include "patching/patches.h"
#include "table/entries.h"
#include "work/idle.h"

static Map origins;  // under launch_lock: the context of each stream that began one

static void after_ending(void *key) {
    LOCKED(table_lock);
    timelines_end_capture(key);
    if (!captures_under_way) kept_end_captures();
}

static void set_origin(void *key, CUcontext context) {
    captures_under_way += (context != NULL) - (map_get(&origins, (uintptr_t)key) != 0);
    map_set(&origins, (uintptr_t)key, (uintptr_t)context);
}

void capturing_end(void *key) {
    if (!session_active() || !captures_under_way) return;
    LOCKED(launch_lock);
    set_origin(key, NULL);
    after_ending(key);
}

void capturing_lose_stream(void *key) {
    if (!session_active() || key <= CU_STREAM_PER_THREAD) return;
    capturing_end(key);
    LOCKED(launch_lock);
    trail_orphan(key);
    LOCKED(table_lock);
    timelines_lose_stream(key);
}

static __attribute__((constructor)) void watch_thread_exits(void) {
    pthread_key_create(&own_stream_key, capturing_lose_stream);
}

// Under launch_lock.
void capturing_lose_context(CUcontext context) {
    FOR_ENTRIES(origin, origins) {
        if (origin->value != (uintptr_t)context) continue;
        origin->value = 0;
        captures_under_way--;
        after_ending((void *)origin->key);
    }
}

// It counts from before the driver's call, so that nothing of ours which would spoil it is running.
void capturing_before_begin(void) {
    LOCKED(launch_lock);
    if (!captures_under_way) {
        patches_remove_all(context_current());
        work_before_capture();
        LOCKED(table_lock);
        captures_began_at = take_stamp();
    }
    captures_under_way++;
}

CUresult capturing_after_begin(CUresult status, CUstream stream) {
    LOCKED(launch_lock);
    if (!status) set_origin(stream_key(stream), context_handle() ?: stream);
    if (!--captures_under_way) after_ending(NULL);
    return status;
}
