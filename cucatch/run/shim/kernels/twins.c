#include "kernels/twins.h"

#include <stdio.h>

#include "base/basics.h"
#include "base/driver.h"
#include "base/map.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "kernels/links.h"
#include "memory/quarantine.h"
#include "work/idle.h"

static Map kernels_by_twin;
static atomic_uint_fast64_t attribute_changes = 1;
uint64_t twins_loaded = 1;

// A twin for remembered launches is a spare: they can run another, so nothing waits to load it.
enum { PAUSE_MICROSECONDS = 100, SPARES_REST_MICROSECONDS = 5000 };

static Map waiting_spares;  // each one's kernel

// A graph may hold a twin that has been unloaded, so the handle may be another's by now.
KnownKernel *kernel_of_twin(CUfunction function) {
    KnownKernel *kernel = (KnownKernel *)map_get(&kernels_by_twin, (uintptr_t)function);
    const char *name;
    if (!kernel || driver.cuFuncGetName(&name, function)) return NULL;
    return strcmp(name, kernel->twins[variant_of(kernel, function)].name) ? NULL : kernel;
}

static void copy_attributes(const KnownKernel *kernel, CUfunction twin) {
    for (int attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
         attribute <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE; attribute++) {
        int wanted, present, of_portable;
        CUdevice device;
        if (attribute == CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET ||
            driver.cuFuncGetAttribute(&wanted, attribute, kernel->function) ||
            driver.cuFuncGetAttribute(&present, attribute, twin))
            continue;
        if (kernel->portable && !driver.cuCtxGetDevice(&device) &&
            !driver.cuKernelGetAttribute(&of_portable, attribute, kernel->portable, device) &&
            of_portable > wanted)
            wanted = of_portable;
        if (wanted == present) continue;
        CUresult status = driver.cuFuncSetAttribute(twin, attribute, wanted);
        TRACE("twin's attribute %d set to %d: error %d", attribute, wanted, status);
    }
}

static Outcome give_up(const KnownKernel *kernel, Twin *twin, const char *reason) {
    twin->failed = true;
    if (kernel->id) journal->kernels[kernel->id].failure = text_add(reason, strlen(reason));
    free(twin->image);
    twin->image = NULL;
    return OUTCOME_TWIN_FAILED;
}

