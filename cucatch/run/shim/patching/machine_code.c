#include "patching/machine_code.h"

#include "base/basics.h"
#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "device/captures.h"
#include "device/contexts.h"
#include "kernels/buffers.h"
#include "memory/device_tables.h"
#include "memory/shadow.h"
#include "patching/patches.h"
#include "patching/sanitizer.h"
#include "patching/sanitizer_api.h"
#include "table/entries.h"
#include "work/idle.h"

enum { DESCRIPTIONS_BYTES = 4 << 20, DESCRIPTION_ALIGNMENT = 128 };

bool machine_code_covers(const KnownKernel *kernel) {
    return (kernel->unchecked == OUTCOME_NO_PTX || kernel->unchecked == OUTCOME_NO_IMAGE) &&
           sanitizer_is_attached();
}

static uint64_t site_of(const KnownKernel *kernel, const Request *request, uint32_t stack) {
    return hash_bytes(hash_word((uintptr_t)kernel, stack), &request->shape, sizeof request->shape);
}

// Under launch_lock, for a launch that can have no checks at all.
void machine_code_find_touches(KnownKernel *kernel, const Request *request, uint32_t stack,
                               Touches *touches) {
    kernel_learn_parameters(kernel);
    LOCKED(table_lock);
    const Buffers *buffers = buffers_find(kernel, &request->call);
    if (!buffers) return;
    tensor_maps_examine(kernel, buffers, &(MapFindings){0});
    touches_of_buffers(touches, kernel, buffers, site_of(kernel, request, stack), NULL, false);
}

// Fails if the arguments cannot be read. The touches stand unless the launch comes to be checked:
// `describe` then finds them by a stricter rule, and after any gap in the lock.
static bool take_survey(KnownKernel *kernel, const Request *request, uint32_t stack, Survey *survey,
                        MapFindings *maps, Touches *touches) {
    survey->site = site_of(kernel, request, stack);
    Site *site = sampling_site(survey->site, buffers_most(kernel));
    LOCKED(table_lock);
    const Buffers *buffers = buffers_find(kernel, &request->call);
    if (!buffers) return false;
    tensor_maps_examine(kernel, buffers, maps);
    touches_of_buffers(touches, kernel, buffers, survey->site, site->stale, site->checked_kind);
    bool any_is_freed = false;
    survey->kind = hash_word(survey->site, buffers_digest(buffers, site->stale, &any_is_freed));
    survey->turn = any_is_freed ? TURN_FIRST : sampling_turn(site, survey->kind);
    return true;
}

static Outcome patch(KnownKernel *kernel, Turn turn) {
    DeviceContext *context = context_current();
    if (!context) return OUTCOME_NO_TABLES;
    // This may give the lock up, so the rest is asked only afterwards.
    if (!patches_fetch(context, kernel) || !sanitizer_is_attached()) return kernel->unchecked;
    bool is_patched = patches_are_in(context, kernel->module);
    Outcome outcome = is_patched ? OUTCOME_MACHINE_CODE : patches_obstacle(context, kernel->module);
    if (outcome != OUTCOME_MACHINE_CODE) return outcome;
    if (turn == TURN_SAMPLE && !sampling_make_ready(context)) return OUTCOME_NOT_SAMPLED;
    if (is_patched) return outcome;
    if (turn == TURN_FIRST && !device_await_idle(context)) return OUTCOME_DEVICE_BUSY;
    if (!context_with_tables(false)) return OUTCOME_NO_TABLES;
    return patches_insert(context, kernel->module) ? outcome : OUTCOME_PATCH_REFUSED;
}

// Descriptions are laid one after another, and start again once no kernel can be reading them.
static Outcome make_room_for_description(DeviceContext *context) {
    OUTSIDE_CAPTURE;
    CUdeviceptr made;
    if (!context->descriptions) {
        if (context_allocate(context, &made, DESCRIPTIONS_BYTES)) return OUTCOME_NO_TABLES;
        context->descriptions = made;
    }
    // The largest has a pointer in every word of 32 KiB, and three spans for each.
    if (context->descriptions_used < DESCRIPTIONS_BYTES - (1 << 20)) return OUTCOME_MACHINE_CODE;
    if (!device_await_idle(context)) return OUTCOME_DEVICE_BUSY;
    context->descriptions_used = 0;
    return OUTCOME_MACHINE_CODE;
}

