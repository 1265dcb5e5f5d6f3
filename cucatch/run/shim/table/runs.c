#include "table/runs.h"

#include "table/changes.h"
#include "table/entries.h"
#include "table/piece_trees.h"
#include "table/ranges.h"

static PieceTree runs;

static Piece *any_run(uint64_t start, uint64_t end) { return piece_tree_any(&runs, start, end); }

// A run's entry has no parent and no uses, so no other goes with it.
static void remove_run(Piece *run) {
    uint32_t index = piece_tree_remove(&runs, run);
    if (--allocation(index)->references) return;
    if (is_live(index)) entry_end(index, 0), changes_note(index, 0, 0);
    entry_retire(index);
}

static uint64_t length_of(const Piece *run) { return run ? run->end - run->start : 0; }

static void resize_run(Piece *run, uint64_t start, uint64_t end) {
    *run = (Piece){start, end, run->allocation};
    Allocation *entry = allocation(run->allocation);
    entry->base = start;
    entry->size = entry->extent = end - start;
    changes_note(run->allocation, 0, 0);
}

static void add_run(const Allocation *like, uint64_t start, uint64_t end) {
    uint32_t index = entry_make((Allocation){.base = start,
                                             .size = end - start,
                                             .extent = end - start,
                                             .born = like->born,
                                             .memory = like->memory,
                                             .allocated_at = like->allocated_at});
    if (is_tracked(index)) piece_tree_insert(&runs, (Piece){start, end, index});
    changes_note(NO_ENTRY, start, end);
}

// Where a run splits or two meet, the longer part keeps its entry, so that less is painted again.
static void cut_out(uint64_t start, uint64_t end) {
    for (Piece *run; (run = any_run(start, end));) {
        Piece kept = {run->start, larger(start, run->start), 0};
        Piece other = {smaller(end, run->end), run->end, 0};
        if (length_of(&kept) < length_of(&other)) {
            Piece longer = other;
            other = kept;
            kept = longer;
        }
        if (!length_of(&kept)) {
            remove_run(run);
            continue;
        }
        resize_run(run, kept.start, kept.end);
        if (length_of(&other)) add_run(allocation(run->allocation), other.start, other.end);
    }
    changes_note(NO_ENTRY, start, end);
}

void runs_join(uint32_t index) {
    Allocation *mapping = allocation(index);
    uint64_t start = mapping->base, end = start + mapping->size;
    cut_out(start, end);
    mapping->marks |= MARK_JOINED;
    Piece *below = any_run(start - 1, start), *above = any_run(end, end + 1);
    if (!below && !above) return add_run(mapping, start, end);
    start = below ? below->start : start;
    end = above ? above->end : end;
    Piece *kept = length_of(below) >= length_of(above) ? below : above;
    Piece *other = kept == below ? above : below;
    if (other) {
        Allocation *entry = allocation(kept->allocation);
        entry->born = smaller(entry->born, allocation(other->allocation)->born);
        changes_note(NO_ENTRY, other->start, other->end);
        remove_run(other);
    }
    resize_run(kept, start, end);
}

void runs_leave(uint32_t index) {
    Allocation *mapping = allocation(index);
    if (!(mapping->marks & MARK_JOINED)) return;
    mapping->marks &= ~MARK_JOINED;
    cut_out(mapping->base, mapping->base + mapping->size);
}

// The entry that has an allocation's bounds: its run's, or else its own.
uint32_t runs_entry(uint32_t index) {
    const Allocation *mapping = allocation(index);
    if (!(mapping->marks & MARK_JOINED)) return index;
    const Piece *run = any_run(mapping->base, mapping->base + 1);
    return run ? run->allocation : UNCHECKED_ENTRY;
}
