// Whether streams are being captured, and how the shim's own calls keep out of that.
#pragma once
#include "base/basics.h"
#include "base/driver_api.h"

extern atomic_int captures_under_way;
extern uint64_t captures_began_at;    // under table_lock: the stamp when there last were none
extern pthread_key_t own_stream_key;  // holds a thread's `stream_key`, to be forgotten as it exits
int capture_relax(void);
void capture_restore(int *mode);
bool is_captured(CUstream stream);
void *stream_key(CUstream stream);

// Until the end of the block, the shim's own calls cannot spoil a stream capture.
#define OUTSIDE_CAPTURE int capture_mode __attribute__((cleanup(capture_restore))) = capture_relax()
