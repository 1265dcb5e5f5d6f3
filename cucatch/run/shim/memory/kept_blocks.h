// The free blocks of PyTorch's private pools in which tensors may live on. A graph's outputs do,
// as plain addresses, while later captures lay other blocks over them. All under table_lock.
#pragma once
#include "base/basics.h"

void kept_shape_block(Allocation *block, bool is_rounded);
void kept_note_block(uint32_t index);
void kept_note_free(uint32_t index);
void kept_end_captures(void);
uint32_t kept_span_at(uint64_t address);
bool kept_widen(Bounds *bounds, uint64_t pointer);
