// Carries out a launch plan: finds the arguments' bounds, tries the proof, and picks the kernel.
#include "hook.h"

typedef struct {
    KnownKernel *kernel;
    Outcome outcome;
    Call original, call;
    bool in_graph;
    Launch *record;  // awaits its stack
    // All in one block, which `parameters` starts.
    void **parameters;
    TwinHeader *header;
    Bounds *bounds;  // one for each of the plan's pointers
    uint8_t *packed;
} Decision;

static bool runs_twin(Outcome outcome) { return outcome <= OUTCOME_PARTIAL; }

void launch_count(uint32_t kernel, Outcome outcome) {
    __atomic_fetch_add(&journal->kernels[kernel].launches[outcome], 1, __ATOMIC_RELAXED);
}

// Gathers the arguments as the kernel will see them. Fails where the driver should refuse them.
bool launch_pack(const Plan *plan, const Call *call, uint8_t *packed) {
    if (!plan->header.parameters) return true;
    for (uint32_t i = 0; call->parameters && i < plan->header.parameters; i++) {
        if (!call->parameters[i]) return false;
        memcpy(packed + plan->parameters[i].offset, call->parameters[i], plan->parameters[i].size);
    }
    if (call->parameters) return true;
    const uint8_t *buffer = NULL;
    const size_t *size = NULL;
    for (void **option = call->extra; option && *option; option += 2) {
        if ((uintptr_t)*option == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) buffer = option[1];
        if ((uintptr_t)*option == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) size = option[1];
    }
    if (!buffer || !size) return false;
    for (uint32_t i = 0; i < plan->header.parameters; i++) {
        PlanParameter parameter = plan->parameters[i];
        if (parameter.offset >= *size) return false;
        memcpy(packed + parameter.offset, buffer + parameter.offset,
               smaller(parameter.size, *size - parameter.offset));
    }
    return true;
}

static void make_room(Decision *decision, const PlanHeader *plan) {
    size_t list = (plan->parameters + 1) * sizeof(void *), bounds = plan->pointers * sizeof(Bounds);
    decision->parameters = zeroed(list + sizeof(TwinHeader) + 2 * bounds + plan->parameter_bytes);
    decision->header = (TwinHeader *)((char *)decision->parameters + list);
    decision->bounds = (Bounds *)(decision->header + 1) + plan->pointers;
    decision->packed = (uint8_t *)(decision->bounds + plan->pointers);
}

// Returns whether a twin could consult the shadow map.
static bool find_bounds(Decision *decision) {
    const Plan *plan = &decision->kernel->plan;
    bool needs_shadow = plan->header.flags & PLAN_NEEDS_SHADOW;
    Bounds *passed = (Bounds *)(decision->header + 1);
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        uint64_t pointer;
        memcpy(&pointer, decision->packed + plan->pointers[i].offset, sizeof pointer);
        bool certain = plan->pointers[i].flags & POINTER_CERTAIN;
        Bounds bounds = bounds_of(pointer, certain, !(plan->header.flags & PLAN_NO_END_POINTERS));
        TRACE("  pointer %#lx: %#lx+%lu, info %#x", pointer, bounds.base, bounds.size, bounds.info);
        decision->bounds[i] = bounds;
        if (plan->pointers[i].flags & POINTER_PASSED) *passed++ = bounds;
        bool rootless = origin_of(bounds) == ORIGIN_MISSING || origin_of(bounds) == ORIGIN_FOREIGN;
        bool plausible = certain || may_be_device_address(pointer);
        needs_shadow |= (rootless && plausible) || bounds.info & INFO_LOOSE;
    }
    return needs_shadow;
}

static Outcome try_proof(Decision *decision, const Shape *shape) {
    Plan *plan = &decision->kernel->plan;
    if (!options.prove || !proof_holds(plan, decision->packed, shape, decision->bounds))
        return OUTCOME_CHECKED;
    if (plan->header.flags & PLAN_PROOF_COMPLETE) return OUTCOME_PROVED;
    return *plan->partial ? OUTCOME_PARTIAL : OUTCOME_CHECKED;
}

static Launch *record_launch(const Decision *decision, uint64_t stamp) {
    static uint64_t graph_nodes;
    Launch *record = decision->in_graph ? &journal->graph_nodes[graph_nodes++ % LAUNCHES]
                                        : &journal->launches[(stamp >> KERNEL_ID_BITS) % LAUNCHES];
    *record = (Launch){.stamp = stamp};
    for (uint32_t i = 0; i < smaller(decision->kernel->plan.header.pointers, LAUNCH_POINTERS); i++)
        record->allocations[i] = decision->bounds[i].info & INFO_INDEX_MASK;
    return record;
}

