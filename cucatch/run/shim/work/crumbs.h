// Gives each stream a trail, and drops crumbs on it where no launch does.
#pragma once
#include "base/driver_api.h"
#include "device/trails.h"
#include "order/timelines.h"

Trail *trail_of(CUcontext handle, CUstream stream);
void crumbs_mark(Timeline *timeline, CUstream stream);  // under no lock
