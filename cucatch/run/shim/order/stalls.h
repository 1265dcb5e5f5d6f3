// While cucatch compiles, or waits for an idle device, the streams get ahead of the host. That must
// not hide a race, so for as long again the work of those that were busy counts as unfinished.
#pragma once
#include "order/clocks.h"
#include "order/timelines.h"

uint64_t stall_begin(void);
void stall_end(uint64_t began);
bool stall_has_hurried(Point point);
void stalls_forget(void);
void stalls_catch_up(Timeline *timeline);
