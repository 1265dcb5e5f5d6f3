// Updates go through the shim's own stream while earlier kernels may be running. Those are safe:
// an entry's stamps tell each launch how things stood when it was made, the history says what an
// address led to then, and both are written before anything points to them.
#include "memory/shadow.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/map.h"
#include "base/trace.h"
#include "device/captures.h"
#include "memory/allocations.h"
#include "table/changes.h"
#include "table/entries.h"
#include "table/history.h"
#include "table/ranges.h"
#include "table/runs.h"

enum {
    CHANGES_FOR_A_PIECE = 8,  // so many take as long to sort as a piece does to paint
    GRANULE = 1 << GRANULE_SHIFT,
    REGION = 1 << REGION_SHIFT,
    PAGES_AT_ONCE = 8,
    STAGED_WORDS = 1 << 14,
    FILL_WORDS = 1 << 11,  // a longer run of one word is filled in rather than copied
    ENTRY_GAP = 64,        // unchanged entries that are cheaper to copy than to skip
    // Pages take an eighth of what they cover. Machine code mostly does without them, and any
    // program may have some, so for its sake no more than these are made.
    /// The shadow map takes a page of 2 MiB for each 16 MiB region in which a looked-up allocation
    /// starts or ends. Checks of machine code add at most {} such pages.
    PAGES_FOR_MACHINE_CODE = 64,
};

#define MAPPED_END (REGIONS << REGION_SHIFT)

typedef struct {
    uint64_t start, end;
} Span;

typedef struct {
    Span *items;
    size_t length, capacity;
} Spans;

struct Shadow {
    uint64_t changes_applied, history_sent;
    CUdeviceptr parts[MOST_ENTRIES / BST_ENTRIES];  // of the BST, but for the first
    Map words, pages;  // by region plus one: its first-level word, and its page if it ever had one
    CUdeviceptr spare_pages, spare_end;
    bool serves_twins, lacks_pages;
    CUstream stream;
    CUresult status;
    CUdeviceptr staged_at;
    size_t staged_length;
    uint32_t staged[STAGED_WORDS];
};

static void send_staged(Shadow *shadow) {
    if (shadow->staged_length && !shadow->status)  // pageable memory is copied before this returns
        shadow->status = driver.cuMemcpyHtoDAsync_v2(shadow->staged_at, shadow->staged,
                                                     4 * shadow->staged_length, shadow->stream);
    shadow->staged_length = 0;
}

static uint32_t *stage(Shadow *shadow, CUdeviceptr target, size_t words) {
    if (target != shadow->staged_at + 4 * shadow->staged_length ||
        shadow->staged_length + words > STAGED_WORDS) {
        send_staged(shadow);
        shadow->staged_at = target;
    }
    shadow->staged_length += words;
    return shadow->staged + shadow->staged_length - words;
}

static void fill(Shadow *shadow, CUdeviceptr target, uint32_t word, size_t count) {
    if (count <= FILL_WORDS) {
        for (uint32_t *staged = stage(shadow, target, count); count--;) *staged++ = word;
        return;
    }
    send_staged(shadow);
    shadow->status = shadow->status ?: driver.cuMemsetD32Async(target, word, count, shadow->stream);
}

static void set_region(DeviceContext *context, uint64_t region, uint32_t word) {
    map_set(&context->shadow->words, region + 1, word);
    fill(context->shadow, context->arena + SHADOW_OFFSET + 4 * region, word, 1);
}

// Our own memory is valid to the device, so kernels must be told that it is not the program's.
void shadow_fence_off(DeviceContext *context, CUdeviceptr address, size_t size) {
    map_set(&context->own_memory, address, size);
    addresses_assign(address, address + size, OWN_ENTRY);
}

static CUdeviceptr page_of(DeviceContext *context, uint64_t region) {
    Shadow *shadow = context->shadow;
    CUdeviceptr page = map_get(&shadow->pages, region + 1);
    if (page) return page;
    if (!shadow->serves_twins && shadow->pages.used >= PAGES_FOR_MACHINE_CODE) {
        shadow->lacks_pages = true;
        return 0;
    }
    if (shadow->spare_pages + SHADOW_PAGE_BYTES > shadow->spare_end) {
        size_t size = PAGES_AT_ONCE * SHADOW_PAGE_BYTES;
        if (shadow->status || driver.cuMemAlloc_v2(&page, size)) return 0;
        shadow_fence_off(context, page, size);
        shadow->spare_pages = round_up(page, 1 << SHADOW_PAGE_SHIFT);
        shadow->spare_end = page + size;
    }
    page = shadow->spare_pages;
    shadow->spare_pages += SHADOW_PAGE_BYTES;
    map_set(&shadow->pages, region + 1, page);
    return page;
}