static Outcome switch_to_twin(Decision *decision, const Request *request, uint64_t stamp,
                              bool needs_shadow) {
    KnownKernel *kernel = decision->kernel;
    const Plan *plan = &kernel->plan;
    Twin *twin = decision->outcome == OUTCOME_PARTIAL ? &kernel->partial : &kernel->twin;
    if (!twin_prepare(kernel, twin, &request->shape, request->cooperative))
        return twin->function ? OUTCOME_TWIN_REFUSED : OUTCOME_TWIN_MISSING;
    DeviceContext *context = context_with_tables(plan->header.flags & PLAN_USES_HEAP);
    if (!context) return OUTCOME_NO_TABLES;
    if (plan->header.flags & PLAN_UNBOUNDED_STACK) context_raise_stack_limit(context);
    if (needs_shadow && !decision->in_graph) {  // a graph's turn comes when it is launched
        LOCKED(table_lock);
        if (!shadow_update(context)) return OUTCOME_NO_TABLES;
        context_order_after_updates(context, request->stream);
    }
    *decision->header = (TwinHeader){context->arena, stamp};
    for (uint32_t i = 0; i < plan->header.parameters; i++)
        decision->parameters[i] = decision->packed + plan->parameters[i].offset;
    decision->parameters[plan->header.parameters] = decision->header;
    decision->call = (Call){twin->function, decision->parameters, NULL};
    decision->record = record_launch(decision, stamp);
    return decision->outcome;
}

static bool is_selected(const KnownKernel *kernel) {
    static uint64_t matching_launches;
    if (!kernel->selected) return false;
    uint64_t number = matching_launches++;
    return number >= options.launch_skip && number - options.launch_skip < options.launch_count;
}

static void plan_launch(Decision *decision, const Request *request) {
    KnownKernel *kernel = decision->kernel;
    make_room(decision, &kernel->plan.header);
    if (!launch_pack(&kernel->plan, &request->call, decision->packed)) {
        decision->outcome = OUTCOME_UNREADABLE;
        return;
    }
    bool needs_shadow = false;
    if (decision->outcome == OUTCOME_CHECKED) {
        pthread_mutex_lock(&table_lock);
        uint64_t stamp = ++launch_number << KERNEL_ID_BITS | kernel->id;
        needs_shadow = find_bounds(decision);
        pthread_mutex_unlock(&table_lock);
        decision->outcome = try_proof(decision, &request->shape);
        if (runs_twin(decision->outcome))
            decision->outcome = switch_to_twin(decision, request, stamp, needs_shadow);
    }
    if (decision->in_graph)
        graph_note_node(kernel, decision->packed, decision->bounds, decision->outcome,
                        needs_shadow && runs_twin(decision->outcome));
}

static void decide(Decision *decision, const Request *request) {
    LOCKED(launch_lock);
    CUfunction handle = request->call.function;
    KnownKernel *kernel = decision->kernel = handle ? kernel_find(handle, true) : NULL;
    if (!kernel) return;
    if (handle == kernel->twin.function || handle == kernel->partial.function)
        decision->original.function = decision->call.function = kernel->function;  // from a graph
    decision->outcome = !is_selected(kernel)      ? OUTCOME_FILTERED
                        : kernel->unchecked       ? kernel->unchecked
                        : request->device_updated ? OUTCOME_DEVICE_UPDATED
                                                  : OUTCOME_CHECKED;
    if (!kernel->unchecked) plan_launch(decision, request);
}

bool is_captured(CUstream stream) {
    int status = 0;
    return captures_under_way && !driver.cuStreamIsCapturing(stream, &status) && status;
}

CUresult launch_submit(const Request *request, Submit submit, void *state) {
    Decision decision = {.outcome = OUTCOME_UNREADABLE,
                         .original = request->call,
                         .call = request->call,
                         .in_graph = request->is_node || is_captured(request->stream)};
    decide(&decision, request);
    if (decision.record) decision.record->stack = stack_capture();
    CUresult status = submit(&decision.call, state);
    if (status && runs_twin(decision.outcome)) {
        TRACE("the twin was refused with error %d", status);
        decision.outcome = OUTCOME_TWIN_REFUSED;
        status = submit(&decision.original, state);
    }
    uint32_t id = decision.kernel ? decision.kernel->id : 0;
    TRACE("launch of kernel %u%s: outcome %d, error %d", id, decision.in_graph ? " in a graph" : "",
          decision.outcome, status);
    if (!status && !decision.in_graph) launch_count(id, decision.outcome);
    free(decision.parameters);
    return decision.record || status ? logs_after(status) : status;
}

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
        .device_updated = has_attribute(config, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE),
    };
    return launch_submit(&request, submit_configured, &(ConfiguredLaunch){real, config});
}
