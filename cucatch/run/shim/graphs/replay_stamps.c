// A node that cannot be told counts what has changed since it was made as unchecked. That is so
// while two instantiated graphs have it, and once its graph's replays have overtaken each other.
#include "graphs/replay_stamps.h"

#include "base/map.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "memory/shadow.h"
#include "table/changes.h"
#include "table/entries.h"
#include "table/history.h"

static uint64_t holders_changed = 1;

static bool has_slot(const NodeFacts *facts) {
    return facts && facts->context && facts->verdict.stamp & LAUNCH_REPLAYED;
}

static uint32_t slot_number(const NodeFacts *facts) {
    return (facts->verdict.stamp >> KERNEL_ID_BITS) % REPLAY_SLOTS;
}

static CUdeviceptr slot_address(const DeviceContext *context, uint32_t slot) {
    return context->arena + REPLAYS_OFFSET + slot * sizeof(ReplaySlot);
}

// As an instantiated graph gains or loses a node.
void replay_stamps_count(NodeFacts *facts, int change) {
    if (!has_slot(facts)) return;
    holders_changed++;
    facts->holders += change;
    Map *owners = &facts->context->replay_slots;
    if (facts->holders || map_get(owners, slot_number(facts) + 1) != (uintptr_t)facts) return;
    map_set(owners, slot_number(facts) + 1, 0);
    facts->leader = 0;
}

static void claim_slots(Exec *exec, DeviceContext *context) {
    OUTSIDE_CAPTURE;
    exec->leader = 0;
    for (const ExecNode *node = exec->nodes; node < exec->nodes + exec->length; node++) {
        NodeFacts *facts = node->facts;
        if (!has_slot(facts) || facts->context != context) continue;
        uint32_t slot = slot_number(facts);
        uint64_t owner = map_get(&context->replay_slots, slot + 1);
        if (owner && owner != (uintptr_t)facts) continue;
        map_set(&context->replay_slots, slot + 1, (uintptr_t)facts);
        bool is_told = facts->holders == 1 && !exec->is_untimed && !exec->device_launches;
        if (is_told && !exec->leader) exec->leader = slot + 1;
        uint32_t leader = is_told ? exec->leader : 0;
        if (owner && facts->leader == leader) continue;
        facts->leader = leader;
        // Replays that are still queued may be led here too, and must not find an old stamp.
        ReplaySlot filled = {leader ? facts->verdict.stamp >> KERNEL_ID_BITS : 0, leader - !!leader,
                             0};
        shadow_write(context, slot_address(context, slot), &filled, sizeof filled);
    }
}

// Before the tables are brought up to date. Returns where the launch's stream must write `*stamp`,
// or 0 if nothing has changed. `follows_last` if the last replay is sure to come before that write.
CUdeviceptr replay_stamps_prepare(Exec *exec, bool follows_last, uint64_t *stamp) {
    DeviceContext *context = exec->looks_up ? context_named(context_handle()) : NULL;
    if (!context || !context->arena) return 0;
    *stamp = take_stamp();
    history_keep_for(*stamp, false);
    if (exec->claimed_at == holders_changed && exec->stamped_at == changes_made) return 0;
    exec->is_untimed |= !follows_last;
    if (exec->claimed_at != holders_changed || !follows_last) claim_slots(exec, context);
    exec->claimed_at = holders_changed;
    exec->stamped_at = changes_made;
    return exec->leader ? slot_address(context, exec->leader - 1) + offsetof(ReplaySlot, stamp) : 0;
}
