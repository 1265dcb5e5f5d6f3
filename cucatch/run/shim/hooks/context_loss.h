// Has every layer forget a context that has gone.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

void lose_context(CUcontext handle);
