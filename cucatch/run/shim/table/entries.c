// An entry is held by its pieces, by the blocks carved from it, by the quarantine and by graphs.
// Once nothing holds it, it waits in a long queue, because reports still on their way refer to it.
// But a block that came and went between two checked launches is in no record of the device's, and
// its entry is used again at once, while it is still in the processor's cache.
#include "table/entries.h"

#include "table/changes.h"
#include "table/red_zones.h"

enum { UNUSED_BEFORE_REUSE = 1 << 16 };

uint64_t launch_number;
static uint64_t frees_so_far;

static struct {
    uint32_t first, last, length;
} unused_entries;
static uint32_t unseen_entries;  // a stack of those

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
uint32_t entry_make(Allocation made) {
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
    changes_note(index, 0, 0);
    return index;
}

void allocation_hold(uint32_t index) {
    if (is_tracked(index)) allocation(index)->references++;
}

// Of a live one.
void entry_end(uint32_t index, uint32_t stack) {
    allocation(index)->freed = next_stamp();
    allocation(index)->freed_at = stack;
    frees_so_far++;
    red_zone_count(allocation(index), -1);
}

// Once nothing holds it.
void entry_retire(uint32_t index) {
    Allocation *entry = allocation(index);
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

// Whether the pieces of freed allocations should now give their entries up.
bool entries_begin_sweep(void) {
    static uint64_t frees_at_last_sweep;
    if (unseen_entries || unused_entries.length >= UNUSED_BEFORE_REUSE ||
        journal->allocations_used < BST_ENTRIES ||
        frees_so_far <= frees_at_last_sweep + journal->allocations_used / 8)
        return false;
    frees_at_last_sweep = frees_so_far;
    return true;
}

uint32_t allocation_root(uint32_t index) {
    while (allocation(index)->parent) index = allocation(index)->parent;
    return index;
}

// The driver's other frees wait for the device.
bool is_pooled(uint32_t index) {
    const Allocation *found = allocation(index);
    return (found->memory == MEMORY_BLOCK && !(found->marks & MARK_KEPT)) ||
           found->memory == MEMORY_ASYNC || found->memory == MEMORY_GRAPH;
}

bool is_host_kind(uint32_t index) {
    Memory memory = allocation(allocation_root(index))->memory;
    return memory == MEMORY_MANAGED || memory == MEMORY_PINNED || memory == MEMORY_REGISTERED;
}
