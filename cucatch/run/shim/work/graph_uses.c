#include "work/graph_uses.h"

#include "base/basics.h"
#include "base/map.h"
#include "memory/allocations.h"
#include "order/clocks.h"
#include "order/replay_uses.h"
#include "order/touches.h"
#include "table/entries.h"

enum { SOME_REPLAYS = 64 };

void graph_uses_drop(GraphUses *uses) {
    if (!uses || --uses->references) return;
    FOR_TOUCHES(touch, &uses->touches) allocation_drop(touch->allocation);
    free(uses->touches.more);
    map_clear(&uses->places);
    free(uses->heirs);
    free(uses->events);
    free(uses);
}

static void forget_past_replays(void) {
    size_t kept = 0;
    for (Replay **link = &open_replays, *replay; (replay = *link);) {
        if (!(kept < SOME_REPLAYS ? is_over : point_is_past)(replay->at)) {
            kept++;
            link = &replay->next;
            continue;
        }
        *link = replay->next;
        if (replay->uses->last == replay) replay->uses->last = NULL;
        graph_uses_drop(replay->uses);
        free(replay);
    }
}

static Replay *replay_in(GraphUses *uses, const Timeline *timeline) {
    if (uses->last && uses->last->at.timeline == timeline->number) return uses->last;
    forget_past_replays();
    for (Replay *replay = open_replays; replay; replay = replay->next)
        if (replay->uses == uses && replay->at.timeline == timeline->number) return replay;
    Replay *made = zeroed(sizeof *made);
    *made = (Replay){.next = open_replays, .uses = uses};
    uses->references++;
    return open_replays = made;
}

void graph_uses_note(GraphUses *uses, const Operation *operation, Timeline *timeline,
                     Suspicions *found) {
    for (size_t i = uses->heir_count; i--;) {
        const Touch *touch = touches_list(&uses->touches) + uses->heirs[i];
        Use use = use_of(touch, operation, timeline);
        if (!is_live(touch->allocation) || !uses_check(touch->allocation, &use, found))
            uses->heirs[i] = uses->heirs[--uses->heir_count];
    }
    if (!uses->touches.count || uses->reports_progress) return;
    Replay *replay = uses->last = replay_in(uses, timeline);
    replay->at = (Point){timeline->number, operation->tick};
    replay->operation =
        (Operation){.tick = operation->tick, .stack = operation->stack, .graph = uses};
    timeline->last_use = operation->tick;
    uses_exist = true;
}
