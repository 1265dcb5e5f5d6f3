// An instantiated graph and its nodes.
#pragma once
#include "base/driver_api.h"
#include "base/map.h"
#include "device/graph_walk.h"
#include "launch/node_facts.h"
#include "memory/graph_memory.h"
#include "order/clocks.h"
#include "order/operation.h"
#include "work/idle.h"

typedef struct {
    CUgraphNode handle;  // in the graph that was instantiated; a child graph's nodes share one
    CUgraphNode top;
    int type;
    CUevent event;
    uint32_t kernel;
    CUmodule module;
    Outcome outcome;
    Steering steering;
    Work work;
    bool disabled, is_nested;
    NodeFacts *facts;
    Placement *placements;  // of their uses, if its graph allocates or frees memory
    bool awaits_replay, has_run, is_settled;
    uint64_t tried_with;  // so many twins had been loaded
} ExecNode;

typedef struct HeldGraph HeldGraph;

typedef struct Exec {
    ExecNode *nodes;
    size_t length, capacity;
    Map places;         // by handle: one more than the index of its first node
    uint64_t clean_at;  // changes_made plus one, when its memory was last found live
    bool device_launches, follows_blocks, counted, is_settled;
    bool is_updated;  // its nodes were paired with their handles by their order, which is a guess
    bool is_unsure;   // so, or by a handle that we do not know, one may be changed or disabled
    HeldGraph *held;
    uint32_t kernels, first_kernel;
    GraphMemory *memory;
    GraphUses *uses;  // found at its next launch
    Moment last_replay;
    // For replay_stamps.c.
    bool looks_up, is_untimed;
    uint32_t leader;  // a slot plus one
    uint64_t claimed_at, stamped_at;
    struct Exec *next;  // among `device_launched`
} Exec;
