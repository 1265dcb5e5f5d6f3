// Remembers clean launches by their keys: see `manifest.Fixed`. All under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"
#include "kernels/known_kernel.h"

typedef struct LaunchKey LaunchKey;
typedef enum { RECALL_NOTHING, RECALL_UNTRIED, RECALL_AWAITED, RECALL_CLEAN } Recall;

LaunchKey *remembered_key(KnownKernel *kernel, const uint8_t *packed, const Shape *shape,
                          const Bounds *bounds);
Recall remembered_recall(const LaunchKey *key);
void remembered_await(const LaunchKey *key, DeviceContext *context, uint64_t stamp,
                      CUstream stream);
