// A frame of a stack, Python's or native, before it is described.
#pragma once
#include "base/basics.h"

enum { MAX_FRAMES = 64 };

typedef struct {
    uint64_t key;  // equal for equal frames
    const void *code;
    int instruction;
} FrameHandle;