// Returns what went wrong, if anything did.
static const char *load_module(DeviceContext *context, const KnownKernel *kernel, Twin *twin) {
    OUTSIDE_CAPTURE;
    TwinParts parts = parts_of(twin->image);
    CUfunction function = NULL;
    CUresult status =
        RETRYING(driver.cuModuleLoadDataEx(&twin->module, parts.image, 0, NULL, NULL))
            ?: driver.cuModuleGetFunction(&function, twin->module, parts.strings)
               ?: driver.cuFuncGetAttribute(&twin->max_threads,
                                            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
    TRACE("twin: error %d, at most %d threads: %s", status, twin->max_threads, parts.strings);
    static char refusal[96];
    const char *error = "an unknown error";
    if (status) driver.cuGetErrorName(status, &error);
    snprintf(refusal, sizeof refusal, "the driver would not load its twin (%s)", error);
    const char *problem = status ? refusal : links_fill(context, kernel, twin);
    if (!problem) twin->function = function;
    if (problem && twin->module) driver.cuModuleUnload(twin->module);
    return problem;
}

// On an idle device.
static Outcome install_twin(DeviceContext *context, KnownKernel *kernel, Twin *twin) {
    const char *problem = load_module(context, kernel, twin), *name = parts_of(twin->image).strings;
    if (problem && !map_get(&waiting_spares, (uintptr_t)twin))
        session_warn("%.200s runs unchecked: %s", kernel->name, problem);
    if (problem) return give_up(kernel, twin, problem);
    twin->name = strcpy(zeroed(strlen(name) + 1), name);
    twin->unbounded_stack = twin->image->unbounded_stack;
    free(twin->image);
    twin->image = NULL;
    map_set(&kernels_by_twin, (uintptr_t)twin->function, (uintptr_t)kernel);
    twins_loaded++;
    return OUTCOME_CHECKED;
}

static void install_spares(void) {
    DeviceContext *context = context_current();
    if (!device_is_idle(context)) return;
    bool has_others = false;
    FOR_ENTRIES(entry, waiting_spares) {
        KnownKernel *kernel = (KnownKernel *)entry->value;
        Twin *twin = (Twin *)entry->key;
        if (twin->image && kernel->context == context->identity)
            install_twin(context, kernel, twin);
        has_others |= twin->image != NULL;
    }
    if (!has_others) map_clear(&waiting_spares);
}

// Before a launch. After a pause in launches, the program may well have waited for the device.
void twins_load_spares(void) {
    static uint64_t last_call, resting_until;
    if (!waiting_spares.used) return;
    uint64_t now = microseconds();
    if (now - last_call >= PAUSE_MICROSECONDS && now >= resting_until) {
        install_spares();
        if (waiting_spares.used) resting_until = now + SPARES_REST_MICROSECONDS;
    }
    last_call = now;
}

static Outcome load_twin(KnownKernel *kernel, VariantFlag variant) {
    Twin *twin = &kernel->twins[variant];
    if (map_get(&waiting_spares, (uintptr_t)twin)) return OUTCOME_DEVICE_BUSY;
    if (!twin->image && !twin->failed) {
        size_t size;
        TwinImage *answer = kernel_compile(kernel, MESSAGE_TWIN, variant, &size);
        // Another thread may have been quicker.
        if (twin->image || twin->function || twin->failed)
            free(answer);
        else
            twin->image = answer;
    }
    if (twin->function) return OUTCOME_CHECKED;
    if (!twin->image) return twin->failed ? OUTCOME_TWIN_FAILED : OUTCOME_NO_ANSWER;
    const char *name = parts_of(twin->image).strings;
    if (!twin->image->image_bytes) return give_up(kernel, twin, name);
    if (variant & VARIANT_REMEMBERED) {
        map_set(&waiting_spares, (uintptr_t)twin, (uintptr_t)kernel);
        install_spares();
        return twin->function ? OUTCOME_CHECKED : OUTCOME_DEVICE_BUSY;
    }
    DeviceContext *context = context_current();
    if (!context) return OUTCOME_NO_TABLES;
    if (!device_await_idle(context)) return OUTCOME_DEVICE_BUSY;
    return install_twin(context, kernel, twin);
}

static bool fits_cooperatively(CUfunction twin, const Shape *shape, int threads) {
    int per_processor, processors;
    CUdevice device;
    if (driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, twin, threads,
                                                           shape->shared_bytes) ||
        driver.cuCtxGetDevice(&device) ||
        driver.cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device))
        return true;  // the launch will tell
    uint64_t blocks = (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
    return blocks <= (uint64_t)per_processor * processors;
}

// OUTCOME_CHECKED if the twin should launch. It is best to know beforehand: a refusal can end a
// capture. At a twin's first use, this gives the lock up for a while.
Outcome twin_prepare(KnownKernel *kernel, VariantFlag variant, const Shape *shape,
                     bool cooperative) {
    Twin *twin = &kernel->twins[variant];
    Outcome outcome = twin->function ? OUTCOME_CHECKED : load_twin(kernel, variant);
    if (outcome != OUTCOME_CHECKED) return outcome;
    uint64_t changes = attribute_changes;
    if (twin->attributes_copied != changes) copy_attributes(kernel, twin->function);
    twin->attributes_copied = changes;
    uint64_t threads = (uint64_t)shape->block[0] * shape->block[1] * shape->block[2];
    bool fits = threads <= (uint64_t)twin->max_threads &&
                (!cooperative || fits_cooperatively(twin->function, shape, threads));
    return fits ? OUTCOME_CHECKED : OUTCOME_TWIN_REFUSED;
}

// Without `unload`, the driver has done that already.
void twins_drop(KnownKernel *kernel, bool unload) {
    for (Twin *twin = kernel->twins; twin < kernel->twins + VARIANTS; twin++) {
        map_set(&kernels_by_twin, (uintptr_t)twin->function, 0);
        if (unload && twin->function && context_enter(kernel->context_handle)) {
            OUTSIDE_CAPTURE;
            // Like a load, an unload waits for the device. A module that stays costs only memory.
            if (device_is_idle(context_current())) driver.cuModuleUnload(twin->module);
            context_leave();
        }
        free(twin->image);
        free(twin->name);
        *twin = (Twin){.failed = true};
    }
}

// Of any kernel: each twin copies its original's again before its next launch.
CUresult twins_after_attribute_change(CUresult status) {
    attribute_changes++;
    return status;
}
