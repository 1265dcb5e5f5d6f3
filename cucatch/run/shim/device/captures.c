#include "device/captures.h"

#include "base/driver.h"

atomic_int captures_under_way;
uint64_t captures_began_at;

pthread_key_t own_stream_key;

int capture_relax(void) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void capture_restore(int *mode) { driver.cuThreadExchangeStreamCaptureMode(mode); }

bool is_captured(CUstream stream) {
    int status = 0;
    return captures_under_way && !driver.cuStreamIsCapturing(stream, &status) && status;
}

// A thread's default stream goes by an odd number, which no handle is and no other thread gets.
void *stream_key(CUstream stream) {
    static atomic_uintptr_t threads;
    static _Thread_local void *own_stream;
    if (stream != CU_STREAM_PER_THREAD) return stream;
    if (!own_stream) pthread_setspecific(own_stream_key, own_stream = (void *)(2 * ++threads + 1));
    return own_stream;
}
