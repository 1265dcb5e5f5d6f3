#include "launch/launch.h"

#include "base/driver.h"
#include "base/locks.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/captures.h"
#include "device/trails.h"
#include "kernels/kernels.h"
#include "kernels/known_kernel.h"
#include "kernels/tensor_maps.h"
#include "kernels/twins.h"
#include "launch/node_facts.h"
#include "launch/planning.h"
#include "launch/remembered.h"
#include "memory/quarantine.h"
#include "order/clocks.h"
#include "order/operation.h"
#include "order/touches.h"
#include "patching/machine_code.h"
#include "patching/sanitizer.h"
#include "stacks/stacks.h"
#include "work/crumbs.h"
#include "work/faults.h"
#include "work/idle.h"
#include "work/operations.h"

void launch_count(uint32_t kernel, Outcome outcome, const Verdict *verdict) {
    Kernel *counts = &journal->kernels[kernel];
    bool has_plan = runs_twin(outcome) || needs_no_twin(outcome);
    if (verdict && verdict->is_coarse && (has_plan || outcome == OUTCOME_MACHINE_CODE)) {
        __atomic_fetch_add(&counts->coarse_launches, 1, __ATOMIC_RELAXED);
        if (has_plan) outcome = OUTCOME_CHECKED;  // it is not proved safe
    }
    __atomic_fetch_add(&counts->launches[outcome], 1, __ATOMIC_RELAXED);
    if (verdict && verdict->unbounded && runs_twin(outcome))
        __atomic_fetch_add(&counts->unbounded_launches, 1, __ATOMIC_RELAXED);
}

static bool is_selected(const KnownKernel *kernel) {
    static uint64_t matching_launches;
    if (!kernel->selected) return false;
    uint64_t number = matching_launches++;
    return number >= options.launch_skip && number - options.launch_skip < options.launch_count;
}

static void choose_kernel(Decision *decision, const Request *request) {
    CUfunction handle = request->call.function;
    KnownKernel *kernel = decision->kernel = handle ? kernel_find(handle, true) : NULL;
    if (!kernel) return;
    if (is_twin(kernel, handle))
        decision->original.function = decision->call.function = kernel->function;  // from a graph
    bool selected = request->earlier || is_selected(kernel);
    if (selected || (decision->in_graph && kernel->selected)) kernel_plan(kernel);
    decision->verdict.outcome = selected ? kernel->unchecked : OUTCOME_FILTERED;
    Touches *touches = &decision->operation.touches;
    if (!kernel->unchecked)
        plan_launch(decision, request);
    else if (selected && !decision->in_graph && machine_code_covers(kernel))
        decision->verdict.outcome =
            machine_code_decide(kernel, request, &decision->verdict, &decision->patched, touches);
    else if (selected && !request->is_node)
        machine_code_find_touches(kernel, request, decision->verdict.stack, touches);
    if (kernel->unchecked && !decision->in_graph)
        decision->patched.are_in = decision->patched.given || !machine_code_leave_out(kernel);
}

static bool may_fault(const Decision *decision) {
    Outcome outcome = decision->verdict.outcome;
    return (!needs_no_twin(outcome) && !runs_twin(outcome)) || decision->trusts_pointers ||
           !(decision->kernel->plan.header.flags & PLAN_CANNOT_FAULT);
}

static void decide(Decision *decision, const Request *request) {
    LOCKED(launch_lock);
    twins_load_spares();
    choose_kernel(decision, request);
    if (decision->in_graph) return;
    if (decision->kernel && may_fault(decision))
        decision->trail = trail_of(decision->kernel->context_handle, request->stream);
    work_note(work_of(decision->kernel));
    work_begin();
}

