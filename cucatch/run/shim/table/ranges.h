// Which allocation each address belongs to: disjoint pieces, each newer one painted over the older.
// So a pool's block hides its segment, and a freed allocation stays until its memory is used again.
// Under table_lock.
#pragma once
#include "base/basics.h"

typedef struct {
    uint64_t start, end;
    uint32_t allocation;
} Piece;

Piece ranges_hull(void);
uint32_t ranges_owner(uint64_t address);
bool ranges_first(uint64_t start, uint64_t end, Piece *found);
bool ranges_cut(uint64_t start, uint64_t end, uint32_t *removed);
void ranges_insert(Piece piece);
bool ranges_swap(uint64_t start, uint64_t end, uint32_t *index);
size_t ranges_most_pieces(void);

#define FOR_PIECES(piece, from, to) \
    for (Piece piece = {.end = (from)}; ranges_first(piece.end, (to), &piece);)
