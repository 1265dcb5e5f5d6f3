#include "kernels/kernels.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/map.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "kernels/plans.h"
#include "kernels/tensor_maps.h"
#include "kernels/twins.h"

#define PORTABLE_HANDLE 1  // in `kernels_by_handle`: a CUkernel, which has a function per context
static Map kernels_by_handle;
static Map sure_kernels;       // by context and handle
static Map plans_without_ptx;  // by image and versions: one serves all of its kernels
atomic_uint_fast64_t module_unloads;

static uint64_t current_context_identity(void) {
    uint64_t identity = 0;
    driver.cuCtxGetId(context_handle(), &identity);
    return identity;
}

static KnownKernel *meet_kernel(CUfunction function) {
    KnownKernel *kernel = zeroed(sizeof *kernel);
    const char *name = NULL;
    CUresult status = driver.cuFuncGetName(&name, function);
    if (status == CUDA_ERROR_NOT_FOUND)
        session_warn("checking needs a driver for CUDA 12.3 or later");
    status = status ?: driver.cuFuncGetModule(&kernel->module, function);
    name = name ?: "";
    kernel->name = strcpy(zeroed(strlen(name) + 1), name);
    kernel->function = function;
    kernel->context_handle = context_handle();
    kernel->context = current_context_identity();
    kernel->unchecked = OUTCOME_UNREADABLE;
    kernel->planned = status;
    kernel->id = kernel_variant(kernel, 0);
    kernel->selected = true;
    if (options.filter_names) session_ask(MESSAGE_SELECT, name, strlen(name), &kernel->selected, 1);
    map_set(&kernels_by_handle, (uintptr_t)function, (uintptr_t)kernel);
    return kernel;
}

static CompileRequest describe_kernel(CUfunction function) {
    int major = 0, minor = 0, driver_version = 0;
    CUdevice device = 0;
    driver.cuCtxGetDevice(&device);
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    driver.cuDriverGetVersion(&driver_version);
    return (CompileRequest){
        .ptx_version = function_attribute(function, CU_FUNC_ATTRIBUTE_PTX_VERSION),
        .binary_version = function_attribute(function, CU_FUNC_ATTRIBUTE_BINARY_VERSION),
        .device_version = 10 * major + minor,
        .driver_version = driver_version,
        .registers = function_attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS),
    };
}

static bool find_image(KnownKernel *kernel) {
    OUTSIDE_CAPTURE;
    context_current();  // so that a fault in it is seen at exit, whatever runs
    kernel->image = kernel->image ?: image_of(kernel->module, kernel->portable, kernel->name);
    kernel->request = describe_kernel(kernel->function);
    kernel->unchecked = kernel->image ? OUTCOME_NO_ANSWER : OUTCOME_NO_IMAGE;
    kernel->planned = !kernel->image;
    return kernel->image && image_describe(kernel->image, &kernel->request);
}

// Gives the lock up meanwhile, so several threads may ask. The first answer stands.
static bool fetch_plan(KnownKernel *kernel, Plan *plan) {
    uint64_t key = hash_bytes(0, &kernel->request, offsetof(CompileRequest, registers));
    const Plan *shared = (Plan *)map_get(&plans_without_ptx, key);
    if (shared) return *plan = *shared, !kernel->planned;
    size_t size;
    void *answer = kernel_compile(kernel, MESSAGE_PLAN, 0, &size);
    if (kernel->planned || !answer || !plan_parse(answer, size, plan)) return free(answer), false;
    if (!(plan->header.flags & PLAN_HAS_PTX))
        map_set(&plans_without_ptx, key,
                (uintptr_t)memcpy(zeroed(sizeof *plan), plan, sizeof *plan));
    return true;
}

