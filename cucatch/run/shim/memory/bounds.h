// Finds the Bounds of a pointer argument. Under table_lock.
#pragma once
#include "base/basics.h"

#define NULL_PAGE (1UL << 16)
#define DEVICE_START (1UL << 32)

bool is_host_memory(uint64_t address);
int memory_type(uint64_t address);
bool device_reaches_pageable_memory(void);
bool is_foreign(uint64_t address);
bool is_unmapped_address(uint64_t address);
uint32_t bounds_owner(uint64_t address);
Bounds bounds_of(uint64_t pointer, bool certain, bool may_stray);

static inline bool may_be_device_address(uint64_t value) {
    return value >= DEVICE_START && value <= ADDRESS_MASK;
}

static inline Origin origin_of(Bounds bounds) { return bounds.info >> ORIGIN_SHIFT; }
