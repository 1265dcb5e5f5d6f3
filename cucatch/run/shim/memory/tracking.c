#include "memory/tracking.h"

#include "base/locks.h"
#include "device/contexts.h"
#include "memory/allocations.h"
#include "memory/graph_memory.h"
#include "stacks/stacks.h"
#include "table/entries.h"
#include "table/ranges.h"
#include "table/runs.h"

void memory_track(Allocation made) {
    if (!made.size) return;
    Memory memory = made.memory;
    bool outlives_context = memory == MEMORY_ASYNC || memory == MEMORY_GRAPH ||
                            memory == MEMORY_MAPPED || memory == MEMORY_IMPORTED;
    made.context = outlives_context ? 0 : (uintptr_t)context_handle();
    made.extent = larger(made.extent, made.size);
    made.allocated_at = stack_capture();
    if (memory == MEMORY_GRAPH) made.marks |= MARK_CAPTURED;
    LOCKED(table_lock);
    uint32_t index = allocation_add(made);
    if (is_tracked(index) && memory == MEMORY_GRAPH) graph_memory_note_allocation(index);
    if (is_tracked(index) && (memory == MEMORY_MAPPED || memory == MEMORY_REGISTERED))
        runs_join(index);
}

// A graph's order comes before that in which its nodes were made.
CUresult memory_track_allocation_node(CUresult status, const CUDA_MEM_ALLOC_NODE_PARAMS *node) {
    if (status) return status;
    Allocation made = {.base = node->address, .size = node->size, .memory = MEMORY_GRAPH};
    {
        LOCKED(table_lock);
        FOR_PIECES(piece, made.base, made.base + made.size) {
            if (!graph_allocation_at(piece.start) || !is_live(piece.allocation)) continue;
            allocation_mark(piece.allocation, MARK_OVERLAID);
            made.marks = MARK_OVERLAID;
        }
    }
    memory_track(made);
    return status;
}

CUresult memory_track_free_node(CUresult status, uint64_t address) {
    uint32_t stack = stack_capture();
    LOCKED(table_lock);
    if (!status) graph_memory_note_free(address, stack, NULL);
    return status;
}

void memory_track_node(const CUgraphNodeParams *added) {
    if (added->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        memory_track_allocation_node(0, &added->allocation);
    if (added->type == CU_GRAPH_NODE_TYPE_MEM_FREE) memory_track_free_node(0, added->freed);
}