static Outcome describe(KnownKernel *kernel, const Request *request, Verdict *verdict,
                        PatchedLaunch *launch, Touches *touches) {
    DeviceContext *context = context_with_tables(false);
    Outcome outcome = context ? make_room_for_description(context) : OUTCOME_NO_TABLES;
    if (outcome != OUTCOME_MACHINE_CODE) return outcome;
    if (!kernel->code)
        sanitizer.sanitizerGetFunctionPcAndSize(kernel->module, kernel->name, &kernel->code,
                                                &kernel->code_bytes);
    kernel_learn_variables(kernel);
    LOCKED(table_lock);
    const Buffers *buffers = buffers_find(kernel, &request->call);
    verdict->stamp = take_stamp() | kernel->id;
    Launch *record = &journal->launches[launch_number % LAUNCHES];
    *record = (Launch){.stamp = verdict->stamp, .stack = verdict->stack};
    buffers_record(buffers, record);
    size_t size;
    tensor_maps_examine(kernel, buffers, &(MapFindings){0});
    bool *stale = sampling_site(launch->survey.site, buffers_most(kernel))->stale;
    touches_of_buffers(touches, kernel, buffers, launch->survey.site, stale, true);
    PatchLaunch *description =
        buffers_describe(kernel, buffers, touches, &size, &verdict->is_coarse);
    *description = (PatchLaunch){.context = context->arena,
                                 .launch = verdict->stamp,
                                 .code = kernel->code,
                                 .code_bytes = kernel->code_bytes,
                                 .stack = verdict->stack,
                                 .spans = description->spans};
    CUdeviceptr given = context->descriptions + context->descriptions_used;
    context->descriptions_used += round_up(size, DESCRIPTION_ALIGNMENT);
    bool sent = shadow_update_with(context, given, description, size);
    free(description);
    if (!sent) return OUTCOME_NO_TABLES;
    context_order_after_updates(context, request->stream);
    launch->given = given;
    buffers_note_stale(buffers, stale);
    if (launch->survey.turn == TURN_SAMPLE)
        launch->end = sampling_start_timing(context, request->stream);
    return OUTCOME_MACHINE_CODE;
}

// For a launch that need not be checked. Where the patches have to stay, it is slow in any case,
// and may as well be.
static Outcome unpatch(KnownKernel *kernel) {
    DeviceContext *context = context_current();
    if (context && !patches_remove(context, kernel->module)) return OUTCOME_MACHINE_CODE;
    kernel->plain_until = patches_inserted;
    return OUTCOME_NOT_SAMPLED;
}

// Under launch_lock.
Outcome machine_code_decide(KnownKernel *kernel, const Request *request, Verdict *verdict,
                            PatchedLaunch *launch, Touches *touches) {
    if (!take_survey(kernel, request, verdict->stack, &launch->survey, &launch->maps, touches))
        return OUTCOME_UNREADABLE;
    if (kernel->refuses_patches) return OUTCOME_PATCH_REFUSED;
    Turn turn = launch->survey.turn;
    if (turn == TURN_NONE && kernel->plain_until == patches_inserted) return OUTCOME_NOT_SAMPLED;
    uint64_t start = microseconds();
    Outcome outcome = turn == TURN_NONE ? OUTCOME_NOT_SAMPLED : patch(kernel, turn);
    if (turn != TURN_FIRST && outcome != OUTCOME_MACHINE_CODE) outcome = unpatch(kernel);
    if (outcome == OUTCOME_MACHINE_CODE)
        outcome = describe(kernel, request, verdict, launch, touches);
    sampling_charge(turn, microseconds() - start);
    return outcome;
}

// Under launch_lock, for a launch that the patches would only slow down. Returns whether they are
// out. With `all` and a filter by name they stay, as the module's next launch may need them again.
bool machine_code_leave_out(KnownKernel *kernel) {
    if (kernel->plain_until == patches_inserted) return true;
    DeviceContext *context = context_current();
    bool may_stay = !kernel->selected && options.checks_all_machine_code;
    if (context && patches_are_in(context, kernel->module) &&
        (may_stay || !device_is_idle(context)))
        return false;
    return unpatch(kernel) == OUTCOME_NOT_SAMPLED;
}

// The driver has taken a checked launch.
void machine_code_note(const KnownKernel *kernel, const Shape *shape, PatchedLaunch *launch) {
    if (!launch->maps.seen) launch->maps.unclear = tensor_maps_may_be_elsewhere(kernel, shape);
    LOCKED(launch_lock);
    sampling_note_checked(&launch->survey);
}

// The driver has refused a patched kernel, which may need more room than the original. Returns
// whether the patches are out, and the launch has begun again.
bool machine_code_give_up(KnownKernel *kernel) {
    LOCKED(launch_lock);
    DeviceContext *context = context_current();
    if (!context || !patches_remove(context, kernel->module)) return false;
    work_begin();
    return true;
}