static void paint_in_region(DeviceContext *context, uint64_t start, uint64_t end, uint32_t index) {
    Shadow *shadow = context->shadow;
    uint64_t region = start >> REGION_SHIFT;
    uint32_t word = map_get(&shadow->words, region + 1);
    if (word == index) return;
    if (end - start == REGION) return set_region(context, region, index);
    CUdeviceptr page = page_of(context, region);
    if (!page) return set_region(context, region, UNCHECKED_ENTRY);  // kernels count such pointers
    if (!(word & SHADOW_PAGE_BIT)) {
        fill(shadow, page, word, REGION / GRANULE);
        set_region(context, region, SHADOW_PAGE_BIT | page >> SHADOW_PAGE_SHIFT);
    }
    fill(shadow, page + start % REGION / GRANULE * 4, index, (end - start) / GRANULE);
}

static void paint(DeviceContext *context, uint64_t start, uint64_t end, uint32_t index) {
    for (uint64_t stop; start < end; start = stop) {
        stop = smaller(end, round_down(start, REGION) + REGION);
        paint_in_region(context, start, stop, index);
    }
}

// Whether a pointer in this part of a granule can be a valid one. An end pointer is.
static bool claims(Piece piece, uint64_t granule) {
    const Allocation *owner = allocation(piece.allocation);
    return entry_shown_for(piece.allocation) &&
           larger(piece.start, granule) <= owner->base + owner->size;
}

static bool is_newer(uint32_t index, uint32_t other) {
    const Allocation *a = allocation(index), *b = allocation(other);
    return a->born > b->born || (a->born == b->born && a->freed > b->freed);
}

// A granule that two allocations share has no usable bounds. A red zone gives way, and so does
// what was freed before the newest was made: the newest says nothing to launches from before then.
static uint32_t owner_of_shared_granule(uint64_t start) {
    uint32_t newest = NO_ENTRY;
    FOR_PIECES(piece, start, start + GRANULE) {
        uint32_t index = entry_shown_for(piece.allocation);
        if (index == UNCHECKED_ENTRY) return index;
        if (claims(piece, start) && is_newer(index, newest)) newest = index;
    }
    FOR_PIECES(piece, start, start + GRANULE) {
        if (claims(piece, start) && entry_shown_for(piece.allocation) != newest &&
            allocation(piece.allocation)->freed > allocation(newest)->born)
            return UNCHECKED_ENTRY;
    }
    return newest;
}

static void repaint(DeviceContext *context, Span span) {
    for (uint64_t at = span.start, stop; at < span.end; at = stop) {
        Piece piece;
        uint32_t index = NO_ENTRY;
        if (!ranges_first(at, span.end, &piece)) {
            stop = span.end;
        } else if (piece.start >= at + GRANULE) {
            stop = round_down(piece.start, GRANULE);
        } else if (piece.start <= at && piece.end >= at + GRANULE) {
            stop = smaller(span.end, round_down(piece.end, GRANULE));
            index = entry_shown_for(piece.allocation);
        } else {
            stop = at + GRANULE;
            index = owner_of_shared_granule(at);
        }
        paint(context, at, stop, index);
    }
}

static Shadow *shadow_of(DeviceContext *context) {
    context->shadow = context->shadow ?: zeroed(sizeof *context->shadow);
    context->shadow->stream = context->stream;
    return context->shadow;
}

// It goes out with the next update.
void shadow_write(DeviceContext *context, CUdeviceptr target, const void *data, size_t size) {
    memcpy(stage(shadow_of(context), target, size / 4), data, size);
}

static CUdeviceptr part_of(DeviceContext *context, uint64_t number) {
    Shadow *shadow = context->shadow;
    CUdeviceptr *part = &shadow->parts[number];
    if (!number) return context->arena + BST_OFFSET;
    if (*part || shadow->status) return *part;
    if ((shadow->status = driver.cuMemAlloc_v2(part, BST_ENTRIES * sizeof(Entry))))
        return *part = 0;
    shadow_fence_off(context, *part, BST_ENTRIES * sizeof(Entry));
    shadow_write(context, context->arena + BST_PARTS_OFFSET + number * sizeof *part, part,
                 sizeof *part);
    return *part;
}

static void write_entries(DeviceContext *context, Span span) {
    for (uint64_t index = span.start; index < span.end; index++) {
        Entry entry = history_entry(index);
        CUdeviceptr part = part_of(context, index / BST_ENTRIES);
        shadow_write(context, part + index % BST_ENTRIES * sizeof entry, &entry, sizeof entry);
    }
}

static void write_history(DeviceContext *context) {
    uint64_t *sent = &context->shadow->history_sent;
    for (const Overwritten *old; (old = history_next(sent));) {
        uint64_t offset = HISTORY_OFFSET + (*sent - 1) % HISTORY_SLOTS * sizeof *old;
        shadow_write(context, context->arena + offset, old, sizeof *old);
    }
}

