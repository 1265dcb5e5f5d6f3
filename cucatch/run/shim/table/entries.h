// The allocations' entries. One table serves the whole process, as addresses are unified. Under
// table_lock.
#pragma once
#include "base/session.h"

extern uint64_t launch_number;
uint32_t entry_make(Allocation made);
void allocation_hold(uint32_t index);
void entry_end(uint32_t index, uint32_t stack);
void entry_retire(uint32_t index);
bool entries_begin_sweep(void);
uint32_t allocation_root(uint32_t index);
bool is_pooled(uint32_t index);
bool is_host_kind(uint32_t index);

static inline Allocation *allocation(uint32_t index) { return &journal->allocations[index]; }
static inline bool is_live(uint32_t index) { return allocation(index)->freed == NEVER; }
static inline bool is_tracked(uint32_t index) { return index >= FIRST_ENTRY; }

// Every launch so far is before this, and every later one is at it or after.
static inline uint64_t next_stamp(void) { return (launch_number + 1) << KERNEL_ID_BITS; }

static inline uint64_t take_stamp(void) { return ++launch_number << KERNEL_ID_BITS; }

static inline bool is_released(uint32_t index) {
    return allocation(allocation_root(index))->marks & MARK_RELEASED;
}
