// A graph's launch. A node keeps the bounds that it was made with, so each launch checks that those
// allocations are still there.
#pragma once
#include "base/driver_api.h"
#include "graphs/exec.h"
#include "order/operation.h"

typedef struct {
    Exec *exec;
    Operation operation;
    Suspect launch;
    CUdeviceptr stamp_place;
    uint64_t stamp;
    bool needs_quarantine;  // it uses freed memory, and would fault if the driver had that back
} GraphLaunch;

void replay_end(GraphLaunch *replay, CUresult status);
bool replay_prepare(CUgraphExec handle, GraphLaunch *replay);
