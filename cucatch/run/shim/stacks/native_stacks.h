// Takes native stacks quickly enough for every launch.
#pragma once
#include "base/basics.h"

void native_stacks_start(void);
uint32_t native_stack_capture(uint64_t hint);
