#include "kernels/buffers.h"

#include "base/map.h"
#include "device/logs.h"
#include "memory/bounds.h"
#include "memory/kept_blocks.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "table/runs.h"

enum { WORD = sizeof(uint64_t) };

size_t buffers_most(KnownKernel *kernel) {
    kernel_learn_parameters(kernel);
    if (!kernel->parameter_count) return 0;
    PlanParameter last = kernel->parameters[kernel->parameter_count - 1];
    return (last.offset + last.size) / WORD;
}

// Valid until the next call. Null if the driver should refuse the arguments.
const Buffers *buffers_find(const KnownKernel *kernel, const Call *call) {
    static Buffer list[MOST_PARAMETER_BYTES / WORD];
    static Buffers buffers;
    Buffer *end = list;
    Piece all = ranges_hull();
    uint64_t lowest = larger(all.start, DEVICE_START), span = all.end - smaller(lowest, all.end);
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        PlanParameter parameter = kernel->parameters[i];
        Bytes value = launch_argument(call, i, parameter);
        if (!value.data) return NULL;
        Buffer *first = end;
        bool has_others = parameter.size % WORD;
        for (size_t at = -parameter.offset % WORD; at + WORD <= value.size; at += WORD) {
            uint64_t address;
            memcpy(&address, value.data + at, WORD);
            uint32_t owner = address - lowest < span ? ranges_owner(address) : NO_ENTRY;
            has_others |= address && !is_tracked(owner);
            if (!is_tracked(owner)) continue;
            *end++ = (Buffer){.address = address,
                              .rest = {value.data + at, value.size - at},
                              .owner = owner,
                              .word = (parameter.offset + at) / WORD,
                              .is_field = parameter.size != WORD};
        }
        for (; !has_others && first < end; first++) first->is_among_pointers = true;
    }
    buffers = (Buffers){list, end - list};
    return &buffers;
}

static uint64_t usable_size(uint32_t index) {
    const Allocation *found = allocation(index);
    if (!is_live(index) || found->marks & MARK_SEGMENT) return 0;
    return found->marks & MARK_JOINED ? allocation(runs_entry(index))->size : found->size;
}

// Equal for launches whose buffers have the same sizes. A freed one in a field does not count, as
// that field is about to be known as stale.
uint64_t buffers_digest(const Buffers *buffers, const bool *stale, bool *any_is_freed) {
    uint64_t digest = 0;
    for (const Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++) {
        if (stale[buffer->word]) continue;
        uint64_t size = usable_size(buffer->owner);
        if (size || !buffer->is_field)
            digest = hash_word(digest, size);
        else
            *any_is_freed = true;
    }
    return digest;
}

// For a launch that is checked: those are either reported now, or left over in unused fields.
void buffers_note_stale(const Buffers *buffers, bool *stale) {
    for (const Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++)
        if (!usable_size(buffer->owner) && buffer->is_field) stale[buffer->word] = true;
}

