// Chooses which launches without PTX are checked: the first of each kind, and then as many as a
// share of the time pays for. All under launch_lock.
#pragma once
#include "base/driver_api.h"
#include "device/contexts.h"

typedef enum { TURN_NONE, TURN_FIRST, TURN_SAMPLE } Turn;

// A kernel, its shape, and where it is launched from.
typedef struct {
    uint64_t checked_kind;  // the last that was
    bool stale[];           // by word of its arguments: it has held a freed pointer
} Site;

// Launches of one kind are expected to touch the same offsets.
typedef struct {
    uint64_t site;
    uint64_t kind;  // the site, and the sizes of its buffers
    Turn turn;
} Survey;

Site *sampling_site(uint64_t key, size_t words);
Turn sampling_turn(const Site *site, uint64_t kind);
void sampling_note_checked(const Survey *survey);
void sampling_forget(void);
void sampling_charge(Turn turn, uint64_t spent);
bool sampling_make_ready(DeviceContext *context);
CUevent sampling_start_timing(DeviceContext *context, CUstream stream);
