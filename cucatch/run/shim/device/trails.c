// After each launch its stream writes a crumb to host memory, which outlives the fault: twice the
// number of its launches that have finished. One less says that the last of those has only begun.
// That is written where a launch may have to wait for another stream, and so may never start.
// A crumb takes the device about two microseconds, so a launch that cannot fault leaves none.
#include "device/trails.h"

#include "base/driver.h"
#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "device/captures.h"

enum {
    TRAIL_STEPS = 1 << 13,  // more than the driver lets a stream have waiting
    MOST_SUSPECTS = 16,
};

struct Trail {
    volatile uint32_t *crumb;
    CUdeviceptr crumb_on_device;
    uint32_t begun, crumbed, launching;
    bool broken;
    struct TrailStep {
        Suspect launch;
        uint64_t tick;
        bool marks_start, is_harmless;
        bool joins;  // no crumb parts it from the one before, as threads were launching at once
    } steps[TRAIL_STEPS];
};

static pthread_mutex_t trails_lock = PTHREAD_MUTEX_INITIALIZER;
static Trail *_Atomic last_trail;

// Under launch_lock. The next stream with this handle must not seem to finish this one's work.
void trail_orphan(void *key) {
    FOR_CONTEXTS(context) {
        Trail *trail = (Trail *)map_get(&context->trails, (uintptr_t)key);
        if (!trail) continue;
        map_set(&context->trails, (uintptr_t)key, 0);
        map_set(&context->trails, (uintptr_t)trail, (uintptr_t)trail);
    }
}

static Trail *take_over_trail(DeviceContext *context, uint64_t key) {
    FOR_ENTRIES(entry, context->trails) {
        Trail *trail = (Trail *)entry->value;
        if (entry->key != entry->value || *trail->crumb != 2 * trail->crumbed) continue;
        entry->value = 0;
        map_set(&context->trails, key, (uintptr_t)trail);
        return trail;
    }
    return NULL;
}

static uint64_t trail_key(CUstream stream) {
    return (uintptr_t)stream_key(stream) ?: (uintptr_t)CU_STREAM_LEGACY;
}

// Under launch_lock, like the next. The stream's own, or one that no stream needs any more.
Trail *trail_find(DeviceContext *context, CUstream stream) {
    uint64_t key = trail_key(stream);
    return (Trail *)map_get(&context->trails, key) ?: take_over_trail(context, key);
}

// It takes the context's next crumb.
Trail *trail_add(DeviceContext *context, CUstream stream) {
    Trail *trail = calloc(1, sizeof *trail);  // most of it is never touched
    if (!trail) return NULL;
    size_t slot = context->trails_made++;
    trail->crumb = &context->crumbs[slot];
    trail->crumb_on_device = context->crumbs_on_device + slot * sizeof *trail->crumb;
    map_set(&context->trails, trail_key(stream), (uintptr_t)trail);
    return trail;
}

static void drop_crumb(Trail *trail, CUstream stream, uint32_t crumb) {
    CUresult status = driver.cuStreamWriteValue32_v2(stream, trail->crumb_on_device, crumb, 0);
    if (status && !ends_the_context(status)) trail->broken = true;
}

static uint32_t add_step(Trail *trail, CUstream stream, struct TrailStep step) {
    pthread_mutex_lock(&trails_lock);
    step.joins = trail->crumbed != trail->begun;
    step.marks_start &= !step.joins;
    uint32_t number = ++trail->begun;
    trail->steps[number % TRAIL_STEPS] = step;
    trail->launching++;
    pthread_mutex_unlock(&trails_lock);
    if (step.marks_start && !trail->broken) drop_crumb(trail, stream, 2 * number - 1);
    return number;
}

// Just before a launch. Returns its number.
uint32_t trail_begin(Trail *trail, CUstream stream, Suspect launch, uint64_t tick) {
    if (!trail) return 0;
    bool may_wait = last_trail != trail && atomic_exchange(&last_trail, trail) != trail;
    return add_step(trail, stream, (struct TrailStep){launch, tick, .marks_start = may_wait});
}

// Of threads that launch at once, only the last can say that all is behind its crumb.
void trail_end(Trail *trail, CUstream stream, uint32_t number, CUresult status) {
    if (!trail) return;
    LOCKED(trails_lock);
    trail->steps[number % TRAIL_STEPS].is_harmless |= status != 0;
    uint32_t last = trail->begun;
    if (trail->launching == 1 && !trail->broken && !status) {
        {
            UNLOCKED(trails_lock);
            drop_crumb(trail, stream, 2 * last);
        }
        trail->crumbed = last;
    }
    trail->launching--;
}

// A crumb that only tells how far the stream has come.
void trail_mark(Trail *trail, CUstream stream, uint64_t tick) {
    if (!trail) return;
    struct TrailStep step = {.tick = tick, .is_harmless = true};
    trail_end(trail, stream, add_step(trail, stream, step), CUDA_SUCCESS);
}

// The tick up to which a crumb follows the stream's work.
uint64_t trail_marked(const Trail *trail) {
    return trail->broken ? 0 : trail->steps[trail->crumbed % TRAIL_STEPS].tick;
}

// The tick up to which that work has ended.
uint64_t trail_reached(const Trail *trail) {
    uint32_t crumb = *trail->crumb;
    return crumb ? trail->steps[(crumb + 1) / 2 % TRAIL_STEPS].tick - crumb % 2 : 0;
}

static size_t add_suspects(const Trail *trail, Suspect *suspects, size_t count) {
    uint32_t crumb = *trail->crumb, unfinished = (2 * trail->begun - (crumb & ~1)) / 2;
    uint32_t first = trail->begun - unfinished + 1;
    if (trail->steps[first % TRAIL_STEPS].marks_start && !(crumb & 1)) return count;
    for (uint32_t i = 0; i < unfinished && count < MOST_SUSPECTS; i++) {
        const struct TrailStep *step = &trail->steps[(first + i) % TRAIL_STEPS];
        if (i && !step->joins) break;
        if (!step->is_harmless) suspects[count++] = step->launch;
    }
    return count;
}

// Under launch_lock. Tells of none if some launch that should have left a crumb could not.
void trails_tell_suspects(const DeviceContext *context) {
    Suspect suspects[MOST_SUSPECTS];
    size_t count = 0;
    LOCKED(trails_lock);
    FOR_ENTRIES(entry, context->trails) {
        const Trail *trail = (Trail *)entry->value;
        if (trail->broken || 2 * trail->begun - *trail->crumb > 2 * TRAIL_STEPS) return;
        count = add_suspects(trail, suspects, count);
    }
    if (count < MOST_SUSPECTS && !context->has_trackless_work)
        session_ask(MESSAGE_SUSPECTS, suspects, count * sizeof *suspects, NULL, 0);
}

void trails_lose_context(DeviceContext *context) {
    FOR_ENTRIES(entry, context->trails) free((void *)entry->value);
    map_clear(&context->trails);
    last_trail = NULL;
}

void trails_note_wait(void) { last_trail = NULL; }
