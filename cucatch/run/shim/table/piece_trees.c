#include "table/piece_trees.h"

#include <search.h>

#include "base/basics.h"
#include "table/entries.h"

// Equal if they overlap.
static int compare_pieces(const void *left, const void *right) {
    const Piece *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

// Any that overlaps [start, end), or null.
Piece *piece_tree_any(const PieceTree *tree, uint64_t start, uint64_t end) {
    Piece **node = start < end ? tfind(&(Piece){start, end, 0}, &tree->root, compare_pieces) : NULL;
    return node ? *node : NULL;
}

void piece_tree_insert(PieceTree *tree, Piece piece) {
    allocation_hold(piece.allocation);
    tsearch(memcpy(zeroed(sizeof piece), &piece, sizeof piece), &tree->root, compare_pieces);
}

// Returns its allocation, whose hold passes to the caller.
uint32_t piece_tree_remove(PieceTree *tree, Piece *piece) {
    uint32_t index = piece->allocation;
    tdelete(piece, &tree->root, compare_pieces);
    free(piece);
    return index;
}
