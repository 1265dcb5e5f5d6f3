#include "device/graph_order.h"

#include "base/driver.h"
#include "base/map.h"

struct GraphOrder {
    Map numbers;  // by handle, from 1
    size_t words;
    uint64_t *follows, *precedes;  // a row of bits for each node; null if the edges are not known
};

typedef struct {
    size_t count;
    size_t *first, *targets;  // each node's successors
    size_t *sorted, *ranks;
} Edges;

static size_t number_of(const GraphOrder *order, CUgraphNode node) {
    return map_get(&order->numbers, (uintptr_t)node);
}

static size_t number_anew(GraphOrder *order, CUgraphNode node) {
    if (!number_of(order, node)) map_set(&order->numbers, (uintptr_t)node, order->numbers.used + 1);
    return number_of(order, node);
}

static void sort_nodes(Edges *edges, size_t *waiting) {
    size_t end = 0;
    for (size_t node = 0; node < edges->count; node++)
        if (!waiting[node]) edges->sorted[end++] = node;
    for (size_t at = 0; at < end; at++) {
        size_t node = edges->sorted[at];
        edges->ranks[node] = at;
        for (size_t i = edges->first[node]; i < edges->first[node + 1]; i++)
            if (!--waiting[edges->targets[i]]) edges->sorted[end++] = edges->targets[i];
    }
}

// Node 0 stands for all that have no edge. One block holds it all, which `first` starts.
static bool read_edges(GraphOrder *order, CUgraph graph, Edges *edges) {
    size_t count = 0;
    bool is_read = !driver.cuGraphGetEdges_v2(graph, NULL, NULL, NULL, &count);
    CUgraphNode *from = zeroed(3 * count * sizeof *from), *to = from + count;
    is_read =
        is_read && (!count || !driver.cuGraphGetEdges_v2(graph, from, to, to + count, &count));
    if (!is_read) count = 0;
    for (size_t i = 0; i < count; i++) number_anew(order, from[i]), number_anew(order, to[i]);
    size_t nodes = order->numbers.used + 1,
           *first = zeroed((4 * nodes + 1 + count) * sizeof *first);
    size_t *waiting = first + nodes + 1;
    *edges = (Edges){nodes, first, waiting + 3 * nodes, waiting + nodes, waiting + 2 * nodes};
    for (size_t i = 0; i < count; i++) first[number_of(order, from[i])]++;
    for (size_t node = 0; node < nodes; node++) first[node + 1] += first[node];
    for (size_t i = 0; i < count; i++) {
        edges->targets[--first[number_of(order, from[i])]] = number_of(order, to[i]);
        waiting[number_of(order, to[i])]++;
    }
    free(from);
    sort_nodes(edges, waiting);
    return is_read;
}

static void spread_row(uint64_t *rows, size_t words, size_t from, size_t to) {
    for (size_t i = 0; i < words; i++) rows[to * words + i] |= rows[from * words + i];
}

static int compare_marks(const void *left, const void *right) {
    const MarkedNode *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

// It sorts the marks into an order in which they could run. They then go by their indices.
GraphOrder *graph_order_read(CUgraph graph, MarkedNode *marks, size_t count) {
    GraphOrder *order = zeroed(sizeof *order);
    for (size_t i = 0; i < count; i++) number_anew(order, marks[i].top);
    Edges edges;
    if (!read_edges(order, graph, &edges)) return free(edges.first), order;
    for (size_t i = 0; i < count; i++)
        marks[i].rank = edges.ranks[number_of(order, marks[i].top)] * count + i;
    qsort(marks, count, sizeof *marks, compare_marks);
    size_t words = order->words = round_up(count, 64) / 64;
    order->follows = zeroed(2 * edges.count * words * sizeof(uint64_t));
    order->precedes = order->follows + edges.count * words;
    for (size_t i = 0; i < count; i++) {
        size_t word = number_of(order, marks[i].top) * words + i / 64;
        order->precedes[word] = order->follows[word] |= 1UL << i % 64;
    }
    for (size_t at = 0; at < edges.count; at++) {
        size_t early = edges.sorted[at], late = edges.sorted[edges.count - 1 - at];
        for (size_t i = edges.first[early]; i < edges.first[early + 1]; i++)
            spread_row(order->follows, words, early, edges.targets[i]);
        for (size_t i = edges.first[late]; i < edges.first[late + 1]; i++)
            spread_row(order->precedes, words, edges.targets[i], late);
    }
    free(edges.first);
    return order;
}

static bool has_mark(const GraphOrder *order, const uint64_t *rows, CUgraphNode node, size_t mark) {
    return !rows || rows[number_of(order, node) * order->words + mark / 64] >> mark % 64 & 1;
}

// Both hold for two nodes of one child graph, and where the driver would not give the edges.
bool graph_order_follows(const GraphOrder *order, CUgraphNode node, size_t mark) {
    return has_mark(order, order->follows, node, mark);
}

bool graph_order_precedes(const GraphOrder *order, CUgraphNode node, size_t mark) {
    return has_mark(order, order->precedes, node, mark);
}

void graph_order_drop(GraphOrder *order) {
    map_clear(&order->numbers);
    free(order->follows);
    free(order);
}
