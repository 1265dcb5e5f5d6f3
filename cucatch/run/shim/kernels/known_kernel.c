#include "kernels/known_kernel.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "order/stalls.h"

static Map kernel_ids;

// The same code keeps its id in every context, and when it is loaded again. With a `difference` it
// gets another, so that the device can tell some of its launches apart.
uint32_t kernel_variant(KnownKernel *kernel, uint64_t difference) {
    const char *name = kernel->name, *reason = kernel->plan.reason ?: "";
    uint64_t key = hash_bytes(kernel->plan.header.digest ^ difference, name, strlen(name));
    key = hash_bytes(key, reason, strlen(reason));
    uint32_t id = map_get(&kernel_ids, key);
    if (id || journal->kernels_used == KERNELS) return id;
    id = journal->kernels_used;
    journal->kernels[id] = (Kernel){
        .name = text_add(name, strlen(name)),
        .reason = *reason ? text_add(reason, strlen(reason)) : 0,
        .digest = kernel->plan.header.digest,
    };
    journal->kernels_used++;
    map_set(&kernel_ids, key, id);
    return id;
}

uint32_t function_attribute(CUfunction function, int attribute) {
    int value = 0;
    driver.cuFuncGetAttribute(&value, attribute, function);
    return value;
}

// Other threads go on while the compiler works. The caller frees the answer, if there is one.
void *kernel_compile(KnownKernel *kernel, Message kind, VariantFlag variant, size_t *size) {
    size_t length = strlen(kernel->name);
    CompileRequest *request = zeroed(sizeof *request + length);
    *request = kernel->request;
    request->variant = variant;
    if (variant & VARIANT_DOUBTING) request->doubts = kernel->doubts;
    memcpy(request + 1, kernel->name, length);
    uint64_t stall = stall_begin();
    UNLOCKED(launch_lock);
    void *answer = session_compile(kind, request, sizeof *request + length, size);
    stall_end(stall);
    free(request);
    return answer;
}

void kernel_learn_parameters(KnownKernel *kernel) {
    if (kernel->parameters) return;
    kernel->parameters = zeroed(0);
    for (size_t offset, size, i = 0;
         !driver.cuFuncGetParamInfo(kernel->function, i, &offset, &size) &&
         offset + size <= MOST_PARAMETER_BYTES;
         kernel->parameter_count = ++i) {
        kernel->parameters = resized(kernel->parameters, (i + 1) * sizeof *kernel->parameters);
        kernel->parameters[i] = (PlanParameter){offset, size};
    }
}

void kernel_learn_variables(KnownKernel *kernel) {
    const Plan *plan = &kernel->plan;
    if (kernel->variables || plan->variables == plan->end) return;
    kernel->variables = zeroed(PLAN_VARIABLES * sizeof *kernel->variables);
    const char *name = plan->variables;
    for (; name < plan->end && kernel->variable_count < PLAN_VARIABLES; name += strlen(name) + 1) {
        CUdeviceptr start;
        size_t size;
        if (driver.cuModuleGetGlobal_v2(&start, &size, kernel->module, name)) continue;
        kernel->variables[kernel->variable_count++] = (Piece){.start = start, .end = start + size};
    }
}

Work work_of(const KnownKernel *kernel) {
    uint32_t flags = kernel ? kernel->plan.header.flags : 0;
    if (flags & PLAN_MAY_WAIT) return WORK_MAY_WAIT;
    return flags & PLAN_ENDS ? WORK_ENDS : WORK_UNKNOWN;
}
