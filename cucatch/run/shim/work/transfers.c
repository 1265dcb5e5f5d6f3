#include "work/transfers.h"

#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "device/captures.h"
#include "device/logs.h"
#include "memory/allocations.h"
#include "memory/bounds.h"
#include "memory/kept_blocks.h"
#include "order/clocks.h"
#include "order/timelines.h"
#include "stacks/stacks.h"
#include "table/entries.h"
#include "table/red_zones.h"
#include "table/runs.h"
#include "work/operations.h"

enum { REMEMBERED_SIDES = 1 << 15 };

// By address: the allocation that a node's side had when it was made, and above it that stack.
static Map node_sides;

// A pool may clear or save its arena in one call: all of it, or up to the end of some block.
static bool is_arena_wide(uint32_t block, uint64_t address, uint64_t size) {
    if (allocation(block)->memory != MEMORY_BLOCK || allocation(block)->pool != USER_POOL)
        return false;
    const Allocation *last = allocation(bounds_owner(address + size - 1));
    for (uint32_t index = allocation(block)->parent; index; index = allocation(index)->parent) {
        const Allocation *arena = allocation(runs_entry(index));
        if (is_live(index) && arena->base == address && size <= arena->size &&
            (size == arena->size ||
             (last->base != address && last->base + last->size == address + size)))
            return true;
    }
    return false;
}

static bool fits_in(Bounds bounds, Touch side) {
    return side.size <= bounds.size && side.address - bounds.base <= bounds.size - side.size;
}

static Bounds extent_of_entry(uint32_t index) {
    return (Bounds){allocation(index)->base, allocation(index)->size, index, 0};
}

static bool has_usable_bounds(uint32_t index) {
    return is_tracked(index) && allocation(index)->memory != MEMORY_REGISTERED &&
           !(is_live(index) && allocation(index)->marks & MARK_SEGMENT);
}

static bool is_violated(Touch side) {
    uint32_t index = side.allocation;
    if (!has_usable_bounds(index)) return false;
    Bounds bounds = extent_of_entry(index);
    kept_widen(&bounds, side.address);
    if (is_live(index) && fits_in(bounds, side)) return false;
    // The driver can give a pool's addresses back to the host without our seeing it.
    Memory memory = allocation(allocation_root(index))->memory;
    if (memory != MEMORY_PINNED && memory != MEMORY_MANAGED && is_host_memory(side.address))
        return false;
    return !is_arena_wide(index, side.address, side.size);
}

// A graph's own allocation counts as live, whatever its entry says now.
static HostError error_of(Touch side, uint32_t stack, bool is_graphs) {
    return (HostError){.address = side.address,
                       .size = side.size,
                       .action = side.action,
                       .allocation = side.allocation,
                       .stack = stack,
                       .is_live = is_graphs};
}

static void remember_side(uint64_t address, uint32_t index, uint32_t stack) {
    static uint64_t addresses[REMEMBERED_SIDES], made;
    uint64_t *oldest =
        map_get(&node_sides, address) ? &address : &addresses[made++ % REMEMBERED_SIDES];
    allocation_hold(index);
    allocation_drop((uint32_t)map_get(&node_sides, *oldest));
    map_set(&node_sides, *oldest, 0);
    *oldest = address;
    map_set(&node_sides, address, (uint64_t)stack << 32 | index);
}

// Reports a bad access. Returns whether to refuse the call, as the driver would have done had it
// not been for the red zone or the quarantine. Elsewhere the driver decides as ever.
bool transfer_is_refused(Transfer *transfer, HostAction action, uint64_t address, uint64_t size) {
    Operation *operation = &transfer->operation;
    Touch side = {.address = address, .size = size, .action = action};
    if (!size) return false;
    if (transfer->only_lists) return touches_append(&operation->touches, side), false;
    if (transfer->is_node) operation->stack = operation->stack ?: stack_capture();
    {
        LOCKED(table_lock);
        uint32_t index = side.allocation = bounds_owner(address);
        // Which of a graph's allocations is meant, and whether it lives, waits for the whole graph.
        bool is_left = transfer->is_node && allocation(index)->memory == MEMORY_GRAPH;
        bool is_bad = !is_left && is_violated(side);
        if (is_left && !fits_in(extent_of_entry(index), side))
            transfer->if_refused = error_of(side, operation->stack, true);
        if (transfer->is_node) {
            bool is_sound = !is_bad && has_usable_bounds(index) && (is_left || is_live(index));
            remember_side(address, is_sound ? index : UNCHECKED_ENTRY, operation->stack);
        }
        if (!is_tracked(index) && action == HOST_ACTION_WRITE) transfer->unknown_target = address;
        if (is_host_kind(index))
            operation->signals |= action == HOST_ACTION_WRITE || transfer->blocks;
        operation->has_ended |= transfer->blocks && allocation(index)->memory == MEMORY_PINNED;
        if (operation->awaits_value && action == HOST_ACTION_READ)
            operation->waits |=
                1 << (is_tracked(index) && !is_host_kind(index) ? WAITING_FOR_DEVICE
                                                                : WAITING_FOR_HOST_VALUE);
        if (is_pooled(index) && is_live(index)) touches_append(&operation->touches, side);
        if (!is_bad) return false;
    }
    logs_report(error_of(side, stack_capture(), false));
    Memory memory = allocation(side.allocation)->memory;
    return is_padded_kind(memory) || memory == MEMORY_IPC;
}

Transfer transfer_begin(CUstream stream, bool blocks) {
    bool captured = is_captured(stream);
    return (Transfer){.operation = {.stream = stream, .is_captured = captured},
                      .is_node = captured,
                      .blocks = blocks};
}

// No later work can overtake it.
static void end_all_contexts(void) {
    LOCKED(table_lock);
    context_has_ended(NULL, tick_next());
}

// For a node that is made by hand, too.
CUresult transfer_end(Transfer *transfer, CUresult status) {
    Operation *operation = &transfer->operation;
    if (status == CUDA_ERROR_INVALID_VALUE && transfer->if_refused.size)
        logs_report(transfer->if_refused);
    if (!status && (!transfer->is_node || operation->is_captured)) {
        // A blocking call with pinned memory has ended when it returns, as has a copy to pageable.
        operation->has_ended |= transfer->unknown_target && !operation->publishes &&
                                !operation->is_captured && !memory_type(transfer->unknown_target);
        operation->has_ended |= transfer->meets_all;
        if (operation->touches.count) operation->stack = operation->stack ?: stack_capture();
        if (transfer->meets_all) end_all_contexts();
        operation_note(operation);
    }
    free(operation->touches.more);
    return status;
}

// Under launch_lock and table_lock. Finds the allocation of one side of a node, and checks its
// bounds if that was not done when it was made. Returns whether it counts as a use.
bool transfer_place_side(Touch *side, NodePlace place) {
    uint64_t made = map_get(&node_sides, side->address);
    side->allocation = made ? (uint32_t)made : bounds_owner(side->address);
    bool is_graphs = allocation(side->allocation)->memory == MEMORY_GRAPH;
    if (is_graphs)
        side->allocation = graph_memory_place(place, side->address).planned ?: side->allocation;
    bool is_bad = is_graphs ? !fits_in(extent_of_entry(side->allocation), *side)
                            : !made && is_violated(*side);
    if (!is_bad) return has_usable_bounds(side->allocation);
    HostError error = error_of(*side, made >> 32 ?: stack_capture(), is_graphs);
    session_ask(MESSAGE_HOST_ERROR, &error, sizeof error, NULL, 0);
    return false;
}
