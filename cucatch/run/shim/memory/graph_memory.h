// Memory that graphs allocate and free. All under table_lock, but for `graph_memory_read`.
#pragma once
#include "base/driver_api.h"
#include "order/operation.h"

typedef struct GraphMemory GraphMemory;

typedef struct {
    const GraphMemory *memory;  // of its graph, if that has any
    CUgraphNode top;            // itself, or the node of the outermost graph that it is in
} NodePlace;

typedef struct {
    Placing placing;
    uint32_t planned;  // the allocation, if it is that graph's own
    uint32_t freed_at;
} Placement;

void graph_memory_note_allocation(uint32_t index);
uint32_t graph_allocation_at(uint64_t address);
void graph_memory_note_free(uint64_t address, uint32_t stack, CUstream captured_in);
GraphMemory *graph_memory_read(CUgraph graph);
void graph_memory_drop(GraphMemory *memory);
Placement graph_memory_place(NodePlace place, uint64_t address);
void graph_memory_bind(NodePlace place, bool is_captured, uint64_t pointer, Bounds *bounds);
void graph_memory_allocate(GraphMemory *memory, Operation *replay);
void graph_memory_free(GraphMemory *memory, const Operation *replay);
