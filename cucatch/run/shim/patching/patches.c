// Either waits for the whole device and would spoil a capture, so it is done only on an idle one.
// A graph that was instantiated before a module was patched faults when it runs that module.
#include "patching/patches.h"

#include "base/basics.h"
#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"
#include "patching/sanitizer_api.h"
#include "work/idle.h"

typedef enum { PLAIN, PATCHED, UNPATCHABLE } ModuleState;

static pthread_mutex_t modules_lock = PTHREAD_MUTEX_INITIALIZER;  // for each context's `modules`
static Map nodes_by_module;  // by module: the nodes of instantiated graphs that run it
static atomic_int graphs_being_made;
uint64_t patches_inserted;

static const struct {
    int instruction;
    const char *callback;
} CALLBACKS[] = {
    {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, "__cucatch_on_access"},
    {SANITIZER_INSTRUCTION_MEMCPY_ASYNC, "__cucatch_on_copy"},
    {SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, "__cucatch_on_bulk_read"},
    {SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, "__cucatch_on_bulk_write"},
    {SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, "__cucatch_on_bulk_reduction"},
};

static ModuleState state_of(const DeviceContext *context, CUmodule module) {
    LOCKED(modules_lock);
    return map_get(&context->modules, (uintptr_t)module);
}

static void set_state(DeviceContext *context, CUmodule module, ModuleState state) {
    LOCKED(modules_lock);
    map_set(&context->modules, (uintptr_t)module, state);
}

bool patches_are_in(const DeviceContext *context, CUmodule module) {
    return state_of(context, module) == PATCHED;
}

// The driver calls this one, under any of our other locks or none.
void patches_lose_module(CUmodule module) {
    if (!session_active()) return;
    FOR_CONTEXTS(context)
        if (state_of(context, module)) set_state(context, module, PLAIN);
}

void patches_lose_context(DeviceContext *context) {
    LOCKED(modules_lock);
    map_clear(&context->modules);
}

// A null module stands for code that cannot be seen, and so may be any.
void patches_count_graph_use(CUmodule module, int change) {
    uint64_t key = (uintptr_t)module + 1;
    map_set(&nodes_by_module, key, map_get(&nodes_by_module, key) + change);
}

// OUTCOME_MACHINE_CODE unless there is a reason why a module cannot be patched now.
Outcome patches_obstacle(const DeviceContext *context, CUmodule module) {
    if (context->patches_refused || state_of(context, module) == UNPATCHABLE)
        return OUTCOME_PATCH_REFUSED;
    bool meets_graph = captures_under_way || graphs_being_made || map_get(&nodes_by_module, 1) ||
                       map_get(&nodes_by_module, (uintptr_t)module + 1);
    return meets_graph ? OUTCOME_NEAR_GRAPH : OUTCOME_MACHINE_CODE;
}

// Gives the lock up at first, while the callbacks are assembled for this device.
bool patches_fetch(DeviceContext *context, KnownKernel *kernel) {
    if (context->callbacks || context->patches_refused) return !context->patches_refused;
    size_t size;
    void *image = kernel_compile(kernel, MESSAGE_CALLBACKS, 0, &size);
    if (context->callbacks)
        free(image);  // another thread was quicker
    else
        context->callbacks = image;
    context->patches_refused |= !context->callbacks;
    return !context->patches_refused;
}

static bool load_callbacks(DeviceContext *context) {
    if (context->callbacks_loaded) return true;
    int status = sanitizer.sanitizerAddPatches(context->callbacks, context->handle);
    if (status)
        session_warn(
            "kernels without PTX go unchecked, as NVIDIA's libsanitizer-public.so would "
            "not load the checks (error %d)",
            status);
    context->patches_refused = status;
    return context->callbacks_loaded = !status;
}

// With the device idle, and no obstacle.
bool patches_insert(DeviceContext *context, CUmodule module) {
    if (!load_callbacks(context)) return false;
    int status = 0;
    for (size_t i = 0; i < LENGTH(CALLBACKS) && !status; i++) {
        status = sanitizer.sanitizerPatchInstructions(CALLBACKS[i].instruction, module,
                                                      CALLBACKS[i].callback);
        if (!status || CALLBACKS[i].instruction <= SANITIZER_INSTRUCTION_MEMCPY_ASYNC) continue;
        static bool warned;
        if (!warned)
            session_warn(
                "bulk copies in kernels without PTX go unchecked, as NVIDIA's "
                "libsanitizer-public.so is too old");
        warned = true;
        status = 0;
    }
    status = status ?: sanitizer.sanitizerPatchModule(module);
    TRACE("module %p patched: error %d", module, status);
    patches_inserted++;
    set_state(context, module, status ? UNPATCHABLE : PATCHED);
    return !status;
}

bool patches_remove(DeviceContext *context, CUmodule module) {
    if (!patches_are_in(context, module)) return true;
    if (captures_under_way || !device_await_idle(context)) return false;
    int status = sanitizer.sanitizerUnpatchModule(module);
    TRACE("module %p unpatched: error %d", module, status);
    if (!status) set_state(context, module, PLAIN);
    return !status;
}

static CUmodule any_patched(const DeviceContext *context) {
    LOCKED(modules_lock);
    FOR_ENTRIES(entry, context->modules)
        if (entry->value == PATCHED) return (CUmodule)entry->key;
    return NULL;
}

// Of the current context.
bool patches_remove_all(DeviceContext *context) {
    for (CUmodule module; context && (module = any_patched(context));)
        if (!patches_remove(context, module)) return false;
    return true;
}

// Takes the lock itself. Nothing is patched from now until the graph's modules have been counted.
void patches_begin_graph(void) {
    LOCKED(launch_lock);
    graphs_being_made++;
    patches_remove_all(context_current());
}

void patches_end_graph(void) { graphs_being_made--; }
