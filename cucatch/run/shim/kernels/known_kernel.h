// What is known of one kernel and its twins. Under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"
#include "kernels/images.h"
#include "kernels/plans.h"
#include "table/ranges.h"
#include "work/idle.h"

typedef struct {
    CUfunction function;
    CUmodule module;
    TwinImage *image;  // from when it arrives until it is loaded
    char *name;
    bool failed, unbounded_stack;
    int max_threads;
    uint64_t attributes_copied;
} Twin;

typedef struct {
    uint32_t id;
    Outcome unchecked;  // why it cannot be checked, or OUTCOME_CHECKED
    bool selected, planned;
    char *name;
    CUfunction function, portable;  // `portable` is the CUkernel that it was launched by, if any
    CUfunction named_in_node;       // what a graph node gave as its CUkernel; never looked into
    CUmodule module;
    Image *image;
    CUcontext context_handle;
    uint64_t context;
    uint64_t sure_until;  // it is still the same while `module_unloads` is this
    CompileRequest request;
    Plan plan;
    Twin twins[VARIANTS];
    Doubts doubts;  // of its VARIANT_DOUBTING twins: those of the first launch that had some
    uint64_t stale_fields;      // by pointer, modulo 64: it has led to freed memory
    uint32_t fruitless_trials;  // since one of its keys last came again
    PlanParameter *parameters;  // as the driver has them, once it has been asked
    uint32_t parameter_count;
    // Without PTX.
    uint64_t code, code_bytes;
    Piece *variables;  // where its module has those that its plan names, once that has been asked
    uint32_t variable_count;
    atomic_bool refuses_patches;  // the driver launches it only without them
    uint64_t plain_until;         // its module is not patched while `patches_inserted` is this
    _Atomic MapUse tensor_maps;
} KnownKernel;

enum { MOST_PARAMETER_BYTES = 1 << 15 };

uint32_t kernel_variant(KnownKernel *kernel, uint64_t difference);
uint32_t function_attribute(CUfunction function, int attribute);
void *kernel_compile(KnownKernel *kernel, Message kind, VariantFlag variant, size_t *size);
void kernel_learn_parameters(KnownKernel *kernel);
void kernel_learn_variables(KnownKernel *kernel);
Work work_of(const KnownKernel *kernel);

// Which of the kernel's twins a function is, or -1.
static inline int variant_of(const KnownKernel *kernel, CUfunction function) {
    for (int variant = 0; variant < (int)VARIANTS; variant++)
        if (function == kernel->twins[variant].function) return variant;
    return -1;
}

static inline bool is_twin(const KnownKernel *kernel, CUfunction function) {
    return variant_of(kernel, function) >= 0;
}
