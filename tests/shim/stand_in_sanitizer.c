// A stand-in for libsanitizer-public.so. Its entry points go to stand_in_sanitizer.py, by way of
// the stand-in driver.
#include <stdint.h>

typedef uint64_t Word;

extern int (*stand_in_dispatch)(const char *name, Word *arguments);

#define ENTRY(name)                                            \
    int name(Word a, Word b, Word c, Word d) {                 \
        return stand_in_dispatch(#name, (Word[]){a, b, c, d}); \
    }
#include "sanitizer_entries.h"
