// Reads the calling thread's Python frames, with or without the GIL.
#pragma once
#include "stacks/frames.h"

void python_start(void);
int python_frames(FrameHandle frames[MAX_FRAMES]);
HostFrame python_describe(FrameHandle frame);
