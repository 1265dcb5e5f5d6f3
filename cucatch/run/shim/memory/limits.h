// Checked code needs more stack and more heap than the program asked for. It gets them, and the
// program goes on seeing its own limits. Under launch_lock.
#pragma once
#include "device/contexts.h"

bool limits_raise_stack(DeviceContext *context);
void limits_raise_heap(DeviceContext *context);
