#include "order/races.h"

#include "base/basics.h"
#include "base/locks.h"
#include "base/session.h"
#include "device/logs.h"
#include "order/clocks.h"
#include "order/operation.h"
#include "order/progress.h"
#include "order/stalls.h"
#include "order/timelines.h"
#include "order/touches.h"

enum {
    GRACE_MICROSECONDS = 200,  // the host may hear from a stream a little before its crumb lands
    MOST_AWAITING = 64,
};

typedef enum { HARMLESS, RACES, AWAITS_WITNESS } Finding;

// Those whose kernels, which have no PTX, are yet to show that they use the block at all.
static Suspicion awaiting[MOST_AWAITING];
static atomic_size_t awaiting_count;

static Progress progress_after_grace(Point point) {
    bool may_have_told = point.tick <= timelines[point.timeline]->signalled;
    uint64_t until = may_have_told ? microseconds() + GRACE_MICROSECONDS : 0;
    Progress progress;
    while ((progress = progress_of(point)) == PROGRESS_UNDER_WAY && microseconds() < until)
        continue;
    return progress;
}

// A wait for a value, say, may be what orders the two. But where the host holds both back in the
// same way, it is only a gate, unless a callback after the old use may open it.
static bool may_be_ordered_unseen(const Suspicion *suspicion) {
    Point old = suspicion->old.at;
    unsigned waits = progress_open_waits(suspicion->new.at, &old);
    unsigned gates = waits ? progress_open_waits(old, NULL) & ~(1 << WAITING_FOR_DEVICE) : 0;
    if (timelines[old.timeline]->waits[WAITING_IN_CALLBACK].last > old.tick)
        gates &= ~(1 << WAITING_IN_CALLBACK);
    return waits & ~gates;
}

static bool is_shown(const Use *use) {
    return !use->witness || use->witness == WITNESS_MAP || witness_is_given(use->witness);
}

static bool is_awaited(const Suspicion *suspicion) {
    for (size_t i = 0; i < awaiting_count; i++)
        if (awaiting[i].old.witness == suspicion->old.witness &&
            awaiting[i].new.witness == suspicion->new.witness)
            return true;
    return awaiting_count == MOST_AWAITING;
}

static Finding judge_suspicion(const Suspicion *suspicion) {
    Point old = suspicion->old.at;
    if (is_over(old) || may_be_ordered_unseen(suspicion)) return HARMLESS;
    bool are_shown = is_shown(&suspicion->old) && is_shown(&suspicion->new);
    if (!are_shown && is_awaited(suspicion)) return HARMLESS;
    Progress progress = progress_after_grace(old);
    if (progress == PROGRESS_UNKNOWN) return HARMLESS;
    if (progress == PROGRESS_ENDED && !stall_has_hurried(old)) {
        timelines[old.timeline]->finished = old.tick;
        return HARMLESS;
    }
    return are_shown ? RACES : AWAITS_WITNESS;
}

static bool is_same_race(const Suspicion *a, const Suspicion *b) {
    return a->old.at.tick == b->old.at.tick && a->old.block.base == b->old.block.base &&
           a->allocation == b->allocation;
}

// A struct's unused fields may hold an earlier call's tensor map.
static bool has_idle_map(const Use *use) {
    return use->witness == WITNESS_MAP && session_map_use(use->what.kernel) != MAP_USE_SOME;
}

static void report_race(const Suspicion *race, bool is_captured) {
    if (has_idle_map(&race->old) || has_idle_map(&race->new)) return;
    EarlyReuse reuse = {race->old.what, race->old.block, race->new.what, race->new.block,
                        is_captured};
    session_ask(MESSAGE_EARLY_REUSE, &reuse, sizeof reuse, NULL, 0);
}

void races_judge(Suspicions found) {
    size_t races = 0;
    bool is_captured;
    {
        LOCKED(launch_lock);
        LOCKED(table_lock);
        is_captured = timelines[found.list->new.at.timeline]->capture;
        for (const Suspicion *each = found.list; each < found.list + found.count; each++) {
            bool is_known = false;
            for (size_t i = 0; i < races; i++) is_known |= is_same_race(&found.list[i], each);
            Finding finding = is_known ? HARMLESS : judge_suspicion(each);
            // A capture's kernels are never patched.
            if (finding == AWAITS_WITNESS && !is_captured) awaiting[awaiting_count++] = *each;
            if (finding != RACES) continue;
            uses_excuse(each);
            found.list[races++] = *each;
        }
    }
    if (races) logs_drain();  // so that reports come in the order of their causes
    for (size_t i = 0; i < races; i++) report_race(&found.list[i], is_captured);
    free(found.list);
}

// Takes one that has been shown. Those that have run without showing anything are dropped.
static bool take_shown(Suspicion *race) {
    LOCKED(table_lock);
    for (size_t i = awaiting_count; i--;) {
        *race = awaiting[i];
        bool has_run = point_is_past(race->old.at) && point_is_past(race->new.at);
        bool is_race = is_shown(&race->old) && is_shown(&race->new);
        if (is_race || has_run) awaiting[i] = awaiting[--awaiting_count];
        if (is_race) return true;
    }
    return false;
}

void races_report_shown(void) {
    for (Suspicion race; awaiting_count && take_shown(&race);) report_race(&race, false);
}
