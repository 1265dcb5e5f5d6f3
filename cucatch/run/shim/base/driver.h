// The driver's own functions, for the calls that the shim makes for itself.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

extern Driver driver;
void driver_find_calls(void *library);
bool driver_has(const void *call);
bool ends_the_context(CUresult status);
