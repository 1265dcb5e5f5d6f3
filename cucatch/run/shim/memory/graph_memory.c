// An allocation node has an entry from when it is made, so that later nodes find their bounds. If
// the graph does not free it, each replay makes another, which lives on as any allocation does.
#include "memory/graph_memory.h"

#include "base/basics.h"
#include "base/locks.h"
#include "base/map.h"
#include "device/captures.h"
#include "device/graph_order.h"
#include "device/graph_walk.h"
#include "memory/allocations.h"
#include "memory/bounds.h"
#include "order/touches.h"
#include "order/uses.h"
#include "table/entries.h"
#include "table/ranges.h"

typedef struct {
    uint64_t address, size;
    uint32_t planned;          // the entry of its node; none if another graph allocates it
    int64_t allocation, free;  // the marks of its nodes, or -1
    uint32_t freed_at;
    bool is_shared;  // its addresses also serve another
} Life;

struct GraphMemory {
    GraphOrder *order;
    Life *lives;
    size_t count;
    bool has_run, outlasts_run;
};

static Map planned_entries, free_stacks;
static Map equals_before;  // by entry: the last one of its capture with the same address and size

static uint64_t planned_key(uint64_t address, uint64_t size) {
    return hash_word(hash_word(0, address), size);
}

void graph_memory_note_allocation(uint32_t index) {
    uint64_t key = planned_key(allocation(index)->base, allocation(index)->size);
    uint32_t last = map_get(&planned_entries, key);
    allocation_hold(index);
    map_set(&planned_entries, key, index);
    if (last && captures_under_way && allocation(last)->born > captures_began_at)
        return map_set(&equals_before, index, last);
    for (uint32_t before; last; last = before) {
        before = map_get(&equals_before, last);
        map_set(&equals_before, last, 0);
        allocation_drop(last);
    }
}

uint32_t graph_allocation_at(uint64_t address) {
    uint32_t index = allocation_root(ranges_owner(address));
    return allocation(index)->memory == MEMORY_GRAPH ? index : NO_ENTRY;
}

// Nodes that are captured later cannot come before it, while those that are added by hand may.
void graph_memory_note_free(uint64_t address, uint32_t stack, CUstream captured_in) {
    uint32_t index = graph_allocation_at(address);
    map_set(&free_stacks, address, stack);
    if (!index || !captured_in) return;
    uses_free_in_stream(index, captured_in, true);
    if (!is_live(index) || allocation(index)->born <= captures_began_at) return;
    allocation(index)->marks |= MARK_FREED_IN_CAPTURE;
    allocation_free(index, stack);
}

typedef struct {
    MarkedNode *list;
    size_t count;
} MemoryNodes;

static void collect_memory_node(const WalkedNode *node, void *state) {
    MemoryNodes *nodes = state;
    int type = node->description.type;
    if (type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && type != CU_GRAPH_NODE_TYPE_MEM_FREE) return;
    const CUDA_MEM_ALLOC_NODE_PARAMS *made = &node->description.allocation;
    nodes->list = resized(nodes->list, ++nodes->count * sizeof *nodes->list);
    nodes->list[nodes->count - 1] =
        type == CU_GRAPH_NODE_TYPE_MEM_FREE
            ? (MarkedNode){.top = node->top, .address = node->description.freed}
            : (MarkedNode){.top = node->top, .address = made->address, .size = made->size};
}

static void pair_memory_nodes(GraphMemory *memory, MemoryNodes nodes) {
    Map open = {0};  // by address
    for (size_t mark = 0; mark < nodes.count; mark++) {
        MarkedNode node = nodes.list[mark];
        Life *life = node.size ? NULL : (Life *)map_get(&open, node.address);
        if (!life) {
            life = &memory->lives[memory->count++];
            uint64_t size = node.size ?: allocation(graph_allocation_at(node.address))->size;
            *life = (Life){node.address, size, .allocation = node.size ? (int64_t)mark : -1,
                           .free = -1};
        }
        map_set(&open, node.address, node.size ? (uintptr_t)life : 0);
        if (!node.size) life->free = mark;
    }
    map_clear(&open);
}

static void find_planned_entries(GraphMemory *memory) {
    Map taken = {0};
    for (Life *life = memory->lives + memory->count; life-- != memory->lives;) {
        if (life->allocation >= 0) {
            uint64_t key = planned_key(life->address, life->size), next = map_get(&taken, key);
            life->planned =
                next ? map_get(&equals_before, next) ?: next : map_get(&planned_entries, key);
            map_set(&taken, key, life->planned);
            allocation_hold(life->planned);
        }
        if (life->free >= 0)
            life->freed_at =
                allocation(life->planned)->freed_at ?: map_get(&free_stacks, life->address);
    }
    map_clear(&taken);
}

