#include "order/uses.h"

#include "base/basics.h"
#include "device/logs.h"
#include "order/stalls.h"
#include "table/entries.h"
#include "table/ranges.h"

typedef struct Usage {
    struct Usage *next_spare;
    Moment freed;  // where in its stream, for the driver's pools
    uint32_t count, capacity;
    Use uses[];
} Usage;

static Usage *spare_usages;  // the last to be given up is still in the processor's cache

static Usage *usage_of(uint32_t index) { return (Usage *)allocation(index)->usage; }

static Usage *usage_with_room(uint32_t index) {
    Usage *usage = usage_of(index);
    if (!usage) {
        usage = spare_usages ?: zeroed(sizeof *usage);
        spare_usages = usage->next_spare;
        *usage = (Usage){.capacity = usage->capacity};
        uses_exist = true;
    }
    if (usage->count == usage->capacity) {
        usage->capacity = 2 * usage->capacity ?: 2;
        usage = resized(usage, sizeof *usage + usage->capacity * sizeof(Use));
    }
    allocation(index)->usage = (uintptr_t)usage;
    return usage;
}

static void append_use(uint32_t index, const Use *use) {
    Usage *usage = usage_with_room(index);
    usage->uses[usage->count++] = *use;
}

// From the last to the first, so that the body may remove one.
#define FOR_USES(use, usage) \
    for (Use *use = usage ? usage->uses + usage->count : NULL; usage && use-- != usage->uses;)

static void remove_use(Usage *usage, Use *use) { *use = usage->uses[--usage->count]; }

static Block block_of(uint32_t index) {
    const Allocation *from = allocation(index);
    return (Block){from->base,      from->size,         from->memory,
                   from->pool_name, from->allocated_at, from->freed_at};
}

Use use_of(const Touch *touch, const Operation *operation, const Timeline *timeline) {
    return (Use){.at = {timeline->number, operation->tick},
                 .what = {.address = touch->address,
                          .size = touch->size,
                          .stream = (uintptr_t)timeline->stream,
                          .stack = operation->stack,
                          .action = touch->action,
                          .kernel = touch->kernel,
                          .pointer = touch->pointer,
                          .in_graph = operation->graph != NULL},
                 .witness = touch->witness};
}

// One that is in doubt cannot stand for one that is not, or that is in doubt for another reason.
static bool supersedes(const Use *use, Use *other) {
    if (other->at.timeline != use->at.timeline || other->at.tick > use->at.tick) return false;
    if (use->witness && other->witness && witness_is_given(other->witness)) other->witness = 0;
    return !use->witness ||
           (other->witness && (other->witness == WITNESS_MAP) == (use->witness == WITNESS_MAP));
}

void uses_add(uint32_t index, const Use *use) {
    Usage *usage = usage_of(index);
    FOR_USES(other, usage)
        if (is_over(other->at) || (!other->is_inherited && supersedes(use, other)))
            remove_use(usage, other);
    append_use(index, use);
}

// Finds the inherited uses that a new one does not follow. Returns whether any is left at all.
bool uses_check(uint32_t index, const Use *use, Suspicions *found) {
    Usage *usage = usage_of(index);
    const Timeline *timeline = timelines[use->at.timeline];
    bool any_is_left = false;
    FOR_USES(old, usage) {
        if (!old->is_inherited || is_over(old->at)) continue;
        any_is_left = true;
        if (comes_before(old->at, timeline) ||
            timelines[old->at.timeline]->capture != timeline->capture ||
            old->start >= allocation(index)->base + allocation(index)->size)
            continue;
        found->list = resized(found->list, ++found->count * sizeof *found->list);
        found->list[found->count - 1] = (Suspicion){*old, *use, index};
        found->list[found->count - 1].new.block = block_of(index);
    }
    return any_is_left;
}

// Once it has been reported, the block's further uses need not be.
void uses_excuse(const Suspicion *suspicion) {
    Usage *usage = usage_of(suspicion->allocation);
    FOR_USES(old, usage)
        if (old->is_inherited && old->at.tick == suspicion->old.at.tick &&
            old->block.base == suspicion->old.block.base)
            remove_use(usage, old);
}

// Before its addresses lead to it.
void uses_inherit(uint32_t index) {
    const Allocation *heir = allocation(index);
    if (!uses_exist || !is_pooled(index)) return;
    FOR_PIECES(piece, heir->base, heir->base + heir->extent) {
        Usage *usage = usage_of(piece.allocation);
        FOR_USES(old, usage) {
            if (is_over(old->at) || (!old->is_inherited && is_live(piece.allocation))) continue;
            Use use = *old;
            if (!old->is_inherited) {
                use.is_inherited = true;
                use.block = block_of(piece.allocation);
                use.start = use.block.base;
                use.end = use.block.base + use.block.size;
            }
            use.start = larger(use.start, larger(piece.start, heir->base));
            use.end = smaller(use.end, smaller(piece.end, heir->base + heir->extent));
            if (use.start < use.end) append_use(index, &use);
        }
    }
}

// At its free. Its own last use in a stream stands for those that it inherited there.
void uses_close(uint32_t index) {
    Usage *usage = usage_of(index);
    uint64_t end = allocation(index)->base + allocation(index)->size;
    FOR_USES(old, usage) {
        bool is_covered = false;
        FOR_USES(own, usage) is_covered |= !own->is_inherited && supersedes(own, old);
        if (!old->is_inherited || !is_covered) continue;
        old->start = larger(old->start, end);
        if (old->start >= old->end) remove_use(usage, old);
    }
}

void uses_forget(uint32_t index) {
    Usage *usage = usage_of(index);
    if (!usage) return;
    clock_drop(usage->freed.past);
    usage->next_spare = spare_usages;
    spare_usages = usage;
    allocation(index)->usage = 0;
}

// For a pool that gives a block straight back to the default stream, as far as it knows.
bool uses_outlast_default_stream(uint32_t index) {
    Usage *usage = usage_of(index);
    FOR_USES(use, usage) {
        if (use->is_inherited || timelines[use->at.timeline]->stream == CU_STREAM_LEGACY) continue;
        const Timeline *legacy = timeline_known(CU_STREAM_LEGACY, NULL, false);
        if (!is_over(use->at) && !(legacy && comes_before(use->at, legacy)) &&
            (!point_is_past(use->at) || stall_has_hurried(use->at)))
            return true;
    }
    return false;
}

void uses_free_in_stream(uint32_t index, CUstream stream, bool captured) {
    const Timeline *timeline = timeline_advance(stream, NULL, captured, tick_next());
    moment_set(&(usage_of(index) ?: usage_with_room(index))->freed, timeline_now(timeline));
}

// The driver sees to it that an allocation follows the frees whose memory it takes.
void uses_allocate_in_stream(uint64_t start, uint64_t end, CUstream stream, bool captured) {
    Timeline *timeline = timeline_advance(stream, NULL, captured, tick_next());
    FOR_PIECES(piece, start, end) {
        uint32_t old = allocation_root(piece.allocation);
        if (allocation(old)->base + allocation(old)->size <= start) continue;  // only its red zone
        const Usage *usage = usage_of(old);
        if (usage && usage->freed.at.tick && usage->freed.capture == timeline->capture)
            timeline_join(timeline, &usage->freed);
    }
}
