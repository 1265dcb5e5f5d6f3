// As much of the CUDA driver API as the shim uses, so that it builds without CUDA's headers.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef int CUresult, CUdevice;
typedef uint64_t CUdeviceptr;
typedef void *CUcontext, *CUstream, *CUevent, *CUmodule, *CUlibrary, *CUfunction;
typedef void *CUgraph, *CUgraphNode, *CUgraphExec;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_ECC_UNCORRECTABLE = 214,
    CUDA_ERROR_NVLINK_UNCORRECTABLE = 220,
    CUDA_ERROR_CONTAINED = 226,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_LAUNCH_TIMEOUT = 702,
    CUDA_ERROR_ASSERT = 710,
    CUDA_ERROR_HARDWARE_STACK_ERROR = 714,
    CUDA_ERROR_LAUNCH_FAILED = 719,
    CUDA_ERROR_TENSOR_MEMORY_LEAK = 721,
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
    CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH = 4,

    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_EVENT_RECORD_EXTERNAL = 1,
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CU_FUNC_ATTRIBUTE_PTX_VERSION = 5,
    CU_FUNC_ATTRIBUTE_BINARY_VERSION = 6,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET = 10,
    CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE = 15,
    CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM = 2,
    CU_GRAPH_NODE_TYPE_KERNEL = 0,
    CU_GRAPH_NODE_TYPE_MEMCPY = 1,
    CU_GRAPH_NODE_TYPE_MEMSET = 2,
    CU_GRAPH_NODE_TYPE_HOST = 3,
    CU_GRAPH_NODE_TYPE_GRAPH = 4,
    CU_GRAPH_NODE_TYPE_EMPTY = 5,
    CU_GRAPH_NODE_TYPE_WAIT_EVENT = 6,
    CU_GRAPH_NODE_TYPE_EVENT_RECORD = 7,
    CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL = 8,
    CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT = 9,
    CU_GRAPH_NODE_TYPE_MEM_ALLOC = 10,
    CU_GRAPH_NODE_TYPE_MEM_FREE = 11,
    CU_GRAPH_NODE_TYPE_BATCH_MEM_OP = 12,
    CU_GRAPH_NODE_TYPE_CONDITIONAL = 13,
    CU_JIT_OPTIMIZATION_LEVEL = 7,
    CU_JIT_GENERATE_DEBUG_INFO = 11,
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE = 2,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT = 7,
    CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT = 12,
    CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE = 13,
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT = 1,
    CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT = 2,
    CU_LIBRARY_BINARY_IS_PRESERVED = 1,
    CU_LIMIT_STACK_SIZE = 0,
    CU_LIMIT_MALLOC_HEAP_SIZE = 2,
    CU_MEMCPY_OPERAND_TYPE_POINTER = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_MEMHOSTREGISTER_DEVICEMAP = 2,
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_ARRAY = 3,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
    CU_POINTER_ATTRIBUTE_HOST_POINTER = 4,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_STREAM_NON_BLOCKING = 1,
};
#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
} Shape;

typedef union {
    int enabled;
    CUevent event;
    uint64_t padding[8];
} CUlaunchAttributeValue;

typedef struct {
    int id;
    CUlaunchAttributeValue value;
} CUlaunchAttribute;

typedef struct {
    Shape shape;
    CUstream stream;
    CUlaunchAttribute *attributes;
    unsigned attribute_count;
} CUlaunchConfig;

typedef struct {
    CUfunction function;
    Shape shape;
    void **parameters, **extra;
    CUfunction kernel;  // this and the next are not in the first version
    CUcontext context;
} CUDA_KERNEL_NODE_PARAMS;

typedef struct {
    uint64_t pool_properties[11];
    const void *access;
    size_t access_count, size;
    CUdeviceptr address;
} CUDA_MEM_ALLOC_NODE_PARAMS;

typedef struct {
    int type;
    CUdeviceptr host, device;
    void *array;
} CopyOperand;

typedef struct {
    struct {
        size_t x, y;
        CopyOperand memory;
        size_t pitch;
    } source, target;
    size_t width, height;
} CUDA_MEMCPY2D;

