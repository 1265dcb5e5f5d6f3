// The life of an allocation's entry. One table serves the whole process, as addresses are unified.
//
// An entry is held by its pieces, by the blocks carved from it, by the quarantine and by graphs.
// Once nothing holds it, it waits in a long queue, because reports still on their way refer to it.
#include "shim.h"

enum { UNUSED_BEFORE_REUSE = 1 << 16, BORROWED_RED_ZONE = 1 << GRANULE_SHIFT };

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
uint64_t launch_number;
static uint64_t frees_so_far;

static struct {
    uint32_t first, last, length;
} unused_entries;

// Every launch so far is before this, and every later one is at it or after.
static uint64_t next_stamp(void) { return (launch_number + 1) << KERNEL_ID_BITS; }

static uint64_t end_of(uint32_t index) {
    return allocation(index)->start + allocation(index)->extent;
}

static void end_life(uint32_t index, uint32_t stack) {
    if (!is_live(index)) return;
    allocation(index)->freed = next_stamp();
    allocation(index)->freed_at = stack;
    frees_so_far++;
    shadow_note(index, 0, 0);
}

void allocation_hold(uint32_t index) {
    if (is_tracked(index)) allocation(index)->references++;
}

void allocation_drop(uint32_t index) {
    for (; is_tracked(index) && !--allocation(index)->references;
         index = allocation(index)->parent) {
        end_life(index, 0);  // if it is live, its pool has reused its memory without releasing it
        if (unused_entries.length++)
            allocation(unused_entries.last)->next_unused = index;
        else
            unused_entries.first = index;
        unused_entries.last = index;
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

static void forget_the_freed(void) {
    FOR_PIECES(piece, 0, NEVER) {
        uint32_t heir = piece.allocation;
        while (is_tracked(heir) && !is_live(heir)) heir = allocation(heir)->parent;
        if (heir != piece.allocation) ranges_assign(piece.start, piece.end, heir);
    }
}

static uint32_t take_entry(void) {
    static uint64_t frees_at_last_sweep;
    if (unused_entries.length < UNUSED_BEFORE_REUSE && journal->allocations_used < BST_ENTRIES)
        return journal->allocations_used++;
    if (!unused_entries.length && frees_so_far > frees_at_last_sweep + UNUSED_BEFORE_REUSE) {
        frees_at_last_sweep = frees_so_far;
        forget_the_freed();
    }
    if (!unused_entries.length) return UNCHECKED_ENTRY;
    uint32_t index = unused_entries.first;
    unused_entries.first = allocation(index)->next_unused;
    unused_entries.length--;
    return index;
}

// A pointer to the end of a block must not seem to point into what is left of a freed one.
static uint64_t borrow_red_zone(uint64_t end) {
    Piece next;
    if (!ranges_first(end, end + 1, &next) || !is_tracked(next.allocation) ||
        is_live(next.allocation) || allocation(next.allocation)->start == end)
        return 0;
    return smaller(next.end - end, BORROWED_RED_ZONE);
}

uint32_t allocation_add(Allocation made) {
    made.base = made.start;
    made.born = next_stamp();
    made.freed = NEVER;
    if (captures_under_way) made.marks |= MARK_CAPTURED;
    if (made.memory == MEMORY_BLOCK && made.extent == made.size)
        made.extent += borrow_red_zone(made.start + made.size);
    allocation_hold(made.parent);
    uint32_t index = take_entry();
    if (is_tracked(index)) {
        *allocation(index) = made;
        shadow_note(index, 0, 0);
    } else {
        static bool warned;
        if (!warned) session_warn("over %lu live allocations: the rest go unchecked", BST_ENTRIES);
        warned = true;
        allocation_drop(made.parent);
    }
    ranges_assign(made.start, made.start + made.extent, index);
    TRACE("allocation %u: kind %u, %lu bytes at %#lx, extent %lu, parent %u", index, made.memory,
          made.size, made.start, made.extent, made.parent);
    return index;
}

// The blocks that were carved from it go with it.
void allocation_free(uint32_t index, uint32_t stack) {
    TRACE("free of allocation %u", index);
    FOR_PIECES(piece, allocation(index)->start, end_of(index)) {
        if (!descends_from(piece.allocation, index)) continue;
        for (uint32_t inner = piece.allocation; inner != index; inner = allocation(inner)->parent)
            end_life(inner, stack);
    }
    end_life(index, stack);
}

void allocation_revive(uint32_t index) {
    allocation(index)->freed = NEVER;
    shadow_note(index, 0, 0);
}

void allocation_mark(uint32_t index, Mark mark) {
    if (allocation(index)->marks & mark) return;
    allocation(index)->marks |= mark;
    shadow_note(NO_ENTRY, allocation(index)->start, end_of(index));
}

// The live mapping or registration at an address, unless a pool divides it up.
static uint32_t joinable_at(uint64_t address) {
    uint32_t index = allocation_root(ranges_owner(address));
    const Allocation *found = allocation(index);
    bool joins = found->memory == MEMORY_MAPPED || found->memory == MEMORY_REGISTERED;
    return joins && is_live(index) && !(found->marks & MARK_SEGMENT) ? index : NO_ENTRY;
}

// Programs map or register one buffer in several steps, so the run around `address` shares bounds.
void allocations_join(uint64_t address) {
    uint32_t index = joinable_at(address);
    if (!index) return;
    uint64_t start = allocation(index)->start, end = start;
    while ((index = joinable_at(start - 1)) && allocation(index)->start < start)
        start = allocation(index)->start;
    while ((index = joinable_at(end)) && end_of(index) > end) end = end_of(index);
    for (uint64_t at = start; at < end && (index = joinable_at(at)); at = end_of(index)) {
        allocation(index)->base = start;
        allocation(index)->size = end - start;
        shadow_note(index, 0, 0);
    }
}

void allocations_lose_context(CUcontext context) {
    for (uint32_t index = UNCHECKED_ENTRY + 1; index < journal->allocations_used; index++) {
        Allocation *entry = allocation(index);
        if (!entry->references || entry->context != (uintptr_t)context) continue;
        if (is_live(index) && options.keep_leaks) {
            entry->marks |= MARK_LEAKED;
            allocation_hold(index);
        }
        entry->context = 0;
        allocation_free(index, 0);
        allocation_mark(index, MARK_RELEASED);
    }
}
