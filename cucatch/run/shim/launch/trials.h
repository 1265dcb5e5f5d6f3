// Learns whether a launch was clean, without ever waiting for it. All under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

typedef enum { TRIAL_UNDER_WAY, TRIAL_CLEAN, TRIAL_SPOILED, TRIAL_LOST } TrialResult;

bool trial_open(DeviceContext *context, uint64_t number);
bool trial_follow(DeviceContext *context, uint64_t number, CUstream stream);
TrialResult trial_result(const DeviceContext *context, uint64_t number);
