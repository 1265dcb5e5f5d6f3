// Puts the checks into a module's machine code, and takes them out again. Under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"
#include "kernels/known_kernel.h"

extern uint64_t patches_inserted;
bool patches_are_in(const DeviceContext *context, CUmodule module);
void patches_lose_module(CUmodule module);
void patches_lose_context(DeviceContext *context);
void patches_count_graph_use(CUmodule module, int change);
Outcome patches_obstacle(const DeviceContext *context, CUmodule module);
bool patches_fetch(DeviceContext *context, KnownKernel *kernel);
bool patches_insert(DeviceContext *context, CUmodule module);
bool patches_remove(DeviceContext *context, CUmodule module);
bool patches_remove_all(DeviceContext *context);
void patches_begin_graph(void);
void patches_end_graph(void);
