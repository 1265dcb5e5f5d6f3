// Small things that C lacks, and the layouts that Python defines.
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "layout.h"

#define EXPORT __attribute__((visibility("default")))

typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

void *resized(void *memory, size_t size);
void *zeroed(size_t size);
bool copy_if_readable(void *target, const void *source, size_t size);
bool start_thread(pthread_t *thread, void *(*run)(void *));
uint64_t microseconds(void);

#define LENGTH(array) (sizeof(array) / sizeof *(array))
static inline uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t round_down(uint64_t value, uint64_t unit) { return value & -unit; }

static inline uint64_t round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) & -unit;
}
