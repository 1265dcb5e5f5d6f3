#include "base/map.h"

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8)  // a copy of a fixed size is one load
            memcpy(&word, (const char *)data + at, 8);
        else
            memcpy(&word, (const char *)data + at, size - at);
        hash = hash_word(hash, word);
    }
    return hash;
}

static struct MapEntry *map_entry(const Map *map, uint64_t key) {
    for (size_t at = hash_word(0, key);; at++) {
        struct MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (entry->key == key || !entry->key) return entry;
    }
}

uint64_t map_get(const Map *map, uint64_t key) {
    return map->capacity ? map_entry(map, key)->value : 0;
}

// Removed entries keep their keys until this drops them.
static void map_rebuild(Map *map) {
    Map old = *map;
    size_t present = 0;
    for (size_t i = 0; i < old.capacity; i++) present += old.entries[i].value != 0;
    *map = (Map){.capacity = 64};
    while (map->capacity < present * 4) map->capacity *= 2;
    map->entries = zeroed(map->capacity * sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value) map_set(map, old.entries[i].key, old.entries[i].value);
    free(old.entries);
}

void map_set(Map *map, uint64_t key, uint64_t value) {
    if (!key) return;
    if (map->used * 2 >= map->capacity) map_rebuild(map);
    struct MapEntry *entry = map_entry(map, key);
    map->used += !entry->key;
    *entry = (struct MapEntry){key, value};
}

void map_clear(Map *map) {
    free(map->entries);
    *map = (Map){0};
}