static void add_span(Spans *spans, uint64_t start, uint64_t end) {
    if (start >= end) return;
    if (spans->length == spans->capacity) {
        spans->capacity = 2 * spans->capacity + 16;
        spans->items = resized(spans->items, spans->capacity * sizeof(Span));
    }
    spans->items[spans->length++] = (Span){start, end};
}

static void add_addresses(Spans *spans, uint64_t start, uint64_t end) {
    add_span(spans, round_down(start, GRANULE), round_up(smaller(end, MAPPED_END), GRANULE));
}

static int compare_spans(const void *left, const void *right) {
    const Span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void apply(DeviceContext *context, Spans spans, uint64_t gap,
                  void (*write)(DeviceContext *, Span)) {
    if (spans.length) qsort(spans.items, spans.length, sizeof(Span), compare_spans);
    for (size_t i = 0; i < spans.length;) {
        Span merged = spans.items[i];
        for (; i < spans.length && spans.items[i].start <= merged.end + gap; i++)
            merged.end = larger(merged.end, spans.items[i].end);
        write(context, merged);
    }
    free(spans.items);
}

static void collect_everything(const Shadow *shadow, Spans *entries, Spans *addresses) {
    FOR_PIECES(piece, 0, MAPPED_END) {
        uint32_t entry = runs_entry(piece.allocation);
        if (is_tracked(entry)) add_span(entries, entry, entry + 1);
        add_addresses(addresses, piece.start, piece.end);
    }
    uint64_t sent = shadow->history_sent;
    for (const Overwritten *old; (old = history_next(&sent));)
        add_span(entries, old->entry, old->entry + 1);
    for (size_t i = 0; i < shadow->words.capacity; i++) {
        struct MapEntry region = shadow->words.entries[i];
        if (region.value) add_span(addresses, (region.key - 1) * REGION, region.key * REGION);
    }
}

static bool owes_pages(const Shadow *shadow) { return shadow->serves_twins && shadow->lacks_pages; }

static void apply_changes(DeviceContext *context) {
    Shadow *shadow = context->shadow;
    Spans entries = {0}, addresses = {0};
    if (!changes_are_kept_from(shadow->changes_applied) || owes_pages(shadow)) {
        shadow->lacks_pages = false;
        collect_everything(shadow, &entries, &addresses);
    } else {
        for (uint64_t i = shadow->changes_applied; i < changes_made; i++) {
            Change change = change_numbered(i);
            if (is_tracked(change.entry)) add_span(&entries, change.entry, change.entry + 1);
            add_addresses(&addresses, change.start, change.end);
        }
    }
    shadow->changes_applied = changes_made;
    changes_keep_next(CHANGES_FOR_A_PIECE * ranges_most_pieces());
    apply(context, entries, ENTRY_GAP, write_entries);
    write_history(context);
    apply(context, addresses, 0, repaint);
    TRACE("tables updated: %zu entries, %zu ranges, error %d", entries.length, addresses.length,
          shadow->status);
}

static bool is_behind(const Shadow *shadow) {
    return shadow->changes_applied != changes_made || owes_pages(shadow);
}

static bool catch_up(DeviceContext *context) {
    Shadow *shadow = context->shadow;
    while (is_behind(shadow)) apply_changes(context);  // new pages are changes
    send_staged(shadow);
    shadow->status = shadow->status ?: driver.cuEventRecord(context->updated, context->stream);
    context->updating = true;
    return !shadow->status;
}

// For a twin. Like the next, it is also under launch_lock, and followed by
// `context_order_after_updates`.
bool shadow_update(DeviceContext *context) {
    Shadow *shadow = shadow_of(context);
    shadow->serves_twins = true;
    if (!is_behind(shadow) && !shadow->staged_length) return !shadow->status;
    OUTSIDE_CAPTURE;
    return catch_up(context);
}

// For machine code, whose launch's description goes along.
bool shadow_update_with(DeviceContext *context, CUdeviceptr target, const void *data, size_t size) {
    OUTSIDE_CAPTURE;
    shadow_of(context);
    return !driver.cuMemcpyHtoDAsync_v2(target, data, size, context->stream) && catch_up(context);
}

void shadow_discard(DeviceContext *context) {
    for (size_t i = 0; i < context->own_memory.capacity; i++) {
        struct MapEntry own = context->own_memory.entries[i];
        FOR_PIECES(piece, own.key, own.key + own.value) {
            if (piece.allocation == OWN_ENTRY)
                addresses_assign(larger(piece.start, own.key),
                                 smaller(piece.end, own.key + own.value), NO_ENTRY);
        }
    }
    map_clear(&context->own_memory);
    if (!context->shadow) return;
    map_clear(&context->shadow->words);
    map_clear(&context->shadow->pages);
    free(context->shadow);
}
