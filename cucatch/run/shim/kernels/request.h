// What a launch or a graph node asks for, and what was decided of it.
#pragma once
#include "base/driver_api.h"
#include "device/graph_walk.h"
#include "kernels/arguments.h"
#include "memory/graph_memory.h"

// What was decided of a launch or a graph node.
typedef struct {
    Outcome outcome;
    Steering steering;
    uint64_t stamp;
    uint32_t stack;
    bool proof_holds;
    bool unbounded;  // its twin was given an argument without bounds
    bool is_coarse;  // or with bounds that may be too wide
    Bounds *bounds;  // one for each of the plan's pointers
} Verdict;

typedef struct {
    Call call;
    Shape shape;
    CUstream stream;
    bool cooperative;
    bool is_node;  // it describes a graph node, and has no stream
    Steering steering;
    NodePlace place;         // if the node's graph is whole
    const Verdict *earlier;  // if the node is only being made again
} Request;

static inline bool runs_twin(Outcome outcome) {
    return outcome <= OUTCOME_PARTIAL || outcome == OUTCOME_PARTLY_REMEMBERED;
}

static inline bool needs_no_twin(Outcome outcome) {
    return outcome == OUTCOME_PROVED || outcome == OUTCOME_REMEMBERED;
}