static CUresult submit_decided(Decision *decision, const Request *request, Submit submit,
                               void *state) {
    uint64_t tick = decision->operation.tick = tick_next();
    Suspect launch = {decision->kernel ? decision->kernel->id : 0, decision->verdict.stack, 0};
    uint32_t number = trail_begin(decision->trail, request->stream, launch, tick);
    if (decision->patched.given) sanitizer_give(decision->patched.given);
    // A large frame makes the driver allocate, and so does a kernel that it loads only now.
    CUresult status = RETRYING(submit(&decision->call, state));
    if (decision->patched.given && !sanitizer_take_back())
        decision->verdict.outcome = OUTCOME_PATCH_REFUSED;
    if (status && runs_twin(decision->verdict.outcome)) {
        TRACE("the twin was refused with error %d", status);
        decision->verdict.outcome = OUTCOME_TWIN_REFUSED;
        if (decision->in_graph) {
            LOCKED(launch_lock);
            facts_note(decision->kernel, decision->packed, decision->verdict, NULL);
        }
        status = RETRYING(submit(&decision->original, state));
    }
    if (decision->patched.end) driver.cuEventRecord(decision->patched.end, request->stream);
    trail_end(decision->trail, request->stream, number, status);
    if (decision->in_graph) return status;
    work_end(request->stream);
    if (runs_twin(decision->verdict.outcome) && decision->verdict.stamp & LAUNCH_ON_TRIAL) {
        LOCKED(launch_lock);
        remembered_await(decision->key, decision->context, decision->verdict.stamp,
                         request->stream);
    }
    return status;
}

static void note_operation(Decision *decision, const Request *request) {
    Operation *operation = &decision->operation;
    const KnownKernel *kernel = decision->kernel;
    operation->stream = request->stream;
    operation->context = kernel ? kernel->context_handle : NULL;
    operation->is_captured = decision->in_graph;
    if (kernel && kernel->plan.header.flags & PLAN_LISTENS)
        operation->waits =
            1 << (operation->touches.reach_host ? WAITING_IN_HOST_POLL : WAITING_FOR_DEVICE);
    operation->stack = decision->verdict.stack;
    operation->trail = decision->trail;
    operation_note(operation);
}

static void discard_decision(Decision *decision) {
    free(decision->parameters);
    free(decision->key);
    free(decision->operation.touches.more);
}

static Decision decided(const Request *request) {
    Decision decision = {.verdict = {.outcome = OUTCOME_UNREADABLE, .steering = request->steering},
                         .original = request->call,
                         .call = request->call,
                         .in_graph = request->is_node || is_captured(request->stream)};
    decision.verdict.stack =
        request->earlier ? request->earlier->stack : stack_capture_for(request->call.function);
    decide(&decision, request);
    return decision;
}

// For a node that is as well left alone.
void launch_if_remembered(const Request *request, Submit submit, void *state) {
    Decision decision = decided(request);
    Outcome outcome = decision.verdict.outcome;
    if (outcome == OUTCOME_REMEMBERED || outcome == OUTCOME_PARTLY_REMEMBERED) {
        CUresult status = submit(&decision.call, state);
        TRACE("node of kernel %u: outcome %d, error %d", decision.kernel->id, outcome, status);
    }
    discard_decision(&decision);
}

CUresult launch_submit(const Request *request, Submit submit, void *state) {
    Decision decision = decided(request);
    Verdict *verdict = &decision.verdict;
    CUresult status = submit_decided(&decision, request, submit, state);
    if (status && decision.patched.are_in && !ends_the_context(status) &&
        machine_code_give_up(decision.kernel)) {
        TRACE("the patched kernel was refused with error %d", status);
        if (decision.patched.given) verdict->outcome = OUTCOME_PATCH_REFUSED;
        decision.patched = (PatchedLaunch){.maps = decision.patched.maps};
        status = submit_decided(&decision, request, submit, state);
        if (!status) decision.kernel->refuses_patches = true;
    }
    if (!status && !request->is_node) note_operation(&decision, request);
    if (!status && verdict->outcome == OUTCOME_MACHINE_CODE)
        machine_code_note(decision.kernel, &request->shape, &decision.patched);
    if (!status) tensor_maps_report(decision.kernel, &decision.patched.maps, verdict->stack);
    uint32_t id = decision.kernel ? decision.kernel->id : 0;
    TRACE("launch of kernel %u%s: outcome %d, error %d", id, decision.in_graph ? " in a graph" : "",
          verdict->outcome, status);
    if (!status && !decision.in_graph) launch_count(id, verdict->outcome, verdict);
    discard_decision(&decision);
    return decision.context || decision.patched.given || status ? faults_after(status) : status;
}
