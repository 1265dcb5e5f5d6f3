// Knows which launches were running when a device died, without ever waiting for one.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

typedef struct Trail Trail;
enum { MOST_TRAILS = 1 << 12 };  // in a context

void trail_orphan(void *key);
Trail *trail_find(DeviceContext *context, CUstream stream);
Trail *trail_add(DeviceContext *context, CUstream stream);
uint32_t trail_begin(Trail *trail, CUstream stream, Suspect launch, uint64_t tick);
void trail_end(Trail *trail, CUstream stream, uint32_t number, CUresult status);
void trail_mark(Trail *trail, CUstream stream, uint64_t tick);
uint64_t trail_marked(const Trail *trail);
uint64_t trail_reached(const Trail *trail);
void trails_tell_suspects(const DeviceContext *context);
void trails_lose_context(DeviceContext *context);
void trails_note_wait(void);
