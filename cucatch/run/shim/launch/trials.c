// A twin on trial marks its slot in host memory if any inline test fails, and its stream writes the
// launch's number there once it has ended. A mark by the slot's earlier user only costs a trial.
#include "launch/trials.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/locks.h"

struct TrialOwner {
    uint64_t number;
    bool is_followed;  // its stream will say when it has ended
};

static size_t slot_of(uint64_t number) { return number % TRIAL_SLOTS; }

static volatile Trial *trial_of(const DeviceContext *context, uint64_t number) {
    return &((Log *)context->records)->trials[slot_of(number)];
}

static bool has_ended(const DeviceContext *context, uint64_t number) {
    return __atomic_load_n(&trial_of(context, number)->ended, __ATOMIC_ACQUIRE) == (uint32_t)number;
}

// Before the launch. False if its slot is still in use.
bool trial_open(DeviceContext *context, uint64_t number) {
    if (context->closing) return false;
    if (!context->trial_owners) context->trial_owners = zeroed(TRIAL_SLOTS * sizeof(TrialOwner));
    TrialOwner *owner = &context->trial_owners[slot_of(number)];
    if (owner->is_followed && !has_ended(context, owner->number)) return false;
    *owner = (TrialOwner){number, false};
    *trial_of(context, number) = (Trial){.ended = ~number};
    return true;
}

static TrialOwner *owner_named(const DeviceContext *context, uint64_t number) {
    if (!context->trial_owners || context->closing) return NULL;
    TrialOwner *owner = &context->trial_owners[slot_of(number)];
    return owner->number == number ? owner : NULL;
}

// Once the launch is in its stream. This gives the lock up, as a full stream makes its caller wait.
bool trial_follow(DeviceContext *context, uint64_t number, CUstream stream) {
    TrialOwner *owner = owner_named(context, number);
    if (!owner || owner->is_followed) return false;
    owner->is_followed = true;
    CUdeviceptr ended = context->log + offsetof(Log, trials[slot_of(number)].ended);
    CUresult status;
    {
        UNLOCKED(launch_lock);
        status = driver.cuStreamWriteValue32_v2(stream, ended, number, 0);
    }
    if (status && (owner = owner_named(context, number))) *owner = (TrialOwner){0};
    return !status;
}

TrialResult trial_result(const DeviceContext *context, uint64_t number) {
    if (!owner_named(context, number)) return TRIAL_LOST;
    if (!has_ended(context, number)) return TRIAL_UNDER_WAY;
    return trial_of(context, number)->spoiled ? TRIAL_SPOILED : TRIAL_CLEAN;
}
