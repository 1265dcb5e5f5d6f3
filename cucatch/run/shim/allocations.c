// The life of an allocation's entry. One table serves the whole process, as addresses are unified.
//
// An entry is held by its pieces, by the blocks carved from it, by the quarantine and by graphs.
// Once nothing holds it, it waits in a long queue, because reports still on their way refer to it.
// But a block that came and went between two checked launches is in no record of the device's, and
// its entry is used again at once, while it is still in the processor's cache.
#include "shim.h"

enum { UNUSED_BEFORE_REUSE = 1 << 16, BORROWED_RED_ZONE = 1 << GRANULE_SHIFT };

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
uint64_t launch_number;
static uint64_t frees_so_far;

static struct {
    uint32_t first, last, length;
} unused_entries;
static uint32_t unseen_entries;  // a stack of those

static uint64_t end_of(uint32_t index) {
    return allocation(index)->base + allocation(index)->extent;
}

static void end_life(uint32_t index, uint32_t stack) {
    if (!is_live(index)) return;
    allocation(index)->freed = next_stamp();
    allocation(index)->freed_at = stack;
    frees_so_far++;
    red_zone_count(allocation(index), -1);
    runs_leave(index);
    uses_close(index);
    shadow_note(index, 0, 0);
}

void allocation_hold(uint32_t index) {
    if (is_tracked(index)) allocation(index)->references++;
}

static void retire_entry(uint32_t index) {
    Allocation *entry = allocation(index);
    uses_forget(index);
    if (entry->memory == MEMORY_BLOCK && entry->born == next_stamp()) {
        entry->next_unused = unseen_entries;
        unseen_entries = index;
        return;
    }
    if (unused_entries.length++)
        allocation(unused_entries.last)->next_unused = index;
    else
        unused_entries.first = index;
    unused_entries.last = index;
}

void allocation_drop(uint32_t index) {
    for (; is_tracked(index) && !--allocation(index)->references;
         index = allocation(index)->parent) {
        end_life(index, 0);  // if it is live, its pool has reused its memory without releasing it
        retire_entry(index);
    }
}

uint32_t allocation_root(uint32_t index) {
    while (allocation(index)->parent) index = allocation(index)->parent;
    return index;
}

static bool descends_from(uint32_t index, uint32_t ancestor) {
    while (index && index != ancestor) index = allocation(index)->parent;
    return index;
}

static void make_room_for_entries(void) {
    static uint64_t frees_at_last_sweep;
    if (unseen_entries || unused_entries.length >= UNUSED_BEFORE_REUSE ||
        journal->allocations_used < BST_ENTRIES ||
        frees_so_far <= frees_at_last_sweep + journal->allocations_used / 8)
        return;
    frees_at_last_sweep = frees_so_far;
    FOR_PIECES(piece, 0, NEVER) {
        uint32_t heir = piece.allocation;
        while (is_tracked(heir) && !is_live(heir)) heir = allocation(heir)->parent;
        if (heir != piece.allocation) ranges_assign(piece.start, piece.end, heir);
    }
}

static uint32_t take_entry(void) {
    uint32_t index = unseen_entries;
    if (index) {
        unseen_entries = allocation(index)->next_unused;
        return index;
    }
    if (unused_entries.length < UNUSED_BEFORE_REUSE && journal->allocations_used < MOST_ENTRIES)
        return journal->allocations_used++;
    if (!unused_entries.length) return UNCHECKED_ENTRY;
    index = unused_entries.first;
    unused_entries.first = allocation(index)->next_unused;
    unused_entries.length--;
    return index;
}

// Gives it a live entry, to which no address leads yet.
uint32_t allocation_enter(Allocation made) {
    uint32_t index = take_entry();
    if (!is_tracked(index)) {
        static bool warned;
        if (!warned) session_warn("over %lu live allocations: the rest go unchecked", MOST_ENTRIES);
        warned = true;
        return index;
    }
    made.freed = NEVER;
    *allocation(index) = made;
    red_zone_count(&made, 1);
    shadow_note(index, 0, 0);
    return index;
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
    uint32_t index = allocation_enter(made);
    if (!is_tracked(index)) allocation_drop(made.parent);
    uses_inherit(index);
    uint64_t end = made.base + made.extent;
    if (!is_padded_kind(made.memory) || ranges_first(made.base, end, &(Piece){0}))
        logs_note_reuse(made.base, end, made.born);
    ranges_assign(made.base, end, index);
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
    shadow_note(NO_ENTRY, allocation(index)->base, end_of(index));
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
