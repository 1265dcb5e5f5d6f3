// The driver serves one such tool at a time. The library must be there before any context is made,
// so it cannot wait for the first kernel without PTX, and cannot come back once it has left.
#include "patching/sanitizer.h"

#include <dlfcn.h>
#include <link.h>

#include "base/locks.h"
#include "base/session.h"
#include "base/symbols.h"
#include "base/trace.h"
#include "device/contexts.h"
#include "kernels/kernels.h"
#include "patching/patches.h"
#include "patching/sanitizer_api.h"

static void *subscriber;
static _Thread_local CUdeviceptr patch_launch_given;
static _Thread_local bool was_delivered;
static char *library_path;  // null with `--machine-code none`; empty if there is no library
static atomic_bool attached, profiler_seen;
static const char *_Atomic why_absent = "the program started CUDA in a way that cucatch cannot see";

static const struct {
    const char *file, *problem;
} RIVALS[] = {
    {"libsanitizer-collection", "the program runs under compute-sanitizer"},
    {"libsanitizer-public", "the program uses NVIDIA's Sanitizer API itself"},
    {"libcuda-injection", "the program runs under Nsight Compute"},
    {"libToolsInjection", "the program runs under Nsight Systems"},
};

static __attribute__((constructor)) void read_library_path(void) {
    const char *path = getenv(PATCHER_VARIABLE);
    library_path = path ? strdup(path) : NULL;
}

// The library also tells of some events that were not asked for.
static void on_event(void *unused, int domain, uint32_t id, const void *data) {
    (void)unused;
    if (domain == SANITIZER_CB_DOMAIN_RESOURCE &&
        id == SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
        if (attached) module_unloads++;
        return patches_lose_module(((const Sanitizer_ResourceModuleData *)data)->module);
    }
    bool begins_launch = domain == SANITIZER_CB_DOMAIN_LAUNCH && id == SANITIZER_CBID_LAUNCH_BEGIN;
    if (!begins_launch || !patch_launch_given) return;
    const Sanitizer_LaunchData *launch = data;
    was_delivered = !sanitizer.sanitizerSetLaunchCallbackData(
        launch->launch_handle, launch->function, launch->stream_handle, patch_launch_given);
}

static int find_rival(struct dl_phdr_info *file, size_t size, void *problem) {
    (void)size;
    for (size_t i = 0; i < LENGTH(RIVALS) && strcmp(file->dlpi_name, library_path); i++) {
        if (!strstr(file->dlpi_name, RIVALS[i].file)) continue;
        *(const char **)problem = RIVALS[i].problem;
        return 1;
    }
    return 0;
}

// Like the next, it returns what stands in the way, if anything does.
static const char *load_library(void) {
    const char *problem = NULL;
    if (dl_iterate_phdr(find_rival, &problem)) return problem;
    if (getenv("CUDA_INJECTION64_PATH")) return "the program runs under another CUDA tool";
    if (!*library_path)
        return "NVIDIA's libsanitizer-public.so is in no toolkit or wheel here (cucatch's cu13 or "
               "cu12 extra brings it)";
    void *library = dlopen(library_path, RTLD_LAZY | RTLD_LOCAL);
    if (!library) return strdup(dlerror());
#define X(name, ...) \
    if (!(sanitizer.name = find_symbol(library, #name))) return "NVIDIA's library has no " #name;
    SANITIZER_CALLS(X)
#undef X
    sanitizer.SanitizerDetach = find_symbol(library, "SanitizerDetach");
    return NULL;
}

static const char *subscribe(void) {
    if (profiler_seen) return "a profiler has the driver's one place for tools";
    int status =
        sanitizer.sanitizerSubscribe(&subscriber, on_event, NULL)
            ?: sanitizer.sanitizerEnableCallback(true, subscriber, SANITIZER_CB_DOMAIN_RESOURCE,
                                                 SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING);
    TRACE("subscribed to %s: error %d", library_path, status);
    module_unloads = attached = !status;
    return status ? "NVIDIA's libsanitizer-public.so does not work with this driver" : NULL;
}

// After each cuInit. Loading takes the loader's lock, so it must not happen under ours.
void sanitizer_start(void) {
    static atomic_bool started;
    if (!library_path || started) return;
    const char *problem = load_library();
    LOCKED(launch_lock);
    if (!started) why_absent = problem ?: subscribe();
    started = true;
}

// Under launch_lock. Only a program that has a use for the library is told why it is not there.
bool sanitizer_is_attached(void) {
    const char *problem = attached || !library_path ? NULL : atomic_exchange(&why_absent, NULL);
    if (problem) session_warn("kernels without PTX go unchecked, as %s", problem);
    return attached;
}

// The library is quicker while it need not tell us of launches.
static void set_given(CUdeviceptr given) {
    static pthread_mutex_t givers_lock = PTHREAD_MUTEX_INITIALIZER;
    static int givers;
    patch_launch_given = given;
    LOCKED(givers_lock);
    if (given ? !givers++ : !--givers)
        sanitizer.sanitizerEnableCallback(given != 0, subscriber, SANITIZER_CB_DOMAIN_LAUNCH,
                                          SANITIZER_CBID_LAUNCH_BEGIN);
}

// What this thread's next launch passes to the patches.
void sanitizer_give(CUdeviceptr given) {
    was_delivered = false;
    set_given(given);
}

// After that launch. Returns whether it was passed.
bool sanitizer_take_back(void) {
    set_given(0);
    return was_delivered;
}

static bool unpatch_every_context(void) {
    bool done = true;
    FOR_CONTEXTS(context) {
        if (!context_enter(context->handle)) continue;
        done &= patches_remove_all(context);
        context_leave();
    }
    return done;
}

// CUPTI, which profilers are built on, asks the driver for its private calls as it starts.
void sanitizer_make_way_for(const void *caller) {
    Dl_info file;
    if (!library_path || !dladdr(caller, &file) || !strstr(file.dli_fname, "libcupti") ||
        atomic_exchange(&profiler_seen, true))
        return;
    LOCKED(launch_lock);
    if (!attached) return;
    if (sanitizer.SanitizerDetach && (!session_active() || unpatch_every_context())) {
        TRACE("detaching for a profiler");
        why_absent = "a profiler has started, and needs the driver's one place for tools";
        module_unloads = attached = false;
        if (!sanitizer.SanitizerDetach()) return;
    }
    session_warn(
        "a profiler is starting, but will see no kernel, as cucatch could not give up the "
        "driver's one place for tools: pass --machine-code none");
}
