// A replay is one operation, which uses all that its nodes do. That may be thousands of blocks, so
// a block learns of the replays that are under way only when it is freed. Under table_lock.
#pragma once
#include "base/driver_api.h"
#include "base/map.h"
#include "order/clocks.h"
#include "order/operation.h"
#include "order/touches.h"

typedef struct Replay {
    struct Replay *next;
    GraphUses *uses;
    Operation operation;  // the last in its stream
    Point at;
} Replay;

struct GraphUses {
    unsigned references;
    Touches touches;
    Map places;       // by allocation: one more than the index of its touch
    uint32_t *heirs;  // those of them that may still have inherited uses
    size_t heir_count;
    struct GraphEvent {
        CUevent event;
        bool is_recorded;
    } *events;
    size_t event_count;
    unsigned waits;
    bool reports_progress;  // the host or a stream may learn that a part of it has ended
    Replay *last;
};

extern Replay *open_replays;  // that may be under way
extern GraphUses *last_replayed;
extern uint64_t last_replayed_at;
void replay_uses_hand_over(uint32_t index);
bool replay_uses_may_overwrite(uint32_t index);
