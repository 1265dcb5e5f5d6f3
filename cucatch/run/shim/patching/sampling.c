// Samples come in bursts, since the first one pays for bringing the tables up to date. The kinds
// take turns, so that a frequent one does not crowd out the others.
#include "patching/sampling.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/map.h"
#include "base/session.h"
#include "device/captures.h"
#include "work/idle.h"

enum {
    /// Samples may take 1/{} of the time. A long wait for the device counts only a tenth, so they
    /// can cost more.
    TIME_SHARE = 100,
    /// Samples come in bursts of {:microseconds}.
    BURST_MICROSECONDS = 10000,
    LONGEST_PAUSE = 20000,  // a program that stops launching earns no more
    SHORT_WAIT = 1000,
    /// A sample waits at most {:microseconds} for an idle device.
    LONGEST_PATIENCE = 2000000,
    MOST_SITES = 1 << 17,
    MOST_KINDS = 1 << 20,
};

static Map sites;
static Map rounds;  // by kind of launch: the round in which it was last checked
static uint64_t this_round = 2, passed_over;
static int64_t credit = BURST_MICROSECONDS;
static bool bursting;

// Valid until the lock is given up.
Site *sampling_site(uint64_t key, size_t words) {
    Site *site = (Site *)map_get(&sites, key);
    if (site) return site;
    if (sites.used >= MOST_SITES) sampling_forget();
    site = zeroed(sizeof *site + words);
    map_set(&sites, key, (uintptr_t)site);
    return site;
}

Turn sampling_turn(const Site *site, uint64_t kind) {
    if (kind != site->checked_kind && !map_get(&rounds, kind)) return TURN_FIRST;
    static uint64_t earned_until;
    uint64_t now = microseconds();
    earned_until = larger(earned_until, now - smaller(now, LONGEST_PAUSE));
    credit += (now - earned_until) / TIME_SHARE;
    earned_until = now - (now - earned_until) % TIME_SHARE;
    if (credit > BURST_MICROSECONDS) credit = BURST_MICROSECONDS;
    bursting = credit == BURST_MICROSECONDS || (bursting && credit > 0);
    if (!bursting) return TURN_NONE;
    uint64_t last_checked = map_get(&rounds, kind);
    if (last_checked == this_round && ++passed_over < rounds.used) return TURN_NONE;
    this_round += last_checked == this_round;
    passed_over = 0;
    return TURN_SAMPLE;
}

void sampling_note_checked(const Survey *survey) {
    if (options.checks_all_machine_code) return;
    if (rounds.used >= MOST_KINDS) map_clear(&rounds);
    Site *site = (Site *)map_get(&sites, survey->site);
    if (site) site->checked_kind = survey->kind;
    map_set(&rounds, survey->kind, survey->turn == TURN_SAMPLE ? this_round : 1);
}

void sampling_forget(void) {
    FOR_ENTRIES(entry, sites) free((void *)entry->value);
    map_clear(&sites);
    map_clear(&rounds);
}

// First launches are checked whatever they cost, and their patches removed, so that only puts the
// next burst or two off.
void sampling_charge(Turn turn, uint64_t spent) {
    int64_t most = credit + BURST_MICROSECONDS;
    if (turn != TURN_SAMPLE) spent = most > 0 ? smaller(spent, most) : 0;
    credit -= spent;
}

// Waits for the device and pays for the last sample's kernel. Returns whether to take another.
bool sampling_make_ready(DeviceContext *context) {
    static uint64_t patience = BURST_MICROSECONDS;
    uint64_t start = microseconds();
    bool is_idle = device_becomes_idle(context, patience);
    uint64_t waited = microseconds() - start;
    if (!is_idle) patience = smaller(2 * patience, LONGEST_PATIENCE);
    // The device was doing the program's work, so a long wait that ends loses only the host's lead.
    if (is_idle && waited > SHORT_WAIT) credit += (waited - SHORT_WAIT) * 9 / 10;
    if (!is_idle || !context->sample_is_timed) return is_idle;
    float milliseconds = BURST_MICROSECONDS / 1000;
    OUTSIDE_CAPTURE;
    driver.cuEventElapsedTime(&milliseconds, context->sample_start, context->sample_end);
    context->sample_is_timed = false;
    credit -= milliseconds * 1000;
    return credit > 0;
}

// Returns the event to record after the launch.
CUevent sampling_start_timing(DeviceContext *context, CUstream stream) {
    if (!context->sample_end) {
        driver.cuEventCreate(&context->sample_start, 0);
        driver.cuEventCreate(&context->sample_end, 0);
    }
    context->sample_is_timed = true;
    driver.cuEventRecord(context->sample_start, stream);
    return context->sample_end;
}
