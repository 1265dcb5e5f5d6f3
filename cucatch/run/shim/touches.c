// Finds the blocks of pools that a launch uses. All under table_lock.
#include "order.h"

Touch *touches_append(Touches *touches, Touch touch) {
    if (touches->count >= LENGTH(touches->first) && !(touches->count & (touches->count - 1))) {
        bool moves = !touches->more;
        touches->more = resized(touches->more, 2 * touches->count * sizeof touch);
        if (moves) memcpy(touches->more, touches->first, sizeof touches->first);
    }
    Touch *place = touches_list(touches) + touches->count++;
    *place = touch;
    return place;
}

bool is_host_kind(uint32_t index) {
    Memory memory = allocation(allocation_root(index))->memory;
    return memory == MEMORY_MANAGED || memory == MEMORY_PINNED || memory == MEMORY_REGISTERED;
}

// Null if it is no live block.
Touch *touches_add(Touches *touches, Touch touch) {
    if (!is_live(touch.allocation)) return NULL;
    // A pool of managed memory holds ordinary arrays, which the host does not poll.
    Memory memory = allocation(allocation_root(touch.allocation))->memory;
    if (memory != MEMORY_MANAGED || !is_pooled(touch.allocation))
        touches->reach_host |= is_host_kind(touch.allocation);
    return is_pooled(touch.allocation) ? touches_append(touches, touch) : NULL;
}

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

// The touch of an allocation, among those that `touches_of_buffers` has just found.
Touch *touches_find(Touches *touches, uint32_t index) {
    uint32_t at = allocation(index)->touch;
    Touch *touch = at < touches->count ? touches_list(touches) + at : NULL;
    return touch && touch->allocation == index ? touch : NULL;
}

static bool may_end_a_range(const Buffers *buffers, const Buffer *buffer) {
    if (buffer->address != allocation(buffer->owner)->base) return false;
    for (const Buffer *other = buffers->list; other < buffers->list + buffers->count; other++)
        if (allocation(other->owner)->base + allocation(other->owner)->size == buffer->address)
            return true;
    return false;
}

// Whether a word of a kernel without PTX is a pointer that it uses, as far as the host can tell. A
// struct of nothing but pointers is believed only where no checked launch can say.
bool buffer_is_sure(const Buffers *buffers, const Buffer *buffer, bool is_checked) {
    return (is_checked ? !buffer->is_field : buffer->is_among_pointers) &&
           !may_end_a_range(buffers, buffer);
}

// Any other counts only once a checked launch from that site has touched the block to which the
// same words led.
void touches_of_buffers(Touches *touches, const KnownKernel *kernel, const Buffers *buffers,
                        uint64_t site, const bool *stale, bool is_checked) {
    touches->count = 0;
    for (const Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++) {
        const Allocation *owner = allocation(buffer->owner);
        if (buffer->address - owner->base >= owner->size || (stale && stale[buffer->word]))
            continue;
        Touch *touch = touches_find(touches, buffer->owner)
                           ?: touches_add(touches, (Touch){.address = buffer->address,
                                                           .allocation = buffer->owner,
                                                           .action = HOST_ACTION_LAUNCH,
                                                           .kernel = kernel->id,
                                                           .pointer = UINT32_MAX,
                                                           .witness = site | WITNESS_BIT});
        if (!touch) continue;
        allocation(buffer->owner)->touch = touch - touches_list(touches);
        if (touch->witness && buffer_is_sure(buffers, buffer, is_checked)) touch->witness = 0;
        if (touch->witness && buffer->is_map) touch->witness = WITNESS_MAP;
        if (touch->witness & WITNESS_BIT)
            touch->witness = hash_word(touch->witness, buffer->word) | WITNESS_BIT;
    }
    FOR_TOUCHES(touch, touches)
        if (touch->witness && witness_is_given(touch->witness)) touch->witness = 0;
}

bool witness_is_given(uint32_t witness) {
    FOR_CONTEXTS(context) {
        const volatile Log *log =
            context->arena && !context->closing ? (Log *)context->records : NULL;
        if (log && log->witnesses[witness % WITNESS_SLOTS] == witness) return true;
    }
    return false;
}
