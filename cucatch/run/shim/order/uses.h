// The work that may still be using each block of a pool: the last in each stream. Whoever gets the
// block's memory next inherits that, and each of its own uses must come after it. Under table_lock.
#pragma once
#include "base/driver_api.h"
#include "order/clocks.h"
#include "order/operation.h"
#include "order/timelines.h"
#include "order/touches.h"

typedef struct {
    Point at;
    StreamUse what;
    uint32_t witness;
    // For a block's inheritance: whose use it was, and what the two have in common.
    bool is_inherited;
    Block block;
    uint64_t start, end;
} Use;

typedef struct {
    Use old, new;
    uint32_t allocation;
} Suspicion;

typedef struct {
    Suspicion *list;
    size_t count;
} Suspicions;

Use use_of(const Touch *touch, const Operation *operation, const Timeline *timeline);
void uses_add(uint32_t index, const Use *use);
bool uses_check(uint32_t index, const Use *use, Suspicions *found);
void uses_excuse(const Suspicion *suspicion);
void uses_inherit(uint32_t index);
void uses_close(uint32_t index);
void uses_forget(uint32_t index);
bool uses_outlast_default_stream(uint32_t index);
void uses_free_in_stream(uint32_t index, CUstream stream, bool captured);
void uses_allocate_in_stream(uint64_t start, uint64_t end, CUstream stream, bool captured);
