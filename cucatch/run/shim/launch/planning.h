// Carries out a launch plan: finds the arguments' bounds, tries the proof, recalls launches like
// this one, and picks the original or a twin.
#pragma once
#include "device/contexts.h"
#include "device/trails.h"
#include "kernels/arguments.h"
#include "kernels/known_kernel.h"
#include "kernels/request.h"
#include "launch/remembered.h"
#include "order/operation.h"
#include "patching/machine_code.h"

typedef struct {
    KnownKernel *kernel;
    Verdict verdict;
    Call original, call;
    bool in_graph;
    DeviceContext *context;  // set if it runs a twin
    bool trusts_pointers;    // bounds may not be enough to keep one from faulting
    bool has_usual_doubts;   // its proof fails, but only where its kernel's first failed
    PatchedLaunch patched;
    Trail *trail;
    Operation operation;
    LaunchKey *key;  // set if it runs checks that a remembered launch would not
    // All in one block, which `parameters` starts, with the verdict's bounds.
    void **parameters;
    TwinHeader *header;
    uint8_t *packed;
} Decision;

void plan_launch(Decision *decision, const Request *request);
