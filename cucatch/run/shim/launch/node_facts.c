#include "launch/node_facts.h"

#include "base/basics.h"
#include "base/locks.h"
#include "base/map.h"
#include "kernels/buffers.h"
#include "kernels/plans.h"
#include "launch/plan_touches.h"
#include "memory/allocations.h"
#include "memory/bounds.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "work/copy_sides.h"
#include "work/transfers.h"

enum { REMEMBERED_NODES = 1 << 15 };

static Map facts_by_key;

static uint64_t arguments_key(const KnownKernel *kernel, const uint8_t *packed) {
    return hash_bytes((uintptr_t)kernel->function, packed, kernel->plan.header.parameter_bytes);
}

void facts_drop(NodeFacts *facts) {
    if (!facts || --facts->references) return;
    LOCKED(table_lock);
    for (uint32_t i = 0; i < facts->use_count; i++) allocation_drop(facts->uses[i].allocation);
    free(facts->verdict.bounds);
    free(facts->key);
    free(facts->packed);
    free(facts);
}

static NodeFacts *facts_of_uses(size_t most) {
    NodeFacts *facts = zeroed(sizeof *facts + most * sizeof *facts->uses);
    facts->references = 1;
    return facts;
}

// Also under table_lock.
static void facts_add_use(NodeFacts *facts, Touch touch) {
    allocation_hold(touch.allocation);
    facts->uses[facts->use_count++] = touch;
}

// For a kernel without a plan. They are not kept, so no other node finds them.
NodeFacts *facts_guess(KnownKernel *kernel, const Call *call) {
    kernel_learn_parameters(kernel);
    LOCKED(table_lock);
    const Buffers *buffers = buffers_find(kernel, call);
    NodeFacts *facts = facts_of_uses(buffers ? buffers->count : 0);
    facts->is_guess = true;
    for (size_t i = 0; buffers && i < buffers->count; i++) {
        const Buffer *buffer = &buffers->list[i];
        const Allocation *owner = allocation(buffer->owner);
        if (buffer_is_sure(buffers, buffer, false) && buffer->address - owner->base < owner->size)
            facts_add_use(facts, (Touch){.address = buffer->address,
                                         .allocation = buffer->owner,
                                         .pointer = UINT32_MAX,
                                         .action = HOST_ACTION_LAUNCH});
    }
    return facts;
}

static void note_uses(NodeFacts *facts, const Plan *plan, const uint8_t *packed) {
    const Bounds *bounds = facts->verdict.bounds;
    LOCKED(table_lock);
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        if (origin_of(bounds[i]) != ORIGIN_ARGUMENT) continue;
        Touch use = {.allocation = bounds[i].info & INFO_INDEX_MASK,
                     .pointer = i,
                     .action = HOST_ACTION_LAUNCH};
        memcpy(&use.address, packed + plan->pointers[i].offset, sizeof use.address);
        // Without red zones it may as well be the end of its neighbour, unless the proof held.
        if (bounds[i].info & INFO_LOOSE && allocation(use.allocation)->memory != MEMORY_BLOCK &&
            !facts->verdict.proof_holds)
            continue;
        if (bounds[i].info & INFO_OR_BELOW) use.address = bounds[i].base;
        if (bounds[i].info & INFO_OUTDATED)  // the mapping, rather than its run
            use.allocation = allocation_root(ranges_owner(use.address));
        if (use.address - bounds[i].base >= bounds[i].size ||
            may_end_another(plan, &facts->verdict, i) || !allocation(use.allocation)->references)
            continue;
        facts_add_use(facts, use);
    }
}

static void remember(NodeFacts *facts) {
    static NodeFacts *remembered[REMEMBERED_NODES];
    static uint64_t made;
    NodeFacts **oldest = &remembered[made++ % REMEMBERED_NODES];
    if (*oldest && map_get(&facts_by_key, (*oldest)->identity) == (uintptr_t)*oldest)
        map_set(&facts_by_key, (*oldest)->identity, 0);
    map_set(&facts_by_key, facts->identity, (uintptr_t)facts);
    facts_drop(*oldest);
    *oldest = facts;
}

NodeFacts *facts_note(KnownKernel *kernel, const uint8_t *packed, Verdict verdict,
                      DeviceContext *context) {
    const PlanHeader *plan = &kernel->plan.header;
    size_t size = plan->pointers * sizeof(Bounds);
    verdict.bounds = memcpy(zeroed(size), verdict.bounds, size);
    NodeFacts *facts = facts_of_uses(plan->pointers);
    *facts = (NodeFacts){.identity = context ? verdict.stamp : arguments_key(kernel, packed),
                         .references = 1,
                         .verdict = verdict,
                         .context = context,
                         .kernel = kernel};
    note_uses(facts, &kernel->plan, packed);
    remember(facts);
    return facts;
}

// The key becomes theirs.
void facts_keep_launch(NodeFacts *facts, LaunchKey *key, const uint8_t *packed,
                       const Request *request) {
    size_t size = facts->kernel->plan.header.parameter_bytes;
    facts->key = key;
    facts->packed = memcpy(zeroed(size), packed, size);
    facts->shape = request->shape;
    facts->cooperative = request->cooperative;
}

// The caller drops them.
NodeFacts *facts_find(KnownKernel *kernel, const Call *call) {
    const PlanHeader *plan = &kernel->plan.header;
    uint8_t *packed = zeroed(plan->parameter_bytes);
    uint64_t key = launch_pack(kernel, call, packed) ? arguments_key(kernel, packed) : 0;
    free(packed);
    if (is_twin(kernel, call->function) && call->parameters)
        memcpy(&key, (char *)call->parameters[plan->parameters] + offsetof(TwinHeader, launch),
               sizeof key);
    NodeFacts *facts = (NodeFacts *)map_get(&facts_by_key, key);
    if (facts) facts->references++;
    return facts;
}

// What a copy or fill node uses.
NodeFacts *facts_of_transfer(const CUgraphNodeParams *description, NodePlace place) {
    Transfer listed = {.only_lists = true};
    is_memory_node_refused(&listed, description);
    NodeFacts *facts = facts_of_uses(listed.operation.touches.count);
    LOCKED(table_lock);
    FOR_TOUCHES(side, &listed.operation.touches)
        if (transfer_place_side(side, place)) facts_add_use(facts, *side);
    return facts;
}
