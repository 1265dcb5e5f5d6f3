// As much of NVIDIA's Sanitizer API as the shim uses. It is the same from CUDA 12.0 on.
#pragma once
#include "base/driver_api.h"

enum {
    SANITIZER_CB_DOMAIN_RESOURCE = 3,
    SANITIZER_CB_DOMAIN_LAUNCH = 5,
    SANITIZER_CBID_LAUNCH_BEGIN = 1,
    SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING = 10,
    SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS = 3,
    SANITIZER_INSTRUCTION_MEMCPY_ASYNC = 14,
    SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED = 30,
    SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL = 35,
    SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL = 37,
};

typedef struct {
    CUcontext context;
    CUstream stream;
    void *stream_handle;
    CUmodule module;
    CUfunction function;
    const char *name;
    uint32_t grid[3], block[3], cluster[3];
    uint64_t grid_id;
    void *launch_handle;
} Sanitizer_LaunchData;

typedef struct {
    CUcontext context;
    CUmodule module;
} Sanitizer_ResourceModuleData;

typedef void (*Sanitizer_CallbackFunc)(void *unused, int domain, uint32_t id, const void *data);

#define SANITIZER_CALLS(X)                                                           \
    X(sanitizerSubscribe, void **, Sanitizer_CallbackFunc, void *)                   \
    X(sanitizerEnableCallback, uint32_t, void *, int, uint32_t)                      \
    X(sanitizerAddPatches, const void *, CUcontext)                                  \
    X(sanitizerPatchInstructions, int, CUmodule, const char *)                       \
    X(sanitizerPatchModule, CUmodule)                                                \
    X(sanitizerUnpatchModule, CUmodule)                                              \
    X(sanitizerGetFunctionPcAndSize, CUmodule, const char *, uint64_t *, uint64_t *) \
    X(sanitizerSetLaunchCallbackData, void *, CUfunction, void *, CUdeviceptr)

typedef struct {
#define X(name, ...) int (*name)(__VA_ARGS__);
    SANITIZER_CALLS(X)
#undef X
    int (*SanitizerDetach)(void);  // exported, but in no header
} Sanitizer;

extern Sanitizer sanitizer;
