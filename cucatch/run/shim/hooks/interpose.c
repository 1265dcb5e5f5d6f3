// Gets the hooks into the program, however it finds the driver: by linking, by dlsym or by
// cuGetProcAddress.
#include <dlfcn.h>

#include "base/basics.h"
#include "base/driver_api.h"
#include "base/symbols.h"
#include "base/trace.h"
#include "builds/taps.h"
#include "hooks/hook.h"
#include "hooks/lifetime.h"
#include "patching/sanitizer.h"

typedef CUresult (*EntryFinder)(const char *, void **, int, uint64_t);
typedef CUresult (*EntryFinderV2)(const char *, void **, int, uint64_t, int *);

static __attribute__((noinline)) void *hook_by_symbol(void *handle, const char *symbol) {
    FOR_HOOKS(hook) {
        if (strcmp(hook->symbol, symbol)) continue;
        if (!driver_bind_if_loaded()) return NULL;
        return hook->real && find_symbol(handle, symbol) == hook->real ? hook->replacement : NULL;
    }
    return NULL;
}

EXPORT void *dlsym(void *handle, const char *symbol) {
    if (!strcmp(symbol, "cuGetExportTable")) sanitizer_make_way_for(__builtin_return_address(0));
    if (handle != RTLD_NEXT && symbol[0] == 'c' && symbol[1] == 'u') {
        void *replacement = hook_by_symbol(handle, symbol);
        if (replacement) return replacement;
    }
    void *tapped = handle == RTLD_NEXT ? NULL : tap_by_symbol(handle, symbol);
    if (tapped) return tapped;
    // A tail call: the system's dlsym looks at its return address to see who is asking.
    return system_dlsym()(handle, symbol);
}

EXPORT CUresult cuGetProcAddress(const char *, void **, int, uint64_t);
EXPORT CUresult cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *);
REGISTER_HOOK(cuGetProcAddress, cuGetProcAddress, 11030, 11999, ANY_STREAMS);
REGISTER_HOOK(cuGetProcAddress_v2, cuGetProcAddress, 12000, LATEST, ANY_STREAMS);

// A version that we do not know may have other parameters, unless it is still the same function.
static bool is_unchanged_since_latest(const char *name, void *found, uint64_t flags) {
    void *known = NULL;
    EntryFinder find = cuGetProcAddress_hook.real;
    return find && !find(name, &known, LATEST, flags) && known == found;
}

static void *hook_by_name(const char *name, void *found, int version, uint64_t flags) {
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    Hook *match = NULL;
    FOR_HOOKS(hook) {
        if (!hook->real || strcmp(hook->name, name)) continue;
        if (hook->streams == (per_thread ? LEGACY_STREAMS : PER_THREAD_STREAMS)) continue;
        if (hook->real == found) return hook->replacement;
        if (version >= hook->first_version && (int)smaller(version, LATEST) <= hook->last_version)
            match = hook;
    }
    if (!match) return found;
    if (version <= LATEST || is_unchanged_since_latest(name, found, flags))
        return match->replacement;
    TRACE("%s of version %d is not hooked", name, version);
    unknown_call = match->name;
    return found;
}

CUresult cuGetProcAddress(const char *name, void **found, int version, uint64_t flags) {
    if (!driver_load() || !cuGetProcAddress_hook.real) return CUDA_ERROR_NOT_FOUND;
    CUresult status = ((EntryFinder)cuGetProcAddress_hook.real)(name, found, version, flags);
    if (!status && *found) *found = hook_by_name(name, *found, version, flags);
    return status;
}

CUresult cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags,
                             int *result) {
    if (!driver_load() || !cuGetProcAddress_v2_hook.real) return CUDA_ERROR_NOT_FOUND;
    EntryFinderV2 real = cuGetProcAddress_v2_hook.real;
    CUresult status = real(name, found, version, flags, result);
    if (!status && *found) *found = hook_by_name(name, *found, version, flags);
    return status;
}