#define FOR_LIVES(life, memory) \
    for (Life *life = (memory)->lives; life < (memory)->lives + (memory)->count; life++)

// Under no lock. Null if the graph has no such node.
GraphMemory *graph_memory_read(CUgraph graph) {
    MemoryNodes nodes = {0};
    if (graph && planned_entries.used) graph_walk(graph, NULL, 0, collect_memory_node, &nodes);
    if (!nodes.count) return NULL;
    GraphMemory *memory = zeroed(sizeof *memory);
    memory->order = graph_order_read(graph, nodes.list, nodes.count);
    memory->lives = zeroed(nodes.count * sizeof(Life));
    LOCKED(table_lock);
    pair_memory_nodes(memory, nodes);
    free(nodes.list);
    find_planned_entries(memory);
    FOR_LIVES(life, memory) {
        if (life->allocation >= 0 && life->free >= 0) continue;
        memory->outlasts_run = true;
        FOR_LIVES(other, memory)
            life->is_shared |= other != life && other->address < life->address + life->size &&
                               life->address < other->address + other->size;
    }
    return memory;
}

void graph_memory_drop(GraphMemory *memory) {
    if (!memory) return;
    FOR_LIVES(life, memory) allocation_drop(life->planned);
    graph_order_drop(memory->order);
    free(memory->lives);
    free(memory);
}

static Placing placing_in(const Life *life, NodePlace place) {
    const GraphOrder *order = place.memory->order;
    if (life->allocation >= 0 && !graph_order_follows(order, place.top, life->allocation))
        return PLACING_BEFORE_ALLOCATION;
    if (life->free < 0 || graph_order_precedes(order, place.top, life->free)) return PLACING_WITHIN;
    return graph_order_follows(order, place.top, life->free) ? PLACING_AFTER_FREE
                                                             : PLACING_BESIDE_FREE;
}

// Which of the graph's allocations a node means by an address: the last that comes before it.
Placement graph_memory_place(NodePlace place, uint64_t address) {
    Placement found = {0};
    if (!place.memory || !graph_allocation_at(address)) return found;
    FOR_LIVES(life, place.memory) {
        if (address - life->address >= life->size) continue;
        Placing placing = placing_in(life, place);
        if (placing != PLACING_BEFORE_ALLOCATION || !found.placing)
            found = (Placement){placing, life->planned, life->freed_at};
        if (!placing) break;
    }
    return found;
}

// A node runs later, so it takes freed graph memory for live, unless its own capture freed that.
void graph_memory_bind(NodePlace place, bool is_captured, uint64_t pointer, Bounds *bounds) {
    uint32_t index = bounds->info & INFO_INDEX_MASK;
    const Allocation *own = allocation(index);
    if (origin_of(*bounds) != ORIGIN_ARGUMENT || own->memory != MEMORY_GRAPH) return;
    uint32_t planned = graph_memory_place(place, pointer).planned;
    if (is_tracked(planned) &&
        (allocation(planned)->base != own->base || allocation(planned)->size != own->size))
        index = planned;
    else if (is_captured && own->marks & MARK_FREED_IN_CAPTURE && own->born > captures_began_at)
        return;
    uint32_t info = (bounds->info & ~(INFO_INDEX_MASK | INFO_DEAD)) | index;
    *bounds = (Bounds){allocation(index)->base, allocation(index)->size, info, 0};
}

// Before a replay. One that is still there is freed by the launch, or else makes it fail.
void graph_memory_allocate(GraphMemory *memory, Operation *replay) {
    if (!memory || !memory->outlasts_run) return;
    FOR_LIVES(life, memory) {
        if (!is_tracked(life->planned) || life->free >= 0) continue;
        uint32_t last = graph_allocation_at(life->address);
        if (is_live(last)) allocation_free(last, replay->stack);
        uses_allocate_in_stream(life->address, life->address + life->size, replay->stream, false);
        const Allocation *planned = allocation(life->planned);
        uint32_t index = allocation_add((Allocation){.base = planned->base,
                                                     .size = planned->size,
                                                     .extent = planned->extent,
                                                     .memory = MEMORY_GRAPH,
                                                     .marks = life->is_shared ? MARK_CAPTURED : 0,
                                                     .allocated_at = planned->allocated_at});
        touches_add(
            &replay->touches,
            (Touch){.address = planned->base, .allocation = index, .action = HOST_ACTION_REPLAY});
    }
}

// After a replay.
void graph_memory_free(GraphMemory *memory, const Operation *replay) {
    if (!memory || (memory->has_run && !memory->outlasts_run)) return;
    memory->has_run = true;
    FOR_LIVES(life, memory) {
        uint32_t index = life->allocation >= 0 ? life->planned : graph_allocation_at(life->address);
        if (life->free < 0 || !is_live(index)) continue;
        uses_free_in_stream(index, replay->stream, false);
        allocation_free(index, life->freed_at);
    }
}
