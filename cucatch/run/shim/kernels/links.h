// Gives a twin that has just been loaded the addresses of its original's variables and functions.
// Under launch_lock, with the device idle.
#pragma once
#include "base/basics.h"
#include "device/contexts.h"
#include "kernels/known_kernel.h"

typedef struct {
    const Link *links;
    const char *image, *probe, *strings;
} TwinParts;

const char *links_fill(DeviceContext *context, const KnownKernel *kernel, const Twin *twin);

static inline TwinParts parts_of(const TwinImage *twin) {
    const Link *links = (const Link *)(twin + 1);
    const char *image = (const char *)(links + twin->links);
    const char *probe = image + round_up(twin->image_bytes, 8);
    return (TwinParts){links, image, probe, probe + round_up(twin->probe_bytes, 8)};
}
