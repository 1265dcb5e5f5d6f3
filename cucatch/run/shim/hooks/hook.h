// Defines the driver entry points that the shim stands in for.
//
//     HOOK(cuMemFree_v2, cuMemFree, 3020, LATEST, (CUdeviceptr address), (address)) { ... }
//
// names the exported symbol, then the name and the versions under which cuGetProcAddress gives it.
// The body sees `real`, the driver's function, and runs only while the process is being checked.
// STREAM_HOOK also defines the variant for per-thread default streams, which sets `per_thread`.
#pragma once
#include "base/basics.h"
#include "base/driver.h"
#include "base/driver_api.h"
#include "hooks/lifetime.h"
#include "work/faults.h"

#define LATEST 13000  // the newest API that these declarations were compared with
typedef enum { ANY_STREAMS, LEGACY_STREAMS, PER_THREAD_STREAMS } Streams;

typedef struct {
    const char *symbol, *name;
    int first_version, last_version;
    Streams streams;
    void *replacement, *real;
} Hook;

bool driver_load(void);
bool driver_bind_if_loaded(void);

// Any call may be the one that a program learns of a dead device by, and then it may abort.
static inline CUresult noting_fault(CUresult status) {
    return status && ends_the_context(status) ? faults_after(status) : status;
}

#define UNPACK(...) __VA_ARGS__

#define REGISTER_HOOK(symbol, name, first, last, streams)                             \
    static Hook symbol##_hook = {#symbol, #name, first, last, streams, symbol, NULL}; \
    static Hook *symbol##_entry __attribute__((used, section("cucatch_hooks"))) = &symbol##_hook

#define HOOK_BODY(symbol, parameters)                         \
    static CUresult symbol##_body(CUresult(*real) parameters, \
                                  __attribute__((unused)) bool per_thread, UNPACK parameters)

#define HOOK_ENTRY(symbol, body, name, first, last, streams, parameters, arguments)              \
    EXPORT CUresult symbol parameters;                                                           \
    REGISTER_HOOK(symbol, name, first, last, streams);                                           \
    CUresult symbol parameters {                                                                 \
        if (!driver_load() || !symbol##_hook.real) return CUDA_ERROR_NOT_FOUND;                  \
        CUresult(*real) parameters = symbol##_hook.real;                                         \
        if (!session_start()) return real arguments;                                             \
        return noting_fault(body##_body(real, streams == PER_THREAD_STREAMS, UNPACK arguments)); \
    }

#define HOOK(symbol, name, first, last, parameters, arguments)                        \
    HOOK_BODY(symbol, parameters);                                                    \
    HOOK_ENTRY(symbol, symbol, name, first, last, ANY_STREAMS, parameters, arguments) \
    HOOK_BODY(symbol, parameters)

#define STREAM_HOOK(symbol, suffix, name, first, last, parameters, arguments)             \
    HOOK_BODY(symbol, parameters);                                                        \
    HOOK_ENTRY(symbol, symbol, name, first, last, LEGACY_STREAMS, parameters, arguments)  \
    HOOK_ENTRY(symbol##suffix, symbol, name, first, last, PER_THREAD_STREAMS, parameters, \
               arguments)                                                                 \
    HOOK_BODY(symbol, parameters)

// The handle that means the same stream to the entry points that the shim itself calls.
static inline CUstream explicit_stream(CUstream stream, bool per_thread) {
    return !stream && per_thread ? CU_STREAM_PER_THREAD : stream;
}

extern Hook *__start_cucatch_hooks[] __attribute__((visibility("hidden")));
extern Hook *__stop_cucatch_hooks[] __attribute__((visibility("hidden")));

#define FOR_HOOKS(hook) \
    for (Hook **at = __start_cucatch_hooks, *hook; at < __stop_cucatch_hooks && (hook = *at); at++)
