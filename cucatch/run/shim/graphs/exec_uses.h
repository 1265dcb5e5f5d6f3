// Gathers what an instantiated graph's nodes use and wait for, and orders its replays. Under
// table_lock.
#pragma once
#include "graphs/exec.h"
#include "order/operation.h"

bool exec_uses_begin(Exec *exec, Operation *replay);
void exec_uses_end(Exec *exec, const Operation *replay, bool was_launched);
