// Decides how each launch is checked, hands it to the driver, and counts it.
#pragma once
#include "base/driver_api.h"
#include "kernels/arguments.h"
#include "kernels/request.h"

typedef CUresult (*Submit)(const Call *call, void *state);

void launch_count(uint32_t kernel, Outcome outcome, const Verdict *verdict);
void launch_if_remembered(const Request *request, Submit submit, void *state);
CUresult launch_submit(const Request *request, Submit submit, void *state);
