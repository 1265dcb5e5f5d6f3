// Gets the device's records to `cucatch run` by the program's next synchronisation.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

Log *log_of(const DeviceContext *context);
CUdeviceptr log_open(DeviceContext *context);
void logs_note_reuse(uint64_t start, uint64_t end, uint64_t stamp);
void log_read_counts(DeviceContext *context);
void logs_drain(void);
void log_start_afresh(DeviceContext *context);
void logs_stop_watching(void);
bool logs_report(HostError error);
bool witness_is_given(uint32_t witness);
