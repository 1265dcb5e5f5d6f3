#include "order/replay_uses.h"

#include "order/timelines.h"
#include "order/uses.h"
#include "table/entries.h"

Replay *open_replays;
GraphUses *last_replayed;
uint64_t last_replayed_at;

// For a block that is being freed.
void replay_uses_hand_over(uint32_t index) {
    for (const Replay *replay = open_replays; replay; replay = replay->next) {
        uint64_t place = is_over(replay->at) ? 0 : map_get(&replay->uses->places, index);
        if (!place) continue;
        Use use = use_of(touches_list(&replay->uses->touches) + place - 1, &replay->operation,
                         timelines[replay->at.timeline]);
        uses_add(index, &use);
    }
}

// Whether the last graph to run since a block was made is one that is not known to use it.
bool replay_uses_may_overwrite(uint32_t index) {
    return last_replayed && last_replayed_at >= allocation(index)->born &&
           !map_get(&last_replayed->places, index);
}
