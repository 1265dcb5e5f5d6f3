// Sets of disjoint pieces, apart from those of ranges.h. Each holds its allocation.
#pragma once
#include "table/ranges.h"

typedef struct {
    void *root;
} PieceTree;

Piece *piece_tree_any(const PieceTree *tree, uint64_t start, uint64_t end);
void piece_tree_insert(PieceTree *tree, Piece piece);
uint32_t piece_tree_remove(PieceTree *tree, Piece *piece);
