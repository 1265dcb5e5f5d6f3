// Tells when a context has no work under way. What asks or waits is under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

typedef enum { WORK_ENDS, WORK_UNKNOWN, WORK_MAY_WAIT } Work;  // for the host, or for other work

void work_note(Work work);
void work_begin(void);
void work_end(CUstream stream);
void work_before_capture(void);
void work_lose_context(CUcontext context);
bool device_becomes_idle(DeviceContext *context, uint64_t patience);
bool device_is_idle(DeviceContext *context);
bool device_await_idle(DeviceContext *context);
