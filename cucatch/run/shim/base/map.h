// A hash table from non-zero keys to non-zero values, with linear probing.
#pragma once
#include "base/basics.h"

typedef struct {
    struct MapEntry {
        uint64_t key, value;
    } *entries;
    size_t capacity, used;
} Map;

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);
uint64_t map_get(const Map *map, uint64_t key);
void map_set(Map *map, uint64_t key, uint64_t value);  // 0 removes
void map_clear(Map *map);

#define FOR_ENTRIES(entry, map)                                                                   \
    for (struct MapEntry *entry = (map).entries; entry < (map).entries + (map).capacity; entry++) \
        if (entry->value)

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}
