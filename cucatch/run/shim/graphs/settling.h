// Lets a graph's nodes drop their fixed checks, once a launch or a replay has shown them clean.
#pragma once
#include "base/driver_api.h"
#include "graphs/exec.h"

void settling_before_replay(CUgraphExec handle, Exec *exec);  // under launch_lock
void settling_after_replay(CUgraphExec handle, CUstream stream);
