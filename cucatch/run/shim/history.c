// Keeps what addresses led to before they were painted over, for kernels that were launched by
// then and have yet to look them up. All under table_lock.
#include "shim.h"

static Overwritten history[HISTORY_SLOTS];
static uint64_t history_length, last_looker, first_node = NEVER, last_node;

// For a launch, node or replay that may look pointers up.
void history_keep_for(uint64_t stamp, bool is_node) {
    last_looker = larger(last_looker, stamp);
    if (is_node) first_node = smaller(first_node, stamp), last_node = larger(last_node, stamp);
}

void history_note(uint64_t start, uint64_t end) {
    if (!last_looker) return;
    FOR_PIECES(piece, start, end) {
        uint32_t index = shadow_shown_as(piece.allocation);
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
