#include "pools/pools.h"

#include "base/locks.h"
#include "base/session.h"
#include "device/logs.h"
#include "memory/allocations.h"
#include "memory/kept_blocks.h"
#include "order/uses.h"
#include "pools/python_api.h"
#include "stacks/stacks.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "table/red_zones.h"

enum { POOLS = 64, LOCK_TRIES = 200 };
typedef enum { BLOCK_PRIVATE = 1, BLOCK_ROUNDED = 2 } BlockFlag;

static struct {
    char *name;
    uint32_t text;
} pools[POOLS];  // under table_lock
static bool empty_block_declared;

EXPORT uint32_t cucatch_pool(const char *name) {
    LOCKED(table_lock);
    uint32_t pool = USER_POOL + 1;
    while (pool < POOLS - 1 && pools[pool].name && strcmp(pools[pool].name, name)) pool++;
    pools[pool].name = pools[pool].name ?: strdup(name);
    return pool;
}

// Where many threads wait for the GIL, giving it up costs more than all that is done here. So a
// caller that holds it does that only if the table stays locked: its holder may be in the driver.
static void *lock_table(bool holds_gil) {
    for (int tries = holds_gil ? LOCK_TRIES : 0; tries; tries--)
        if (!pthread_mutex_trylock(&table_lock)) return NULL;
    void *thread = holds_gil && PyEval_SaveThread ? PyEval_SaveThread() : NULL;
    pthread_mutex_lock(&table_lock);
    return thread;
}

static void unlock_table(void **thread) {
    pthread_mutex_unlock(&table_lock);
    if (*thread) PyEval_RestoreThread(*thread);
}

#define TABLE_LOCKED(holds_gil) \
    void *paused_thread __attribute__((cleanup(unlock_table))) = lock_table(holds_gil)

// A native stack is slow to take, and under a framework it shows only the framework.
static uint32_t stack_for(uint32_t pool) {
    return pool == USER_POOL ? stack_capture() : stack_capture_python();
}

static bool can_hold(uint32_t index, const Allocation *block) {
    const Allocation *outer = allocation(index);
    if (!is_live(index)) return false;
    // A block may run on into further mappings.
    if (outer->memory != MEMORY_BLOCK) return block->base - outer->base < outer->extent;
    if (block->base + block->size > outer->base + outer->size) return false;
    // The program's own pools share a number, and may nest.
    return outer->pool != block->pool || (block->pool == USER_POOL && block->size < outer->size);
}

static void declare_block(uint32_t pool, uint64_t address, uint64_t size, uint64_t extent,
                          BlockFlag flags, bool holds_gil) {
    extent = larger(size, extent);
    if (!session_active() || pool >= POOLS || !address || address > ADDRESS_MASK ||
        extent > ADDRESS_MASK)
        return;
    Allocation block = {.base = address,
                        .size = size,
                        .extent = extent,
                        .memory = MEMORY_BLOCK,
                        .marks = flags & BLOCK_PRIVATE ? MARK_PRIVATE : 0,
                        .pool = pool,
                        .allocated_at = stack_for(pool)};
    TABLE_LOCKED(holds_gil);
    empty_block_declared |= !extent && pool == USER_POOL;
    if (!extent) return;
    if (pools[pool].name && !pools[pool].text)
        pools[pool].text = text_add(pools[pool].name, strlen(pools[pool].name));
    block.pool_name = pools[pool].text;
    block.parent = ranges_owner(address);
    while (block.parent && !can_hold(block.parent, &block))
        block.parent = allocation(block.parent)->parent;
    if (flags & BLOCK_PRIVATE) kept_shape_block(&block, flags & BLOCK_ROUNDED);
    uint32_t index = allocation_add(block);
    if (flags & BLOCK_PRIVATE) kept_note_block(index);
}

EXPORT void cucatch_pool_declare(uint32_t pool, uint64_t address, uint64_t size, uint64_t extent) {
    declare_block(pool, address, size, extent, 0, false);
}

