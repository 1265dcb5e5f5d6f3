// Reads a kernel's launch plan out of its module, and hands the module's bundle to `cucatch run`.
#include <stdio.h>

#include "shim.h"

typedef struct {
    size_t size;
    uint8_t plans[];
} Bundle;

static Map bundles;       // by digest
static Map modules_sent;  // by Manifest.module, plus one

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
    TAKE(conditions);
#undef TAKE
    const char **strings[] = {&plan->twin, &plan->partial, &plan->reason};
    for (size_t i = 0; i < LENGTH(strings); i++) {
        if (at >= size || !memchr(data + at, 0, size - at)) return false;
        *strings[i] = (const char *)data + at;
        at += strlen(*strings[i]) + 1;
    }
    return plan_is_valid(plan);
}

static Bundle *read_bundle(DeviceContext *context, CUmodule module, uint32_t identity) {
    char name[sizeof BUNDLE_PREFIX + 8];
    snprintf(name, sizeof name, BUNDLE_PREFIX "%08x", identity);
    CUdeviceptr address;
    size_t size;
    if (driver.cuModuleGetGlobal_v2(&address, &size, module, name) || size < sizeof(BundleHeader))
        return NULL;
    Bundle *bundle = zeroed(sizeof *bundle + size);
    BundleHeader *header = (BundleHeader *)bundle->plans;
    if (!context_read(context, bundle->plans, address, size) || header->version != PLAN_VERSION ||
        header->text_offset > size || header->text_offset < sizeof *header) {
        free(bundle);
        return NULL;
    }
    session_ask(MESSAGE_BUNDLE, bundle->plans, size, NULL, 0);
    map_set(&modules_sent, identity + 1UL, true);
    uint64_t digest = header->digest;
    bundle->size = header->text_offset;
    bundle = resized(bundle, sizeof *bundle + bundle->size);
    map_set(&bundles, digest, (uintptr_t)bundle);
    return bundle;
}

// For code that was linked in from a module of which no kernel has been launched.
void plan_send_bundle(DeviceContext *context, CUmodule module, uint32_t identity) {
    OUTSIDE_CAPTURE;
    if (!map_get(&modules_sent, identity + 1UL)) read_bundle(context, module, identity);
}

// Returns OUTCOME_CHECKED if the plan has a twin, or else why the kernel cannot be checked.
Outcome plan_find(CUmodule module, const char *kernel, Plan *plan) {
    char *name = zeroed(strlen(kernel) + sizeof LOCATOR_SUFFIX);
    strcat(strcpy(name, kernel), LOCATOR_SUFFIX);
    CUdeviceptr address;
    size_t size;
    CUresult status = driver.cuModuleGetGlobal_v2(&address, &size, module, name);
    free(name);
    if (status) {
        TRACE("no plan (error %d) for %s", status, kernel);
        return OUTCOME_NO_PLAN;
    }
    Locator locator;
    if (size != sizeof locator) return OUTCOME_OTHER_VERSION;
    DeviceContext *context = context_current();
    if (!context_read(context, &locator, address, size)) return OUTCOME_UNREADABLE;
    if (locator.magic != PLAN_MAGIC || locator.version != PLAN_VERSION)
        return OUTCOME_OTHER_VERSION;
    Bundle *bundle =
        (Bundle *)map_get(&bundles, locator.digest) ?: read_bundle(context, module, locator.module);
    if (!bundle || locator.offset % 8 || locator.offset > bundle->size ||
        !plan_parse(bundle->plans + locator.offset, bundle->size - locator.offset, plan))
        return OUTCOME_UNREADABLE;
    plan->digest = ((BundleHeader *)bundle->plans)->digest;
    return *plan->twin ? OUTCOME_CHECKED : OUTCOME_NO_TWIN;
}
