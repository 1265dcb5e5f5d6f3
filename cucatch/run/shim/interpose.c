// Gets the hooks into the program, however it finds the driver: by linking, by dlsym or by
// cuGetProcAddress.
#include <dlfcn.h>

#include "hook.h"

extern Hook *__start_cucatch_hooks[] __attribute__((visibility("hidden")));
extern Hook *__stop_cucatch_hooks[] __attribute__((visibility("hidden")));
#define FOR_HOOKS(hook) \
    for (Hook **at = __start_cucatch_hooks, *hook; at < __stop_cucatch_hooks && (hook = *at); at++)

typedef void *(*SymbolFinder)(void *, const char *);
typedef CUresult (*EntryFinder)(const char *, void **, int, uint64_t);
typedef CUresult (*EntryFinderV2)(const char *, void **, int, uint64_t, int *);

Driver driver;
const char *_Atomic unknown_call;
static atomic_bool driver_loaded;

static __attribute__((noinline)) SymbolFinder system_dlsym(void) {
    static _Atomic SymbolFinder found;
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    for (size_t i = 0; !found && i < LENGTH(versions); i++)
        found = (SymbolFinder)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return found;
}

void *find_symbol(void *handle, const char *name) {
    void *found = system_dlsym()(handle, name);
    if (!found) dlerror();  // the program must not find our failure there
    return found;
}

static CUresult not_in_this_driver(void) { return CUDA_ERROR_NOT_FOUND; }

bool driver_has(const void *call) { return call != not_in_this_driver; }

// Threads may race here, as they all store the same values. A lock could deadlock with the
// loader's.
static bool driver_bind(int mode) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | mode);
    if (!library) {
        dlerror();
        return false;
    }
#define X(name, ...) driver.name = find_symbol(library, #name) ?: (void *)not_in_this_driver;
    DRIVER_CALLS(X)
#undef X
    FOR_HOOKS(hook) hook->real = find_symbol(library, hook->symbol);
    driver_loaded = true;
    return true;
}

bool driver_load(void) { return driver_loaded || driver_bind(0); }

static __attribute__((noinline)) void *hook_by_symbol(void *handle, const char *symbol) {
    FOR_HOOKS(hook) {
        if (strcmp(hook->symbol, symbol)) continue;
        if (!driver_loaded && !driver_bind(RTLD_NOLOAD)) return NULL;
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
