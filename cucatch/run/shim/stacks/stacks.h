// Takes the caller's stack: Python's if it has one, else the native one.
#pragma once
#include "base/basics.h"

void stacks_start(void);
uint32_t stack_capture_for(const void *kernel);
uint32_t stack_capture(void);
uint32_t stack_capture_python(void);
