// A key is kept whole, as two that merely hashed alike would hide a bug. The table has a fixed
// size, and a new key takes the place of the least recently used in its row.
#include "launch/remembered.h"

#include "base/basics.h"
#include "base/map.h"
#include "kernels/plans.h"
#include "launch/trials.h"
#include "memory/bounds.h"

enum {
    /// A process remembers at most {COLUMNS} times {} clean launches. The least recently used go.
    ROWS = 1 << 11,
    COLUMNS = 8,
    /// After {} launches that were alike and not clean, cucatch stops trying to remember them.
    MOST_SPOILED = 4,
    MOST_FRUITLESS = 32  // after so many trials with no repeat, a kernel's keys must come twice
};

struct LaunchKey {
    KnownKernel *kernel;
    size_t size;  // of all of this
    Shape shape;
    uint64_t words[];
};

typedef struct {
    LaunchKey *key;
    uint64_t hash, used_at;
    uint64_t trial;  // the number of the launch that is on trial for it, or 0
    uint32_t spoiled;
    bool is_clean;
} Memo;

static Memo memos[ROWS][COLUMNS];

static uint64_t number_at(const uint8_t *packed, uint32_t offset, uint32_t size) {
    uint64_t number = 0;
    memcpy(&number, packed + offset, size);
    return number;
}

// Null if a buffer that matters has no bounds: no test fails there, and each launch is counted.
LaunchKey *remembered_key(KnownKernel *kernel, const uint8_t *packed, const Shape *shape,
                          const Bounds *bounds) {
    const Plan *plan = &kernel->plan;
    size_t most_words = plan->header.terms + 3 * plan->header.pointers;
    LaunchKey *key = zeroed(sizeof *key + most_words * sizeof *key->words);
    uint64_t *word = key->words;
    for (const PlanTerm *term = plan->terms; term < plan->terms + plan->header.terms; term++) {
        *word += term->factor * number_at(packed, term->offset, term->size);
        word += term->ends_sum;
    }
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        if (!(plan->pointers[i].flags & POINTER_IN_KEY)) continue;
        if (origin_of(bounds[i]) == ORIGIN_UNKNOWN) return free(key), NULL;
        *word++ = number_at(packed, plan->pointers[i].offset, 8) - bounds[i].base;
        *word++ = bounds[i].size;
        *word++ = origin_of(bounds[i]);
    }
    key->kernel = kernel;
    key->size = (char *)word - (char *)key;
    key->shape = *shape;
    return key;
}

// A new one has never been used.
static Memo *memo_for(const LaunchKey *key) {
    uint64_t hash = hash_bytes(0, key, key->size);
    Memo *row = memos[hash % ROWS], *oldest = row;
    for (Memo *memo = row; memo < row + COLUMNS; memo++) {
        if (memo->hash == hash && memo->key && memo->key->size == key->size &&
            !memcmp(memo->key, key, key->size))
            return memo;
        if (memo->used_at < oldest->used_at) oldest = memo;
    }
    free(oldest->key);
    *oldest = (Memo){memcpy(zeroed(key->size), key, key->size), .hash = hash};
    return oldest;
}

Recall remembered_recall(const LaunchKey *key) {
    static uint64_t uses;
    Memo *memo = memo_for(key);
    if (memo->used_at) key->kernel->fruitless_trials = 0;
    memo->used_at = ++uses;
    if (memo->trial) {
        const DeviceContext *context = context_named(key->kernel->context_handle);
        TrialResult result = context ? trial_result(context, memo->trial) : TRIAL_LOST;
        if (result == TRIAL_UNDER_WAY) return RECALL_AWAITED;
        memo->is_clean = result == TRIAL_CLEAN;
        memo->spoiled += result == TRIAL_SPOILED;
        memo->trial = 0;
    }
    if (memo->is_clean) return RECALL_CLEAN;
    if (memo->spoiled >= MOST_SPOILED || key->kernel->fruitless_trials >= MOST_FRUITLESS)
        return RECALL_NOTHING;
    key->kernel->fruitless_trials++;
    return RECALL_UNTRIED;
}

// After a launch that is on trial has gone into its stream. This gives the lock up for a while.
void remembered_await(const LaunchKey *key, DeviceContext *context, uint64_t stamp,
                      CUstream stream) {
    uint64_t number = stamp >> KERNEL_ID_BITS;
    if (!trial_follow(context, number, stream)) return;
    Memo *memo = memo_for(key);
    if (!memo->trial && !memo->is_clean) memo->trial = number;
}