void kernel_plan(KnownKernel *kernel) {
    if (kernel->planned || (!kernel->request.image && !find_image(kernel))) return;
    Plan plan = {0};
    if (!fetch_plan(kernel, &plan)) return;
    kernel->plan = plan;
    kernel->planned = true;
    kernel->unchecked = !(plan.header.flags & PLAN_HAS_PTX)    ? OUTCOME_NO_PTX
                        : !(plan.header.flags & PLAN_HAS_TWIN) ? OUTCOME_NO_TWIN
                                                               : OUTCOME_CHECKED;
    if (plan.header.flags & PLAN_READS_TENSOR_MAPS && !tensor_maps_are_understood())
        kernel->unchecked = OUTCOME_UNKNOWN_MAPS;
    kernel->id = kernel_variant(kernel, 0);
    TRACE("kernel %u: outcome %d, flags %#x, %u pointers: %s", kernel->id, kernel->unchecked,
          plan.header.flags, plan.header.pointers, kernel->name);
}

// A module can go in ways that we do not see, and the handle may then be used again.
static bool is_still_the_same(const KnownKernel *kernel) {
    const char *name;
    CUmodule module;
    return !driver.cuFuncGetModule(&module, kernel->function) && module == kernel->module &&
           !driver.cuFuncGetName(&name, kernel->function) && !strcmp(name, kernel->name) &&
           kernel->context == current_context_identity();
}

static KnownKernel *ask_driver_for_kernel(CUfunction handle, bool verify) {
    uint64_t found = map_get(&kernels_by_handle, (uintptr_t)handle);
    if (!found) found = (uintptr_t)kernel_of_twin(handle);
    CUfunction function = handle, resolved;
    if (found <= PORTABLE_HANDLE && !driver.cuKernelGetFunction(&resolved, handle)) {
        if (!found) map_set(&kernels_by_handle, (uintptr_t)handle, PORTABLE_HANDLE);
        function = resolved;
        found = map_get(&kernels_by_handle, (uintptr_t)function);
    } else if (found == PORTABLE_HANDLE) {
        return NULL;  // no context is current
    }
    KnownKernel *kernel = found > PORTABLE_HANDLE ? (KnownKernel *)found : NULL;
    // Before an unload has returned, another thread may get the same handles for other code.
    if (!kernel || image_is_unloading(kernel->image) ||
        (verify && (!kernel->unchecked || kernel->parameters) && !is_still_the_same(kernel)))
        kernel = meet_kernel(function);
    if (function != handle) kernel->portable = handle;
    return kernel;
}

// Each call of the driver costs more while the Sanitizer library is attached, but then we hear of
// every unload, and need not ask again until there has been one.
KnownKernel *kernel_find(CUfunction handle, bool verify) {
    uint64_t unloads = verify ? module_unloads : 0;
    if (!unloads) return ask_driver_for_kernel(handle, verify);
    uint64_t key = hash_word((uintptr_t)context_handle(), (uintptr_t)handle);
    KnownKernel *kernel = (KnownKernel *)map_get(&sure_kernels, key);
    if (kernel && kernel->sure_until == unloads && !image_is_unloading(kernel->image))
        return kernel;
    kernel = ask_driver_for_kernel(handle, verify);
    if (kernel && kernel->planned) kernel->sure_until = unloads;
    map_set(&sure_kernels, key, (uintptr_t)kernel);
    return kernel;
}

// Those of an image or of a context that has gone. Graphs may refer to them, so they stay
// allocated.
void kernels_forget(const Image *image, CUcontext context) {
    map_clear(&sure_kernels);
    FOR_ENTRIES(entry, kernels_by_handle) {
        KnownKernel *kernel = entry->value == PORTABLE_HANDLE ? NULL : (KnownKernel *)entry->value;
        bool is_gone = kernel && (context ? kernel->context_handle == context
                                          : image && kernel->image == image);
        if (is_gone) twins_drop(kernel, !context);
        // One that has no image may be of any.
        if (is_gone || !kernel || !kernel->image) entry->value = 0;
    }
}
