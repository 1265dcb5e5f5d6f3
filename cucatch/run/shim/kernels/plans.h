// Reads a launch plan.
#pragma once
#include "base/basics.h"

typedef struct ProofCache ProofCache;

typedef struct {
    PlanHeader header;
    const PlanParameter *parameters;
    const PlanPointer *pointers;
    const PlanStep *steps;
    const PlanTerm *terms;
    const uint32_t *conditions;
    const char *reason;
    const char *variables, *end;  // names, each after the last one's NUL
    ProofCache *cache;
} Plan;

bool plan_parse(const uint8_t *data, size_t size, Plan *plan);