// For a pool that may serve graphs. `is_rounded` if it no longer knows what was asked of it.
EXPORT void cucatch_pool_declare_private(uint32_t pool, uint64_t address, uint64_t size,
                                         uint64_t extent, bool is_rounded) {
    declare_block(pool, address, size, extent, BLOCK_PRIVATE | is_rounded * BLOCK_ROUNDED, false);
}

// For a caller that holds the GIL, like the others named so.
void cucatch_python_declare(uint32_t pool, uint64_t address, uint64_t size, uint64_t extent) {
    declare_block(pool, address, size, extent, 0, true);
}

// Under table_lock. Returns the block that it has freed, or else describes what is there instead.
static uint32_t release_block(uint32_t pool, HostError *error) {
    for (uint32_t index = ranges_owner(error->address); index; index = allocation(index)->parent) {
        const Allocation *block = allocation(index);
        if (block->memory != MEMORY_BLOCK || block->pool != pool || block->marks & MARK_KEPT)
            continue;
        if (block->base == error->address && is_live(index)) {
            allocation_free(index, error->stack);
            if (block->marks & MARK_PRIVATE) kept_note_free(index);
            return index;
        }
        if (!error->allocation) error->allocation = index;
    }
    return NO_ENTRY;
}

// Returns whether the release was in order.
static bool release_checked(uint32_t pool, HostError *error) {
    LOCKED(table_lock);
    if (release_block(pool, error) || pool != USER_POOL) return true;
    // An empty block leaves no trace, and a block's memory may be freed before the block is.
    bool orphaned = error->allocation && allocation(error->allocation)->parent &&
                    !is_live(allocation(error->allocation)->parent);
    return empty_block_declared || orphaned || ranges_owner(error->address) == UNCHECKED_ENTRY;
}

EXPORT void cucatch_pool_release(uint32_t pool, uint64_t address) {
    if (!session_active() || !address) return;
    HostError error = {.address = address, .action = HOST_ACTION_FREE, .stack = stack_for(pool)};
    if (!release_checked(pool, &error)) logs_report(error);
}

// Only for a framework's pool, whose releases are never in error. Returns whether another stream
// than the default one may still be using the block: a quarantine would then hide a race.
bool cucatch_python_release(uint32_t pool, uint64_t address) {
    if (!session_active() || !address) return false;
    HostError error = {.address = address, .stack = stack_for(pool)};
    TABLE_LOCKED(true);
    uint32_t freed = release_block(pool, &error);
    return freed && uses_outlast_default_stream(freed);
}

// For a pool that also serves callers who declare nothing, such as RMM under CuPy. Frees a block
// and gives its addresses back to what holds it, as their next user may go unseen.
EXPORT void cucatch_python_forget(uint32_t pool, uint64_t address) {
    if (!session_active()) return;
    TABLE_LOCKED(true);
    for (uint32_t index = ranges_owner(address); index; index = allocation(index)->parent) {
        const Allocation block = *allocation(index);
        if (block.memory != MEMORY_BLOCK || block.pool != pool || block.base != address) continue;
        allocation_free(index, 0);
        FOR_PIECES(piece, address, address + block.extent) {
            if (piece.allocation == index) addresses_assign(piece.start, piece.end, block.parent);
        }
        return;
    }
}

EXPORT void cucatch_pool_segment(uint64_t address, uint64_t size) {
    if (!session_active()) return;
    pools_in_use = true;
    LOCKED(table_lock);
    FOR_PIECES(piece, address, address + size) {
        uint32_t index = allocation_root(piece.allocation);
        const Allocation *segment = allocation(index);
        uint64_t end = segment->base + segment->size;
        if (is_live(index) && segment->memory != MEMORY_BLOCK && segment->base >= address &&
            end <= address + size)
            allocation_mark(index, MARK_SEGMENT);
    }
}

EXPORT void cucatch_declare_allocation(const void *address, size_t size) {
    cucatch_pool_declare(USER_POOL, (uintptr_t)address, size, size);
}

EXPORT void cucatch_release_allocation(const void *address) {
    cucatch_pool_release(USER_POOL, (uintptr_t)address);
}
