// Records of how compilers made their outputs, as `toolchain/records.py` reads them. None of this
// needs a session: compilers run before cuInit, in forked children, and as programs of their own.
#pragma once
#include "shim.h"

// The fields of a record that is still being made.
typedef struct {
    char *bytes;
    size_t size, capacity;
} Fields;

// A compiler's program or link, from its creation to its destruction.
typedef struct {
    Fields fields;
    Fields options;  // those of its last compilation
    void *creator;   // the function that made it, which tells the library
} Build;

// records.c
const char *records_folder(void);  // null outside a run
void fields_add(Fields *fields, const char *tag, const void *data, size_t size);
void fields_add_text(Fields *fields, const char *tag, const char *text);
bool fields_add_file(Fields *fields, const char *tag, const char *path);
void fields_add_all(Fields *fields, const Fields *more);
void *file_contents(const char *path, size_t *size);  // the caller frees it
void record_write(const void *output, size_t size, const Fields *fields);
Build *build_begin(void *handle, const char *tool);
Build *build_find(void *handle);
void build_end(void *handle);

// taps.c: calls of NVRTC and nvJitLink, which the shim only watches. Each has at most six
// arguments, all integers or pointers, and the first is a handle or its address.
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
void *tap_sibling(void *function, const char *symbol);

// compilers.c
const Tap *tap_named(const char *symbol);
