#include "kernels/plans.h"

#include "base/driver_api.h"

static bool step_is_valid(const Plan *plan, uint32_t index) {
    PlanStep step = plan->steps[index];
    uint64_t a = step.a, bytes = plan->header.parameter_bytes;
    switch (step.step) {
    case STEP_CONSTANT: return true;
    case STEP_SIGNED:
    case STEP_UNSIGNED: return step.b <= 8 && a <= bytes && a + step.b <= bytes;
    case STEP_LAUNCH: return a < sizeof(Shape) / sizeof(unsigned);
    case STEP_OFFSET:
    case STEP_SIZE: return a < plan->header.pointers;
    case STEP_WRAP_SIGNED:
    case STEP_WRAP_UNSIGNED: return a < index;
    default: return a < index && step.b < index;
    }
}

static bool plan_is_valid(const Plan *plan) {
    const PlanHeader *header = &plan->header;
    bool valid = true;
    for (uint32_t i = 0; i < header->parameters; i++)
        valid &= (uint64_t)plan->parameters[i].offset + plan->parameters[i].size <=
                 header->parameter_bytes;
    for (uint32_t i = 0; i < header->pointers; i++)
        valid &= plan->pointers[i].offset + sizeof(uint64_t) <= header->parameter_bytes;
    for (uint32_t i = 0; i < header->steps; i++) valid &= step_is_valid(plan, i);
    for (const PlanTerm *term = plan->terms; term < plan->terms + header->terms; term++)
        valid &= term->size <= 8 && (uint64_t)term->offset + term->size <= header->parameter_bytes;
    for (uint32_t i = 0; i < header->conditions; i++) valid &= plan->conditions[i] < header->steps;
    return valid;
}

bool plan_parse(const uint8_t *data, size_t size, Plan *plan) {
    if (size < sizeof plan->header) return false;
    memcpy(&plan->header, data, sizeof plan->header);
    size_t at = sizeof plan->header;
#define TAKE(part) \
    (plan->part = (const void *)(data + at), at += plan->header.part * sizeof *plan->part)
    TAKE(parameters);
    TAKE(pointers);
    TAKE(steps);
    TAKE(terms);
    TAKE(conditions);
#undef TAKE
    if (at >= size || data[size - 1]) return false;
    plan->reason = (const char *)data + at;
    plan->variables = strchr(plan->reason, 0) + 1;
    plan->end = (const char *)data + size;
    return plan_is_valid(plan);
}