static int compare_starts(const void *left, const void *right) {
    const PatchSpan *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

// The piece that holds an address. Returns false if the device's tables must judge it.
static bool span_at(uint64_t address, PatchSpan *span, bool *is_coarse) {
    Piece piece;
    if (!ranges_first(address, address + 1, &piece) || is_released(piece.allocation)) return false;
    uint32_t index = runs_entry(piece.allocation);
    uint32_t info = ORIGIN_TABLE << ORIGIN_SHIFT | index | (is_live(index) ? 0 : INFO_DEAD);
    Bounds bounds = {.base = allocation(index)->base, .size = usable_size(index), .info = info};
    *is_coarse |= kept_widen(&bounds, address);
    *span = (PatchSpan){piece.start, piece.end, bounds, bounds.size, 0};
    return is_tracked(index);
}

// Returns false if the program has made a pool of it, whose blocks the tables must judge.
static bool span_of_variable(Piece variable, PatchSpan *span) {
    FOR_PIECES(piece, variable.start, variable.end)
        if (!is_released(piece.allocation)) return false;
    Bounds bounds = {variable.start, variable.end - variable.start, ORIGIN_UNKNOWN << ORIGIN_SHIFT,
                     0};
    *span = (PatchSpan){variable.start, variable.end, bounds, bounds.size, 0};
    return true;
}

// The buffers and their neighbours as they stand now, for a kernel that may run after the host has
// put them to new use, and the variables of its module. The caller frees it.
PatchLaunch *buffers_describe(const KnownKernel *kernel, const Buffers *buffers, Touches *touches,
                              size_t *size, bool *is_coarse) {
    size_t most = 3 * buffers->count + kernel->variable_count + 1;
    PatchLaunch *launch = zeroed(sizeof *launch + most * sizeof(PatchSpan));
    PatchSpan *spans = (PatchSpan *)(launch + 1), *end = spans;
    for (uint32_t i = 0; i < kernel->variable_count; i++)
        end += span_of_variable(kernel->variables[i], end);
    for (const Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++) {
        if (!span_at(buffer->address, end, is_coarse)) continue;
        PatchSpan *own = end++;
        own->bounds.unused = PATCH_SITE_OWN;
        end += span_at(own->start - 1, end, &(bool){false});
        end += span_at(own->end, end, &(bool){false});
    }
    qsort(spans, end - spans, sizeof *spans, compare_starts);
    for (const PatchSpan *span = spans; span < end; span++) {
        if (launch->spans && spans[launch->spans - 1].start == span->start)
            spans[launch->spans - 1].bounds.unused |= span->bounds.unused;
        else
            spans[launch->spans++] = *span;
    }
    for (PatchSpan *span = spans; span < spans + launch->spans; span++) {
        const Touch *touch = touches_find(touches, span->bounds.info & INFO_INDEX_MASK);
        if (touch && touch->witness & WITNESS_BIT) span->witness = touch->witness, span->reach = 0;
    }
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

static bool may_end_a_range(const Buffers *buffers, const Buffer *buffer) {
    if (buffer->address != allocation(buffer->owner)->base) return false;
    for (const Buffer *other = buffers->list; other < buffers->list + buffers->count; other++)
        if (allocation(other->owner)->base + allocation(other->owner)->size == buffer->address)
            return true;
    return false;
}

// Whether a word of a kernel without PTX is a pointer that it uses, as far as the host can tell. A
// struct of nothing but pointers is believed only where no checked launch can say.
bool buffer_is_sure(const Buffers *buffers, const Buffer *buffer, bool is_checked) {
    return (is_checked ? !buffer->is_field : buffer->is_among_pointers) &&
           !may_end_a_range(buffers, buffer);
}

// Any other counts only once a checked launch from that site has touched the block to which the
// same words led.
void touches_of_buffers(Touches *touches, const KnownKernel *kernel, const Buffers *buffers,
                        uint64_t site, const bool *stale, bool is_checked) {
    touches->count = 0;
    for (const Buffer *buffer = buffers->list; buffer < buffers->list + buffers->count; buffer++) {
        const Allocation *owner = allocation(buffer->owner);
        if (buffer->address - owner->base >= owner->size || (stale && stale[buffer->word]))
            continue;
        Touch *touch = touches_find(touches, buffer->owner)
                           ?: touches_add(touches, (Touch){.address = buffer->address,
                                                           .allocation = buffer->owner,
                                                           .action = HOST_ACTION_LAUNCH,
                                                           .kernel = kernel->id,
                                                           .pointer = UINT32_MAX,
                                                           .witness = site | WITNESS_BIT});
        if (!touch) continue;
        allocation(buffer->owner)->touch = touch - touches_list(touches);
        if (touch->witness && buffer_is_sure(buffers, buffer, is_checked)) touch->witness = 0;
        if (touch->witness && buffer->is_map) touch->witness = WITNESS_MAP;
        if (touch->witness & WITNESS_BIT)
            touch->witness = hash_word(touch->witness, buffer->word) | WITNESS_BIT;
    }
    FOR_TOUCHES(touch, touches)
        if (touch->witness && witness_is_given(touch->witness)) touch->witness = 0;
}
