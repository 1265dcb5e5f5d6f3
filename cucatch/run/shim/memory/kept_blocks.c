// Such a block stays valid as a span. Spans that overlap become one, whose bounds are coarse.
#include "memory/kept_blocks.h"

#include "device/captures.h"
#include "memory/allocations.h"
#include "order/replay_uses.h"
#include "table/entries.h"
#include "table/piece_trees.h"
#include "table/ranges.h"

static PieceTree kept_spans;
static uint64_t sealed_at;  // the stamp of the last capture's end

static struct {
    uint32_t *list;
    size_t count;
} freed_in_capture;

static void remove_span(Piece *span) { allocation_drop(piece_tree_remove(&kept_spans, span)); }

// Any that overlaps. One whose segment has gone is dropped here.
static Piece *any_span(uint64_t start, uint64_t end) {
    Piece *span;
    while ((span = piece_tree_any(&kept_spans, start, end)) && !is_live(span->allocation))
        remove_span(span);
    return span;
}

static void for_spans(uint64_t start, uint64_t end, void (*visit)(Piece span)) {
    const Piece *found = any_span(start, end);
    if (!found) return;
    Piece span = *found;
    visit(span);
    for_spans(start, span.start, visit);
    for_spans(span.end, end, visit);
}

static bool is_in_use(uint32_t index) {
    const Allocation *block = allocation(index);
    return is_live(index) && block->memory == MEMORY_BLOCK && !(block->marks & MARK_KEPT);
}

static bool has_bounds_of(const Allocation *block, Piece span) {
    return span.start == block->base && span.end == block->base + block->size;
}

// A pointer that a kernel loads may mean either, for as long as the graphs that use them last.
static void mark_overlaid(Piece span) {
    FOR_PIECES(piece, span.start, span.end) {
        if (!is_in_use(piece.allocation) || has_bounds_of(allocation(piece.allocation), span))
            continue;
        allocation_mark(piece.allocation, MARK_OVERLAID);
        allocation_mark(span.allocation, MARK_OVERLAID);
    }
}

static void paint_span(Piece span) {
    mark_overlaid(span);
    FOR_PIECES(piece, span.start, span.end) {
        if (piece.allocation != span.allocation && !is_in_use(piece.allocation))
            addresses_assign(larger(piece.start, span.start), smaller(piece.end, span.end),
                             span.allocation);
    }
}

static void keep_block(uint32_t index) {
    Allocation kept = *allocation(index);
    uint64_t start = kept.base, end = start + kept.size;
    const Piece *same = any_span(start, end);
    if (!is_live(kept.parent) || (same && same->start == start && same->end == end)) return;
    kept.marks = MARK_PRIVATE | MARK_KEPT | (kept.marks & MARK_COARSE);
    for (Piece *other; (other = any_span(start, end)); remove_span(other)) {
        start = smaller(start, other->start);
        end = larger(end, other->end);
        kept.marks |= MARK_COARSE;
    }
    kept.base = start;
    kept.size = kept.extent = end - start;
    kept.born = next_stamp();
    kept.usage = kept.references = kept.freed_at = 0;
    Piece span = {start, end, entry_make(kept)};
    if (!is_tracked(span.allocation)) return addresses_assign(start, end, span.allocation);
    allocation_hold(kept.parent);
    piece_tree_insert(&kept_spans, span);
}

static void restore_spans(uint32_t index) {
    uint64_t base = allocation(index)->base;
    for_spans(base, base + allocation(index)->extent, paint_span);
}

// Before a block is added. `is_rounded` if the pool no longer knows what was asked of it.
void kept_shape_block(Allocation *block, bool is_rounded) {
    const Piece *span = any_span(block->base, block->base + block->extent);
    if (is_rounded && span && span->start == block->base &&
        span->end - span->start <= block->size &&
        !(allocation(span->allocation)->marks & MARK_COARSE))
        block->size = span->end - span->start;
    else if (is_rounded)
        block->marks |= MARK_COARSE;
    if (any_span(block->base + block->size, block->base + block->extent))
        block->extent = block->size;
}

void kept_note_block(uint32_t index) {
    uint64_t base = allocation(index)->base;
    for_spans(base, base + allocation(index)->size, mark_overlaid);
}

// A block that has seen no capture is in no graph, so its free is final.
void kept_note_free(uint32_t index) {
    allocation_hold(index);
    if (captures_under_way) {
        size_t count = ++freed_in_capture.count;
        if (!(count & (count - 1)))
            freed_in_capture.list = resized(freed_in_capture.list, 2 * count * sizeof index);
        freed_in_capture.list[count - 1] = index;
        return;
    }
    if (allocation(index)->born <= sealed_at) keep_block(index);
    restore_spans(index);
    allocation_drop(index);
}

// A temporary that its own capture has put to another use is no output.
static bool may_be_kept(uint32_t index) {
    const Allocation *block = allocation(index);
    Piece piece;
    if (!(block->marks & MARK_CAPTURED) || block->born <= sealed_at) return true;
    return ranges_first(block->base, block->base + 1, &piece) && piece.allocation == index &&
           piece.end >= block->base + block->size;
}

void kept_end_captures(void) {
    const uint32_t *list = freed_in_capture.list;
    for (size_t i = 0; i < freed_in_capture.count; i++)
        if (may_be_kept(list[i])) keep_block(list[i]);
    for (size_t i = 0; i < freed_in_capture.count; i++) {
        restore_spans(list[i]);
        allocation_drop(list[i]);
    }
    freed_in_capture.count = 0;
    sealed_at = take_stamp();
}

// For a freed block. Spans are painted again only once captures have ended.
uint32_t kept_span_at(uint64_t address) {
    const Piece *span = any_span(address, address + 1);
    return span ? span->allocation : NO_ENTRY;
}

// Returns whether the bounds are coarse. A live block over a span is taken for what a pointer
// means, unless the last graph to run is not known to use it: the span may hold that graph's
// output. A capture cannot tell which graph will run before it, so it is sure only of newer blocks.
bool kept_widen(Bounds *bounds, uint64_t pointer) {
    uint32_t index = bounds->info & INFO_INDEX_MASK;
    const Allocation *block = allocation(index);
    if (!(block->marks & MARK_PRIVATE) || !is_live(index)) return false;
    bool is_in_doubt =
        block->marks & MARK_OVERLAID &&
        (captures_under_way ? block->born <= sealed_at : replay_uses_may_overwrite(index));
    const Piece *span = is_in_doubt ? any_span(pointer, pointer + 1) : NULL;
    if (!span) return block->marks & MARK_COARSE;
    bounds->base = smaller(block->base, span->start);
    bounds->size = larger(block->base + block->size, span->end) - bounds->base;
    return !has_bounds_of(block, *span) || block->marks & MARK_COARSE;
}
