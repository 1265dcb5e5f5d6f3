// Tells a graph's nodes at which stamp they are replayed, so that the pointers which they load are
// judged as memory stood then: see `abi.ReplaySlot`. Under launch_lock and table_lock.
#pragma once
#include "base/driver_api.h"
#include "graphs/exec.h"
#include "launch/node_facts.h"

void replay_stamps_count(NodeFacts *facts, int change);
CUdeviceptr replay_stamps_prepare(Exec *exec, bool follows_last, uint64_t *stamp);
