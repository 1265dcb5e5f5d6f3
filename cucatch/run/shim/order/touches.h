// The blocks of pools that a piece of work uses. Under table_lock.
#pragma once
#include "base/basics.h"

// A side of a copy, or a block that a launch is given.
typedef struct {
    uint64_t address, size;
    uint32_t allocation, kernel, pointer;
    HostAction action;
    uint32_t witness;  // not 0 if the word may be left over from some other call
} Touch;

#define WITNESS_MAP 1U  // it is the base of what looks like a tensor map
#define WITNESS_BIT (1U << 31)

typedef struct {
    uint32_t count;
    bool reach_host;
    Touch *more, first[4];  // all are in `more` once there is one, which their owner frees
} Touches;

Touch *touches_append(Touches *touches, Touch touch);
Touch *touches_add(Touches *touches, Touch touch);
Touch *touches_find(Touches *touches, uint32_t index);

static inline Touch *touches_list(Touches *touches) { return touches->more ?: touches->first; }

#define FOR_TOUCHES(touch, touches)                                                              \
    for (Touch *touch = touches_list(touches); touch < touches_list(touches) + (touches)->count; \
         touch++)
