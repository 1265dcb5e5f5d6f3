// What was decided when a kernel node was made. Cloning a graph gives its nodes new handles, so
// this is found again by the twin's stamp, or else by the kernel and its arguments. Under
// launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"
#include "kernels/arguments.h"
#include "kernels/known_kernel.h"
#include "kernels/request.h"
#include "launch/remembered.h"
#include "memory/graph_memory.h"
#include "order/touches.h"

typedef struct {
    uint64_t identity;  // by which a node finds them
    unsigned references;
    Verdict verdict;
    DeviceContext *context;  // null unless it runs a twin
    bool watch_set;
    bool is_guess;  // its uses are what its arguments led to when its graph was instantiated
    uint32_t holders, leader;  // for replay_stamps.c
    // If it could do without some of its checks, its key and what it takes to make it again.
    LaunchKey *key;
    KnownKernel *kernel;
    uint8_t *packed;
    Shape shape;
    bool cooperative;
    uint32_t use_count;
    Touch uses[];
} NodeFacts;

void facts_drop(NodeFacts *facts);
NodeFacts *facts_guess(KnownKernel *kernel, const Call *call);
NodeFacts *facts_note(KnownKernel *kernel, const uint8_t *packed, Verdict verdict,
                      DeviceContext *context);
void facts_keep_launch(NodeFacts *facts, LaunchKey *key, const uint8_t *packed,
                       const Request *request);
NodeFacts *facts_find(KnownKernel *kernel, const Call *call);
NodeFacts *facts_of_transfer(const CUgraphNodeParams *description, NodePlace place);
