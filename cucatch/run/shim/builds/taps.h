// Gets between a program and NVRTC or nvJitLink. A process may hold several copies of each, or
// none, so each call goes to the copy that it would have reached, and a search for a library that
// is not loaded finds nothing.
#pragma once
#include "base/basics.h"

void *tap_by_symbol(void *handle, const char *symbol);
