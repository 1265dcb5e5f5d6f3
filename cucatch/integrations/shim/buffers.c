// Finds the buffers that a kernel without PTX is given. Nothing says which of its arguments' words
// are pointers, so any that leads into an allocation counts, stale ones in unused fields too.
// All under launch_lock and table_lock.
#include "shim.h"

enum { MOST_PARAMETER_BYTES = 1 << 15, RECENT_BLOCKS = 1 << 12 };

static void learn_parameters(KnownKernel *kernel) {
    PlanHeader *header = &kernel->plan.header;
    PlanParameter *parameters = zeroed(0);
    for (size_t offset, size;
         !driver.cuFuncGetParamInfo(kernel->function, header->parameters, &offset, &size) &&
         offset + size <= MOST_PARAMETER_BYTES;) {
        parameters = resized(parameters, ++header->parameters * sizeof *parameters);
        parameters[header->parameters - 1] = (PlanParameter){offset, size};
        header->parameter_bytes = larger(header->parameter_bytes, offset + size);
    }
    kernel->plan.parameters = parameters;
    kernel->knows_parameters = true;
}

// A framework passes the same tensors again and again, and some launches have hundreds.
static uint32_t owner_of(uint64_t address) {
    static uint32_t recent[RECENT_BLOCKS];
    uint32_t *guess = &recent[hash_word(0, address) % RECENT_BLOCKS];
    const Allocation *block = allocation(*guess);
    if (is_live(*guess) && block->pool != USER_POOL && address - block->base < block->size)
        return *guess;
    return *guess = ranges_owner(address);
}

// Valid until the next call. Null if the driver should refuse the arguments.
const Buffers *buffers_find(KnownKernel *kernel, const Call *call) {
    static uint64_t words[MOST_PARAMETER_BYTES / sizeof(uint64_t)];
    static Buffer list[LENGTH(words)];
    static Buffers buffers;
    if (!kernel->knows_parameters) learn_parameters(kernel);
    size_t count = round_up(kernel->plan.header.parameter_bytes, sizeof *words) / sizeof *words;
    memset(words, 0, count * sizeof *words);
    if (!launch_pack(&kernel->plan, call, (uint8_t *)words)) return NULL;
    buffers = (Buffers){.list = list, .end = words + count};
    for (const uint64_t *word = words; word < buffers.end; word++) {
        uint32_t owner = may_be_device_address(*word) ? owner_of(*word) : NO_ENTRY;
        if (is_tracked(owner)) list[buffers.count++] = (Buffer){word, owner};
    }
    return &buffers;
}

static uint64_t usable_size(uint32_t index) {
    bool is_usable = is_live(index) && !(allocation(index)->marks & MARK_SEGMENT);
    return is_usable ? allocation(runs_entry(index))->size : 0;
}

// Equal for launches whose buffers have the same sizes. A freed one has none.
uint64_t buffers_digest(const Buffers *buffers) {
    uint64_t digest = 0;
    for (const Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++)
        digest = hash_word(digest, usable_size(buffer->owner));
    return digest;
}

static int compare_starts(const void *left, const void *right) {
    const PatchSpan *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

// The piece that holds an address. Returns false if the device's tables must judge it.
static bool span_at(uint64_t address, PatchSpan *span) {
    Piece piece;
    if (!ranges_first(address, address + 1, &piece) || is_released(piece.allocation)) return false;
    uint32_t index = runs_entry(piece.allocation);
    uint32_t info = ORIGIN_TABLE << ORIGIN_SHIFT | index | (is_live(index) ? 0 : INFO_DEAD);
    *span = (PatchSpan){piece.start, piece.end, {allocation(index)->base, usable_size(index), info}};
    return is_tracked(index);
}

// The buffers and their neighbours as they stand now, for a kernel that may run after the host has
// put them to new use. The caller frees it.
PatchLaunch *buffers_describe(const Buffers *buffers, size_t *size) {
    PatchLaunch *launch = zeroed(sizeof *launch + (3 * buffers->count + 1) * sizeof(PatchSpan));
    PatchSpan *spans = (PatchSpan *)(launch + 1), *end = spans;
    for (const Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++) {
        if (!span_at(*buffer->word, end)) continue;
        const PatchSpan *own = end++;
        end += span_at(own->start - 1, end);
        end += span_at(own->end, end);
    }
    qsort(spans, end - spans, sizeof *spans, compare_starts);
    for (const PatchSpan *span = spans; span < end; span++)
        if (!launch->spans || spans[launch->spans - 1].start != span->start)
            spans[launch->spans++] = *span;
    spans[launch->spans] = (PatchSpan){.start = NEVER, .end = NEVER};
    *size = sizeof *launch + (launch->spans + 1) * sizeof *spans;
    return launch;
}

// So that a report can name the buffer that an access was most likely meant for.
void buffers_record(const Buffers *buffers, Launch *record) {
    size_t known = 0;
    for (size_t i = 0; i < buffers->count && known < LAUNCH_POINTERS; i++) {
        uint32_t index = runs_entry(buffers->list[i].owner);
        size_t at = 0;
        while (at < known && record->allocations[at] != index) at++;
        if (at == known) record->allocations[known++] = index;
    }
}
