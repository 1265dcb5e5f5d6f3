// What is recorded of NVRTC's programs and nvJitLink's links. A build's tool is the name of the
// function that creates it. Each call has at most six arguments, all integers or pointers, and the
// first is a handle or its address.
#pragma once
#include "builds/build_records.h"

typedef uintptr_t Word;

typedef struct {
    void *real;
    const char *symbol;
    Word arguments[6];
} TappedCall;

typedef enum { TAP_CREATES, TAP_USES, TAP_DESTROYS } TapRole;

typedef struct {
    const char *name;
    TapRole role;
    void (*after_success)(Build *build, const TappedCall *call);
} Tap;

const Tap *tap_named(const char *symbol);
