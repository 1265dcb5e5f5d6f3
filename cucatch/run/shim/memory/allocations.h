// An allocation's life, from when addresses lead to it until nothing holds its entry. Under
// table_lock.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

void allocation_drop(uint32_t index);
void addresses_assign(uint64_t start, uint64_t end, uint32_t index);
uint32_t allocation_add(Allocation made);
void allocation_free(uint32_t index, uint32_t stack);
void allocation_mark(uint32_t index, Mark mark);
void allocations_lose_pool(void *pool);
void allocations_lose_context(CUcontext context);
