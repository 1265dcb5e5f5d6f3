#include "base/trace.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

bool tracing;

static __attribute__((constructor)) void read_trace_variable(void) {
    /// Set to 1, it prints each allocation, each argument's bounds and each launch decision.
    const char *trace = getenv("CUCATCH_TRACE");
    tracing = trace && *trace && strcmp(trace, "0");
}

void trace_line(const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "cucatch[%d]: %s\n", getpid(), line);
}
