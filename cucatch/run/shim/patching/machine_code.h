// Decides what becomes of a launch without PTX, and prepares one that runs patched.
#pragma once
#include "base/driver_api.h"
#include "kernels/known_kernel.h"
#include "kernels/request.h"
#include "kernels/tensor_maps.h"
#include "order/touches.h"
#include "patching/sampling.h"

typedef struct {
    bool are_in;        // its module has patches, whether it is checked or not
    CUdeviceptr given;  // its PatchLaunch
    CUevent end;        // to record after it, if it is timed
    Survey survey;
    MapFindings maps;
} PatchedLaunch;

bool machine_code_covers(const KnownKernel *kernel);
void machine_code_find_touches(KnownKernel *kernel, const Request *request, uint32_t stack,
                               Touches *touches);
Outcome machine_code_decide(KnownKernel *kernel, const Request *request, Verdict *verdict,
                            PatchedLaunch *launch, Touches *touches);
bool machine_code_leave_out(KnownKernel *kernel);
void machine_code_note(const KnownKernel *kernel, const Shape *shape, PatchedLaunch *launch);
bool machine_code_give_up(KnownKernel *kernel);
