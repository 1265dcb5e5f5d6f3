// A stand-in for libcuda.so.1. Every entry point goes to stand_in_driver.py, which runs kernels on
// the simulator. In a program without Python, a few built-in answers give memory that is never
// used.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { INVALID_VALUE = 1, DEINITIALIZED = 4, NOT_FOUND = 500, ALIGNMENT = 512, PER_THREAD = 2 };
typedef uint64_t Word;

int (*stand_in_dispatch)(const char *name, Word *arguments);
int stand_in_finished;

static int built_in(const char *name, Word *a) {
    static atomic_uint_fast64_t next = 1UL << 44;
    if (!strcmp(name, "cuMemAlloc_v2"))
        *(Word *)a[0] = atomic_fetch_add(&next, (a[1] + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    if (!strcmp(name, "cuCtxGetCurrent") || !strcmp(name, "cuDevicePrimaryCtxRetain"))
        *(Word *)a[0] = 1;
    return !strcmp(name, "cuMemFree_v2") && a[0] % ALIGNMENT ? INVALID_VALUE : 0;
}

static int call(const char *name, Word *arguments) {
    if (stand_in_finished) return DEINITIALIZED;
    return stand_in_dispatch ? stand_in_dispatch(name, arguments) : built_in(name, arguments);
}

#define ENTRY(name)                                                                          \
    int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, \
             Word k) {                                                                       \
        return call(#name, (Word[]){a, b, c, d, e, f, g, h, i, j, k});                       \
    }
#include "entries.h"

// Like the real one, this looks only in the driver itself.
int cuGetProcAddress_v2(const char *name, void **found, int version, Word flags, int *status) {
    (void)version, (void)status;
    void *(*find)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", SYSTEM_DLSYM_VERSION);
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    const char *suffixes[] = {"_v2_ptsz", "_v2_ptds", "_ptsz", "_ptds", "_v2", ""};
    *found = NULL;
    for (int i = flags & PER_THREAD ? 0 : 4; i < 6 && !*found; i++) {
        char symbol[128];
        snprintf(symbol, sizeof symbol, "%s%s", name, suffixes[i]);
        *found = find(self, symbol);
    }
    return *found ? 0 : NOT_FOUND;
}
