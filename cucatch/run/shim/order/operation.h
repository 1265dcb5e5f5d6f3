// One piece of work in a stream: a launch, a copy, a replay or a wait.
#pragma once
#include "base/driver_api.h"
#include "device/trails.h"
#include "order/touches.h"

// Ways in which a stream can wait for something that no event names.
enum {
    WAITING_FOR_HOST_VALUE,
    WAITING_IN_HOST_POLL,  // a kernel that polls, and is given host memory
    WAITING_IN_CALLBACK,
    WAITING_FOR_DEVICE,  // in either of the first two ways
    WAITING_KINDS
};

typedef struct GraphUses GraphUses;

typedef struct {
    CUstream stream;
    CUcontext context;  // the current one, if it is at hand
    bool is_captured;
    bool signals, publishes;  // the host, or a stream that waits for a value, may learn of it
    bool awaits_value, has_ended;
    unsigned waits;
    uint32_t stack;
    uint64_t tick;
    Trail *trail;  // if it has left a crumb
    GraphUses *graph;
    Touches touches;
} Operation;
