// Records of how compilers made their outputs, as `toolchain/records.py` reads them. None of this
// needs a session: compilers run before cuInit, in forked children, and as programs of their own.
#pragma once
#include "base/basics.h"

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

const char *builds_folder(void);  // null outside a run
void fields_add(Fields *fields, const char *tag, const void *data, size_t size);
void fields_add_text(Fields *fields, const char *tag, const char *text);
void fields_add_all(Fields *fields, const Fields *more);
void *file_contents(const char *path, size_t *size);  // the caller frees it
bool fields_add_file(Fields *fields, const char *tag, const char *path);
void build_record_write(const void *output, size_t size, const Fields *fields);
Build *build_begin(void *handle, const char *tool);
Build *build_find(void *handle);
void build_end(void *handle);
