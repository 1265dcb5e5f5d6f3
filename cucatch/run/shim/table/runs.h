// Programs map or register one buffer in several steps, so adjacent ones share their bounds. Each
// run of them has an entry of its own for those, which makes a step cost the same in a long run.
// Under table_lock.
#pragma once
#include "base/basics.h"

void runs_join(uint32_t index);
void runs_leave(uint32_t index);
uint32_t runs_entry(uint32_t index);
