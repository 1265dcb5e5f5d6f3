#include "kernels/arguments.h"

#include "kernels/plans.h"

// Where the program has a parameter's value. Null where the driver should refuse the arguments.
Bytes launch_argument(const Call *call, uint32_t index, PlanParameter parameter) {
    if (call->parameters) return (Bytes){call->parameters[index], parameter.size};
    const uint8_t *buffer = NULL;
    const size_t *size = NULL;
    for (void **option = call->extra; option && *option; option += 2) {
        if ((uintptr_t)*option == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) buffer = option[1];
        if ((uintptr_t)*option == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) size = option[1];
    }
    if (!buffer || !size || parameter.offset >= *size) return (Bytes){0};
    return (Bytes){buffer + parameter.offset, smaller(parameter.size, *size - parameter.offset)};
}

// Gathers the arguments as the kernel will see them.
bool launch_pack(KnownKernel *kernel, const Call *call, uint8_t *packed) {
    const Plan *plan = &kernel->plan;
    if (plan->header.parameters && !call->parameters) kernel_learn_parameters(kernel);
    for (uint32_t i = 0; i < plan->header.parameters; i++) {
        PlanParameter given = plan->parameters[i];
        // ptxas aligns a parameter in its bank, and so moves one that needs more than 16 bytes.
        if (i < kernel->parameter_count) given.offset = kernel->parameters[i].offset;
        Bytes value = launch_argument(call, i, given);
        if (!value.data) return false;
        memcpy(packed + plan->parameters[i].offset, value.data, value.size);
    }
    return true;
}