typedef struct {
    struct {
        size_t x, y, z, level;
        CopyOperand memory;
        void *context;
        size_t pitch, height;
    } source, target;
    size_t width, height, depth;
} CUDA_MEMCPY3D;

typedef struct {
    struct {
        int type;
        CUdeviceptr address;
        size_t row_length, layer_height, unused;
    } source, target;
    size_t width, height, depth;
    int order, flags;
} CUDA_MEMCPY3D_BATCH_OP;

enum {
    CU_STREAM_MEM_OP_WAIT_VALUE_32 = 1,
    CU_STREAM_MEM_OP_WRITE_VALUE_32 = 2,
    CU_STREAM_MEM_OP_WAIT_VALUE_64 = 4,
    CU_STREAM_MEM_OP_WRITE_VALUE_64 = 5,
};

typedef struct {
    int operation;
    CUdeviceptr address;
    uint64_t rest[4];
} CUstreamBatchMemOpParams;

typedef struct {
    CUdeviceptr target;
    size_t pitch;
    unsigned value, element_size;
    size_t width, height;
} CUDA_MEMSET_NODE_PARAMS;

typedef struct {
    int type, reserved[3];
    union {
        long long padding[30];
        CUDA_KERNEL_NODE_PARAMS kernel;
        CUDA_MEM_ALLOC_NODE_PARAMS allocation;
        CUDA_MEMSET_NODE_PARAMS fill;
        CUgraph child;
        CUevent event;
        CUdeviceptr freed;
        struct {
            uint64_t flags, context;
            CUDA_MEMCPY3D description;
        } copy;
        struct {
            uint64_t handle;
            unsigned type, count;
            CUgraph *bodies;
        } conditional;
    };
} CUgraphNodeParams;

typedef struct {
    CUfunction function;
    Shape shape;
    CUstream stream;
    void **parameters;
} CUDA_LAUNCH_PARAMS;

