// Puts each distinct frame and stack into the journal once, so that a repeat costs one look-up.
#pragma once
#include "stacks/frames.h"

uint32_t stack_store(const FrameHandle *frames, int count);
