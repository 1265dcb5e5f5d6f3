// What the shim does, line by line, for CUCATCH_TRACE=1.
#pragma once
#include "base/basics.h"

extern bool tracing;
void trace_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define TRACE(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)
