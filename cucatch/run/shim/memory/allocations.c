#include "memory/allocations.h"

#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"
#include "device/logs.h"
#include "order/replay_uses.h"
#include "order/uses.h"
#include "table/changes.h"
#include "table/entries.h"
#include "table/history.h"
#include "table/ranges.h"
#include "table/red_zones.h"
#include "table/runs.h"

enum { BORROWED_RED_ZONE = 1 << GRANULE_SHIFT };

static uint64_t end_of(uint32_t index) {
    return allocation(index)->base + allocation(index)->extent;
}

static void end_life(uint32_t index, uint32_t stack) {
    if (!is_live(index)) return;
    entry_end(index, stack);
    runs_leave(index);
    if (allocation(index)->marks & MARK_IN_GRAPH) replay_uses_hand_over(index);
    uses_close(index);
    changes_note(index, 0, 0);
}

void allocation_drop(uint32_t index) {
    for (; is_tracked(index) && !--allocation(index)->references;
         index = allocation(index)->parent) {
        end_life(index, 0);  // if it is live, its pool has reused its memory without releasing it
        uses_forget(index);
        entry_retire(index);
    }
}

// Makes a range of addresses lead to an allocation, or to none.
void addresses_assign(uint64_t start, uint64_t end, uint32_t index) {
    allocation_hold(index);
    history_note(start, end);
    uint32_t spare = index;
    if ((index == NO_ENTRY || !ranges_swap(start, end, &spare)) && start < end) {
        for (uint32_t covered; ranges_cut(start, end, &covered);) allocation_drop(covered);
        if (index != NO_ENTRY) ranges_insert((Piece){start, end, index});
    }
    allocation_drop(spare);
    changes_note(NO_ENTRY, start, end);
}

static bool descends_from(uint32_t index, uint32_t ancestor) {
    while (index && index != ancestor) index = allocation(index)->parent;
    return index;
}

static void make_room_for_entries(void) {
    if (!entries_begin_sweep()) return;
    FOR_PIECES(piece, 0, NEVER) {
        uint32_t heir = piece.allocation;
        while (is_tracked(heir) && !is_live(heir)) heir = allocation(heir)->parent;
        if (heir != piece.allocation) addresses_assign(piece.start, piece.end, heir);
    }
}

// A pointer to the end of a block must not seem to point into what is left of a freed one.
static uint64_t borrow_red_zone(uint64_t end) {
    Piece next;
    if (!ranges_first(end, end + 1, &next) || !is_tracked(next.allocation) ||
        is_live(next.allocation) || allocation(next.allocation)->base == end)
        return 0;
    return smaller(next.end - end, BORROWED_RED_ZONE);
}

uint32_t allocation_add(Allocation made) {
    made.born = next_stamp();
    if (captures_under_way) made.marks |= MARK_CAPTURED;
    if ((made.memory == MEMORY_BLOCK || made.memory == MEMORY_ASYNC) && made.extent == made.size)
        made.extent += borrow_red_zone(made.base + made.size);
    allocation_hold(made.parent);
    make_room_for_entries();
    uint32_t index = entry_make(made);
    if (!is_tracked(index)) allocation_drop(made.parent);
    uses_inherit(index);
    uint64_t end = made.base + made.extent;
    if (!is_padded_kind(made.memory) || ranges_first(made.base, end, &(Piece){0}))
        logs_note_reuse(made.base, end, made.born);
    addresses_assign(made.base, end, index);
    TRACE("allocation %u: kind %u, %lu bytes at %#lx, extent %lu, parent %u", index, made.memory,
          made.size, made.base, made.extent, made.parent);
    return index;
}

// The blocks that were carved from it go with it.
void allocation_free(uint32_t index, uint32_t stack) {
    TRACE("free of allocation %u", index);
    // If all that holds it is the piece at its base, there are none.
    if (allocation(index)->references == 1 && ranges_owner(allocation(index)->base) == index)
        return end_life(index, stack);
    FOR_PIECES(piece, allocation(index)->base, end_of(index)) {
        if (!descends_from(piece.allocation, index)) continue;
        for (uint32_t inner = piece.allocation; inner != index; inner = allocation(inner)->parent)
            end_life(inner, stack);
    }
    end_life(index, stack);
}

void allocation_mark(uint32_t index, Mark mark) {
    if (allocation(index)->marks & mark) return;
    allocation(index)->marks |= mark;
    if (mark == MARK_SEGMENT) runs_leave(index);  // its pool divides it up
    changes_note(NO_ENTRY, allocation(index)->base, end_of(index));
}

#define FOR_HELD_ENTRIES(index)                                                    \
    for (uint32_t index = FIRST_ENTRY; index < journal->allocations_used; index++) \
        if (allocation(index)->references)

// Its addresses go back to the driver once its last block has been freed.
void allocations_lose_pool(void *pool) {
    FOR_HELD_ENTRIES(index) {
        if (allocation(index)->driver_pool == (uintptr_t)pool)
            allocation_mark(index, is_live(index) ? MARK_ORPHANED : MARK_RELEASED);
    }
}

void allocations_lose_context(CUcontext context) {
    FOR_HELD_ENTRIES(index) {
        Allocation *entry = allocation(index);
        // The driver's pools may give up their free addresses with a context.
        bool is_pools = entry->memory == MEMORY_ASYNC || entry->memory == MEMORY_GRAPH;
        if (is_pools && !is_live(index)) allocation_mark(index, MARK_RELEASED);
        if (entry->context != (uintptr_t)context) continue;
        if (is_live(index) && options.keep_leaks) {
            entry->marks |= MARK_LEAKED;
            allocation_hold(index);
        }
        entry->context = 0;
        allocation_free(index, 0);
        allocation_mark(index, MARK_RELEASED);
    }
}
