// Judges each side of a copy, fill or stream value against the allocation that it touches.
#pragma once
#include "base/driver_api.h"
#include "memory/graph_memory.h"
#include "order/operation.h"
#include "order/touches.h"

typedef struct {
    Operation operation;
    bool is_node, only_lists;
    bool blocks;     // its call may return only once it has ended
    bool meets_all;  // it takes turns with all the work of several devices
    uint64_t unknown_target;
    HostError if_refused;
} Transfer;

bool transfer_is_refused(Transfer *transfer, HostAction action, uint64_t address, uint64_t size);
Transfer transfer_begin(CUstream stream, bool blocks);
CUresult transfer_end(Transfer *transfer, CUresult status);
bool transfer_place_side(Touch *side, NodePlace place);
