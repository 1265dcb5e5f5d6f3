// Collects what a device has to tell after a wait, and at its end: records, races and faults.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

CUresult faults_after(CUresult status);
void log_finish(DeviceContext *context, bool wait);
void logs_at_exit(void);
