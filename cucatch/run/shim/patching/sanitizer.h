// Attaches NVIDIA's Sanitizer library to the driver, unless another tool needs its place.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

void sanitizer_start(void);
bool sanitizer_is_attached(void);
void sanitizer_give(CUdeviceptr given);
bool sanitizer_take_back(void);
void sanitizer_make_way_for(const void *caller);
