#include "launch/plan_touches.h"

#include "memory/bounds.h"

// An argument at the end of another argument's allocation is most likely the end of a range.
// A pointer to a block's start that is also another argument's end, unless the proof shows its use.
bool may_end_another(const Plan *plan, const Verdict *verdict, uint32_t which) {
    const Bounds *bounds = verdict->bounds;
    if (verdict->proof_holds && plan->pointers[which].flags & POINTER_CERTAIN) return false;
    for (uint32_t i = 0; bounds[which].info & INFO_LOOSE && i < plan->header.pointers; i++)
        if (bounds[i].size && bounds[i].base + bounds[i].size == bounds[which].base) return true;
    return false;
}

// In a pool, most blocks start where another ends. One that is used backwards fails its proof.
static bool may_mean_neighbour(const Plan *plan, const Verdict *verdict, uint32_t which) {
    uint32_t info = verdict->bounds[which].info;
    if (info & (INFO_OR_BELOW | INFO_OR_ABOVE)) return true;
    if (!(info & INFO_LOOSE)) return false;
    if (plan->header.flags & PLAN_HAS_PROOF && !verdict->proof_holds) return true;
    return may_end_another(plan, verdict, which);
}

static bool is_in_struct(const Plan *plan, uint32_t which) {
    for (uint32_t i = 0; i < plan->header.parameters; i++)
        if (plan->parameters[i].offset == plan->pointers[which].offset)
            return plan->parameters[i].size != sizeof(uint64_t);
    return true;
}

// A field that has led to freed memory is one that the program leaves as it was when it is unused.
void touches_of_plan(Touches *touches, KnownKernel *kernel, const Verdict *verdict,
                     const uint8_t *packed) {
    const Plan *plan = &kernel->plan;
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        Bounds bounds = verdict->bounds[i];
        if (bounds.info & INFO_DEAD && is_in_struct(plan, i)) kernel->stale_fields |= 1UL << i % 64;
        if (origin_of(bounds) != ORIGIN_ARGUMENT || kernel->stale_fields >> i % 64 & 1 ||
            may_mean_neighbour(plan, verdict, i))
            continue;
        Touch touch = {.allocation = bounds.info & INFO_INDEX_MASK,
                       .action = HOST_ACTION_LAUNCH,
                       .kernel = kernel->id,
                       .pointer = i};
        memcpy(&touch.address, packed + plan->pointers[i].offset, sizeof touch.address);
        if (touch.address - bounds.base < bounds.size) touches_add(touches, touch);
    }
}
