#include "table/history.h"

#include "table/entries.h"
#include "table/ranges.h"
#include "table/runs.h"

static Overwritten history[HISTORY_SLOTS];
static uint64_t history_length, last_looker, first_node = NEVER, last_node;

// The entry that the device finds at an allocation's addresses.
uint32_t entry_shown_for(uint32_t index) {
    if (is_released(index)) return NO_ENTRY;
    if (allocation(index)->marks & (MARK_COARSE | MARK_OVERLAID)) return UNCHECKED_ENTRY;
    return allocation(index)->marks & MARK_SEGMENT ? NO_ENTRY : runs_entry(index);
}

// For a launch, node or replay that may look pointers up.
void history_keep_for(uint64_t stamp, bool is_node) {
    last_looker = larger(last_looker, stamp);
    if (is_node) first_node = smaller(first_node, stamp), last_node = larger(last_node, stamp);
}

void history_note(uint64_t start, uint64_t end) {
    if (!last_looker) return;
    FOR_PIECES(piece, start, end) {
        uint32_t index = entry_shown_for(piece.allocation);
        if (!is_tracked(index) || allocation(index)->born > last_looker) continue;
        uint64_t until = next_stamp() + history_length / HISTORY_SLOTS % (1 << KERNEL_ID_BITS);
        history[history_length++ % HISTORY_SLOTS] =
            (Overwritten){larger(piece.start, start), smaller(piece.end, end), until, index};
    }
}

// The oldest that is still kept from `*sent` on, which it counts. Null if there is no more.
const Overwritten *history_next(uint64_t *sent) {
    *sent = larger(*sent, history_length - smaller(history_length, HISTORY_SLOTS));
    return *sent < history_length ? &history[(*sent)++ % HISTORY_SLOTS] : NULL;
}

static bool is_made_by_graph(const Allocation *entry) {
    bool is_pools = entry->memory == MEMORY_BLOCK || entry->memory == MEMORY_GRAPH;
    return entry->marks & MARK_PRIVATE || (is_pools && entry->marks & MARK_CAPTURED);
}

Entry history_entry(uint32_t index) {
    const Allocation *from = allocation(index);
    Entry entry = {from->base, from->size, from->born, from->freed};
    if (is_made_by_graph(from))
        entry.born -= BORN_OF_GRAPH;
    else if (!is_live(index) && from->born <= last_node && from->freed > first_node)
        entry.born |= BORN_BEFORE_NODES;
    return entry;
}
