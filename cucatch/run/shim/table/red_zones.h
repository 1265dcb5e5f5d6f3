// The red zone after an allocation. One before it would move its base, which IPC handles and
// alignment depend on.
#pragma once
#include "base/basics.h"

enum { RED_ZONE = 512 };  // also the driver's alignment

extern atomic_bool pools_in_use;
size_t red_zone_add(size_t size);
void red_zone_count(const Allocation *counted, int change);

static inline bool is_padded_kind(Memory memory) { return memory && memory <= MEMORY_PINNED; }
