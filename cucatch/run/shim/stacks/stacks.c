#include "stacks/stacks.h"

#include "stacks/frames.h"
#include "stacks/native_stacks.h"
#include "stacks/python_frames.h"
#include "stacks/stack_store.h"

void stacks_start(void) {
    native_stacks_start();
    python_start();
}

uint32_t stack_capture_for(const void *kernel) {
    FrameHandle frames[MAX_FRAMES];
    int count = python_frames(frames);
    return count ? stack_store(frames, count) : native_stack_capture((uintptr_t)kernel);
}

uint32_t stack_capture(void) { return stack_capture_for(NULL); }

uint32_t stack_capture_python(void) {
    FrameHandle frames[MAX_FRAMES];
    return stack_store(frames, python_frames(frames));
}
