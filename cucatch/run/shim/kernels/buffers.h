// Finds the buffers that a kernel without PTX is given. Nothing says which of its arguments' words
// are pointers, so any that leads into an allocation counts, stale ones in unused fields too.
// All under launch_lock and table_lock.
#pragma once
#include "base/basics.h"
#include "kernels/arguments.h"
#include "kernels/known_kernel.h"
#include "order/touches.h"

typedef struct {
    uint64_t address;
    Bytes rest;  // of its argument, from this word on
    uint32_t owner;
    uint16_t word;  // its place among all the arguments' words
    bool is_field;  // libraries leave a struct's unused ones as they found them on the stack
    bool is_among_pointers;  // its argument has nothing else, but for zeros
    bool is_map;
} Buffer;

typedef struct {
    Buffer *list;
    size_t count;
} Buffers;

size_t buffers_most(KnownKernel *kernel);
const Buffers *buffers_find(const KnownKernel *kernel, const Call *call);
uint64_t buffers_digest(const Buffers *buffers, const bool *stale, bool *any_is_freed);
void buffers_note_stale(const Buffers *buffers, bool *stale);
PatchLaunch *buffers_describe(const KnownKernel *kernel, const Buffers *buffers, Touches *touches,
                              size_t *size, bool *is_coarse);
void buffers_record(const Buffers *buffers, Launch *record);
bool buffer_is_sure(const Buffers *buffers, const Buffer *buffer, bool is_checked);
void touches_of_buffers(Touches *touches, const KnownKernel *kernel, const Buffers *buffers,
                        uint64_t site, const bool *stale, bool is_checked);
