// Follows captures from their start. One ends with its call, its stream, or its context.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

void capturing_end(void *key);
void capturing_lose_stream(void *key);
void capturing_lose_context(CUcontext context);
void capturing_before_begin(void);
CUresult capturing_after_begin(CUresult status, CUstream stream);
