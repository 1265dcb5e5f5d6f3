// The driver's calls that launch a kernel.
#include "base/driver_api.h"
#include "base/locks.h"
#include "device/contexts.h"
#include "device/graph_walk.h"
#include "hooks/hook.h"
#include "kernels/arguments.h"
#include "kernels/kernels.h"
#include "kernels/known_kernel.h"
#include "kernels/request.h"
#include "launch/launch.h"
#include "order/events.h"
#include "work/faults.h"

#define SHAPE_PARAMETERS                                                                   \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
        unsigned block_z, unsigned shared_bytes
#define SHAPE_ARGUMENTS grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes
#define SHAPE {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes}

typedef struct {
    void *real;
    CUlaunchConfig config;
    bool cooperative;
} DirectLaunch;

static CUresult submit_direct(const Call *call, void *state) {
    const DirectLaunch *launch = state;
    Shape s = launch->config.shape;
    if (launch->cooperative) {
        CUresult (*real)(CUfunction, SHAPE_PARAMETERS, CUstream, void **) = launch->real;
        return real(call->function, s.grid[0], s.grid[1], s.grid[2], s.block[0], s.block[1],
                    s.block[2], s.shared_bytes, launch->config.stream, call->parameters);
    }
    CUresult (*real)(CUfunction, SHAPE_PARAMETERS, CUstream, void **, void **) = launch->real;
    return real(call->function, s.grid[0], s.grid[1], s.grid[2], s.block[0], s.block[1], s.block[2],
                s.shared_bytes, launch->config.stream, call->parameters, call->extra);
}

static CUresult launch_directly(DirectLaunch launch, Call call, bool per_thread) {
    Request request = {.call = call,
                       .shape = launch.config.shape,
                       .stream = explicit_stream(launch.config.stream, per_thread),
                       .cooperative = launch.cooperative};
    return launch_submit(&request, submit_direct, &launch);
}

STREAM_HOOK(cuLaunchKernel, _ptsz, cuLaunchKernel, 4000, LATEST,
            (CUfunction function, SHAPE_PARAMETERS, CUstream stream, void **parameters,
             void **extra),
            (function, SHAPE_ARGUMENTS, stream, parameters, extra)) {
    DirectLaunch launch = {real, {.shape = SHAPE, .stream = stream}, false};
    return launch_directly(launch, (Call){function, parameters, extra}, per_thread);
}

STREAM_HOOK(cuLaunchCooperativeKernel, _ptsz, cuLaunchCooperativeKernel, 9000, LATEST,
            (CUfunction function, SHAPE_PARAMETERS, CUstream stream, void **parameters),
            (function, SHAPE_ARGUMENTS, stream, parameters)) {
    DirectLaunch launch = {real, {.shape = SHAPE, .stream = stream}, true};
    return launch_directly(launch, (Call){function, parameters, NULL}, per_thread);
}

typedef struct {
    CUresult (*real)(const CUlaunchConfig *, CUfunction, void **, void **);
    const CUlaunchConfig *config;
} ConfiguredLaunch;

static CUresult submit_configured(const Call *call, void *state) {
    const ConfiguredLaunch *launch = state;
    return launch->real(launch->config, call->function, call->parameters, call->extra);
}

static bool has_attribute(const CUlaunchConfig *config, int id) {
    for (unsigned i = 0; config->attributes && i < config->attribute_count; i++)
        if (config->attributes[i].id == id && config->attributes[i].value.enabled) return true;
    return false;
}

STREAM_HOOK(cuLaunchKernelEx, _ptsz, cuLaunchKernelEx, 11060, LATEST,
            (const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra),
            (config, function, parameters, extra)) {
    if (!config) return real(config, function, parameters, extra);
    Request request = {
        .call = {function, parameters, extra},
        .shape = config->shape,
        .stream = explicit_stream(config->stream, per_thread),
        .cooperative = has_attribute(config, CU_LAUNCH_ATTRIBUTE_COOPERATIVE),
        .steering = has_attribute(config, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
                        ? STEERS_ARGUMENTS
                        : 0,
    };
    CUresult status = launch_submit(&request, submit_configured, &(ConfiguredLaunch){real, config});
    for (unsigned i = 0; !status && config->attributes && i < config->attribute_count; i++) {
        int id = config->attributes[i].id;
        if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
            id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            event_note_record(config->attributes[i].value.event, request.stream);
    }
    return status;
}

// The oldest calls keep a kernel's arguments in the driver, so their launches can only be counted.
static CUresult after_old_launch(CUresult status, CUfunction function) {
    if (status) return faults_after(status);
    LOCKED(launch_lock);
    DeviceContext *context = context_current();
    if (context) context->has_trackless_work = true;
    const KnownKernel *kernel = kernel_find(function, true);
    launch_count(kernel ? kernel->id : 0, OUTCOME_OLD_LAUNCH_CALL, NULL);
    return status;
}

#define OLD_LAUNCH_HOOK(name, parameters, arguments)        \
    HOOK(name, name, 2000, LATEST, parameters, arguments) { \
        return after_old_launch(real arguments, function);  \
    }
OLD_LAUNCH_HOOK(cuLaunch, (CUfunction function), (function))
OLD_LAUNCH_HOOK(cuLaunchGrid, (CUfunction function, int width, int height),
                (function, width, height))
OLD_LAUNCH_HOOK(cuLaunchGridAsync, (CUfunction function, int width, int height, CUstream stream),
                (function, width, height, stream))

HOOK(cuLaunchCooperativeKernelMultiDevice, cuLaunchCooperativeKernelMultiDevice, 9000, LATEST,
     (CUDA_LAUNCH_PARAMS * launches, unsigned count, unsigned flags), (launches, count, flags)) {
    CUresult status = real(launches, count, flags);
    for (unsigned i = 0; !status && i < count; i++) after_old_launch(status, launches[i].function);
    return faults_after(status);
}