// What the shim calls for its own purposes.
#define DRIVER_CALLS(X)                                                             \
    X(cuCtxGetCurrent, CUcontext *)                                                 \
    X(cuCtxGetDevice, CUdevice *)                                                   \
    X(cuCtxGetId, CUcontext, uint64_t *)                                            \
    X(cuCtxGetLimit, size_t *, int)                                                 \
    X(cuCtxPopCurrent_v2, CUcontext *)                                              \
    X(cuCtxPushCurrent_v2, CUcontext)                                               \
    X(cuCtxRecordEvent, CUcontext, CUevent)                                         \
    X(cuCtxSetLimit, int, size_t)                                                   \
    X(cuCtxSynchronize, void)                                                       \
    X(cuDeviceGetAttribute, int *, int, CUdevice)                                   \
    X(cuDevicePrimaryCtxGetState, CUdevice, unsigned *, int *)                      \
    X(cuDevicePrimaryCtxRelease_v2, CUdevice)                                       \
    X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice)                              \
    X(cuDriverGetVersion, int *)                                                    \
    X(cuEventCreate, CUevent *, unsigned)                                           \
    X(cuEventDestroy_v2, CUevent)                                                   \
    X(cuEventElapsedTime, float *, CUevent, CUevent)                                \
    X(cuEventQuery, CUevent)                                                        \
    X(cuEventRecord, CUevent, CUstream)                                             \
    X(cuFuncGetAttribute, int *, int, CUfunction)                                   \
    X(cuFuncGetModule, CUmodule *, CUfunction)                                      \
    X(cuFuncGetName, const char **, CUfunction)                                     \
    X(cuFuncGetParamInfo, CUfunction, size_t, size_t *, size_t *)                   \
    X(cuFuncSetAttribute, CUfunction, int, int)                                     \
    X(cuGetErrorName, CUresult, const char **)                                      \
    X(cuGraphChildGraphNodeGetGraph, CUgraphNode, CUgraph *)                        \
    X(cuGraphDestroy, CUgraph)                                                      \
    X(cuGraphEventRecordNodeGetEvent, CUgraphNode, CUevent *)                       \
    X(cuGraphEventWaitNodeGetEvent, CUgraphNode, CUevent *)                         \
    X(cuGraphExecKernelNodeSetParams_v2, CUgraphExec, CUgraphNode,                  \
      const CUDA_KERNEL_NODE_PARAMS *)                                              \
    X(cuGraphGetEdges_v2, CUgraph, CUgraphNode *, CUgraphNode *, void *, size_t *)  \
    X(cuGraphGetNodes, CUgraph, CUgraphNode *, size_t *)                            \
    X(cuGraphKernelNodeGetAttribute, CUgraphNode, int, CUlaunchAttributeValue *)    \
    X(cuGraphKernelNodeGetParams_v2, CUgraphNode, CUDA_KERNEL_NODE_PARAMS *)        \
    X(cuGraphKernelNodeSetParams_v2, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS *)  \
    X(cuGraphMemAllocNodeGetParams, CUgraphNode, CUDA_MEM_ALLOC_NODE_PARAMS *)      \
    X(cuGraphMemcpyNodeGetParams, CUgraphNode, CUDA_MEMCPY3D *)                     \
    X(cuGraphMemFreeNodeGetParams, CUgraphNode, CUdeviceptr *)                      \
    X(cuGraphMemsetNodeGetParams, CUgraphNode, CUDA_MEMSET_NODE_PARAMS *)           \
    X(cuGraphNodeGetType, CUgraphNode, int *)                                       \
    X(cuKernelGetAttribute, int *, int, CUfunction, CUdevice)                       \
    X(cuKernelGetFunction, CUfunction *, CUfunction)                                \
    X(cuKernelGetLibrary, CUlibrary *, CUfunction)                                  \
    X(cuLibraryGetModule, CUmodule *, CUlibrary)                                    \
    X(cuMemAlloc_v2, CUdeviceptr *, size_t)                                         \
    X(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream)                  \
    X(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream)            \
    X(cuMemFree_v2, CUdeviceptr)                                                    \
    X(cuMemFreeHost, CUdeviceptr)                                                   \
    X(cuMemGetAddressRange_v2, CUdeviceptr *, size_t *, CUdeviceptr)                \
    X(cuMemGetInfo_v2, size_t *, size_t *)                                          \
    X(cuMemHostAlloc, void **, size_t, unsigned)                                    \
    X(cuMemHostGetDevicePointer_v2, CUdeviceptr *, void *, unsigned)                \
    X(cuMemHostRegister_v2, void *, size_t, unsigned)                               \
    X(cuMemsetD32Async, CUdeviceptr, unsigned, size_t, CUstream)                    \
    X(cuModuleGetFunction, CUfunction *, CUmodule, const char *)                    \
    X(cuModuleGetGlobal_v2, CUdeviceptr *, size_t *, CUmodule, const char *)        \
    X(cuModuleLoadDataEx, CUmodule *, const void *, unsigned, int *, void **)       \
    X(cuModuleUnload, CUmodule)                                                     \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, CUfunction, int, size_t)  \
    X(cuPointerGetAttributes, unsigned, int *, void **, CUdeviceptr)                \
    X(cuStreamCreateWithPriority, CUstream *, unsigned, int)                        \
    X(cuStreamGetCtx, CUstream, CUcontext *)                                        \
    X(cuStreamGetFlags, CUstream, unsigned *)                                       \
    X(cuStreamGetGreenCtx, CUstream, void **)                                       \
    X(cuStreamIsCapturing, CUstream, int *)                                         \
    X(cuStreamQuery, CUstream)                                                      \
    X(cuStreamSynchronize, CUstream)                                                \
    X(cuStreamWaitEvent, CUstream, CUevent, unsigned)                               \
    X(cuStreamWriteValue32_v2, CUstream, CUdeviceptr, uint32_t, unsigned)           \
    X(cuStreamWriteValue64_v2, CUstream, CUdeviceptr, uint64_t, unsigned)           \
    X(cuTensorMapEncodeTiled, void *, int, uint32_t, CUdeviceptr, const uint64_t *, \
      const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)     \
    X(cuThreadExchangeStreamCaptureMode, int *)

typedef struct {
#define X(name, ...) CUresult (*name)(__VA_ARGS__);
    DRIVER_CALLS(X)
#undef X
} Driver;
