#include "launch/planning.h"

#include "base/basics.h"
#include "base/driver_api.h"
#include "base/locks.h"
#include "base/session.h"
#include "base/trace.h"
#include "device/graph_walk.h"
#include "kernels/plans.h"
#include "kernels/proof.h"
#include "kernels/twins.h"
#include "launch/node_facts.h"
#include "launch/plan_touches.h"
#include "launch/trials.h"
#include "launch/waivers.h"
#include "memory/bounds.h"
#include "memory/device_tables.h"
#include "memory/graph_memory.h"
#include "memory/kept_blocks.h"
#include "memory/limits.h"
#include "memory/shadow.h"
#include "table/entries.h"
#include "table/history.h"

static void make_room(Decision *decision, const PlanHeader *plan) {
    size_t list = (plan->parameters + 1) * sizeof(void *), bounds = plan->pointers * sizeof(Bounds);
    decision->parameters = zeroed(list + sizeof(TwinHeader) + 2 * bounds + plan->parameter_bytes);
    decision->header = (TwinHeader *)((char *)decision->parameters + list);
    decision->verdict.bounds = (Bounds *)(decision->header + 1) + plan->pointers;
    decision->packed = (uint8_t *)(decision->verdict.bounds + plan->pointers);
}

static uint64_t pointer_argument(const Decision *decision, uint32_t which) {
    uint64_t pointer;
    memcpy(&pointer, decision->packed + decision->kernel->plan.pointers[which].offset,
           sizeof pointer);
    return pointer;
}

// Programs map more memory, or other memory, under a graph or a kernel that serves requests.
static bool may_be_remapped(Bounds bounds) {
    Memory memory = allocation(bounds.info & INFO_INDEX_MASK)->memory;
    return memory == MEMORY_MAPPED || memory == MEMORY_REGISTERED;
}

// The device may have no right to it, or only to read it.
static bool may_be_barred(Bounds bounds, const KnownKernel *kernel) {
    const Allocation *root = allocation(allocation_root(bounds.info & INFO_INDEX_MASK));
    if (root->memory == MEMORY_ASYNC || root->memory == MEMORY_GRAPH) return journal->logs_used > 1;
    return root->memory > MEMORY_PINNED ||
           (root->context && root->context != (uintptr_t)kernel->context_handle);
}

static void find_bounds(Decision *decision, const Request *request) {
    const Plan *plan = &decision->kernel->plan;
    bool lasts = decision->in_graph || plan->header.flags & PLAN_LISTENS;
    LOCKED(table_lock);
    decision->verdict.stamp = take_stamp();
    if (plan->header.flags & PLAN_NEEDS_SHADOW)
        history_keep_for(decision->verdict.stamp, decision->in_graph);
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        uint64_t pointer = pointer_argument(decision, i);
        bool certain = plan->pointers[i].flags & POINTER_CERTAIN;
        Bounds bounds = bounds_of(pointer, certain, !(plan->header.flags & PLAN_NO_END_POINTERS));
        if (decision->in_graph)
            graph_memory_bind(request->place, !request->is_node, pointer, &bounds);
        decision->verdict.is_coarse |= kept_widen(&bounds, pointer);
        if (lasts && may_be_remapped(bounds)) bounds.info |= INFO_OUTDATED;
        TRACE("  pointer %#lx: %#lx+%lu, info %#x", pointer, bounds.base, bounds.size, bounds.info);
        decision->verdict.bounds[i] = bounds;
        decision->trusts_pointers |= may_be_barred(bounds, decision->kernel);
    }
}

static void take_earlier_bounds(Decision *decision, const Request *request) {
    Verdict *verdict = &decision->verdict;
    verdict->stamp = round_down(request->earlier->stamp, 1 << KERNEL_ID_BITS);
    verdict->is_coarse = request->earlier->is_coarse;
    LOCKED(table_lock);
    for (uint32_t i = 0; i < decision->kernel->plan.header.pointers; i++) {
        verdict->bounds[i] = request->earlier->bounds[i];
        if (request->place.memory && !(verdict->bounds[i].info & INFO_DEAD))
            graph_memory_bind(request->place, false, pointer_argument(decision, i),
                              &verdict->bounds[i]);
    }
}

// Returns whether the twin could consult the shadow map.
static bool pass_bounds(Decision *decision) {
    const Plan *plan = &decision->kernel->plan;
    Verdict *verdict = &decision->verdict;
    bool needs_shadow = plan->header.flags & PLAN_NEEDS_SHADOW;
    Bounds *first = (Bounds *)(decision->header + 1), *passed = first;
    uint64_t digest = 0;
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        Bounds bounds = verdict->bounds[i];
        if (plan->pointers[i].flags & POINTER_PASSED) {
            *passed++ = bounds;
            digest = (digest + pointer_argument(decision, i)) * DIGEST_FACTOR;
            first->unused = digest >> 32;
            verdict->unbounded |= origin_of(bounds) == ORIGIN_UNKNOWN;
        }
        bool rootless = origin_of(bounds) == ORIGIN_MISSING || origin_of(bounds) == ORIGIN_FOREIGN;
        bool plausible = plan->pointers[i].flags & POINTER_CERTAIN ||
                         may_be_device_address(pointer_argument(decision, i));
        needs_shadow |= (rootless && plausible) || bounds.info & INFO_DOUBTS;
    }
    return needs_shadow;
}

static Outcome try_proof(Decision *decision, const Shape *shape) {
    Plan *plan = &decision->kernel->plan;
    Verdict *verdict = &decision->verdict;
    if (verdict->steering & STEERS_ARGUMENTS) return OUTCOME_CHECKED;
    Doubts doubts = proof_doubts(plan, decision->packed, shape, verdict->bounds);
    verdict->proof_holds = doubts_are_none(doubts);
    if (!verdict->proof_holds) {
        // A condition that asks for too much mostly does so at every launch.
        Doubts *usual = &decision->kernel->doubts;
        if (doubts_are_none(*usual) && !doubts_are_total(doubts)) *usual = doubts;
        decision->has_usual_doubts = doubts_are_among(doubts, *usual);
        return OUTCOME_CHECKED;
    }
    // Only a twin can say whether it ran.
    if (plan->header.flags & PLAN_PROOF_COMPLETE && !verdict->steering) return OUTCOME_PROVED;
    return plan->header.flags & PLAN_HAS_PARTIAL ? OUTCOME_PARTIAL : OUTCOME_CHECKED;
}

static void record_launch(const Decision *decision) {
    static uint64_t graph_nodes;
    const Verdict *verdict = &decision->verdict;
    Launch *record = decision->in_graph
                         ? &journal->graph_nodes[graph_nodes++ % LAUNCHES]
                         : &journal->launches[(verdict->stamp >> KERNEL_ID_BITS) % LAUNCHES];
    *record = (Launch){.stamp = verdict->stamp, .stack = verdict->stack};
    for (uint32_t i = 0; i < smaller(decision->kernel->plan.header.pointers, LAUNCH_POINTERS);
         i++) {
        record->allocations[i] = verdict->bounds[i].info & INFO_INDEX_MASK;
        record->pointers[i] = pointer_argument(decision, i);
    }
}

// The usual twin takes a failed test of its arguments' bounds as final.
static bool needs_care(const Decision *decision) {
    const Plan *plan = &decision->kernel->plan;
    const Verdict *verdict = &decision->verdict;
    if (!(plan->header.flags & PLAN_HAS_CAREFUL)) return false;
    for (uint32_t i = 0; i < plan->header.pointers; i++) {
        Bounds bounds = verdict->bounds[i];
        uint32_t flags = plan->pointers[i].flags;
        bool is_sure = origin_of(bounds) == ORIGIN_ARGUMENT && !(bounds.info & INFO_DOUBTS);
        bool is_absent = flags & POINTER_NULLABLE && !pointer_argument(decision, i);
        if (flags & POINTER_EXACT && !is_sure && !is_absent) return true;
    }
    return verdict->steering || waivers_exist(decision->kernel, verdict->stack);
}

static bool is_by_hand(const Request *request) {
    return request->earlier ? request->earlier->stamp & LAUNCH_BY_HAND : request->is_node;
}

// OUTCOME_CHECKED if it has.
static Outcome switch_to_twin(Decision *decision, const Request *request, VariantFlag variant,
                              bool wants_trial) {
    KnownKernel *kernel = decision->kernel;
    const Plan *plan = &kernel->plan;
    Verdict *verdict = &decision->verdict;
    variant |= verdict->outcome == OUTCOME_PARTIAL ? VARIANT_PARTIAL : 0;
    variant |= decision->has_usual_doubts ? VARIANT_DOUBTING : 0;
    variant |= needs_care(decision) ? VARIANT_CAREFUL : 0;
    Outcome readiness = twin_prepare(kernel, variant, &request->shape, request->cooperative);
    if (readiness != OUTCOME_CHECKED) return readiness;
    const Twin *twin = &kernel->twins[variant];
    DeviceContext *context = context_with_tables(plan->header.flags & PLAN_USES_HEAP);
    uint32_t id = kernel->id;
    if (!context || !waivers_apply(context, kernel, verdict->stack, &id)) return OUTCOME_NO_TABLES;
    // For the limits and the shadow map, a graph's turn comes when it is launched.
    if (twin->unbounded_stack && !limits_raise_stack(context)) {
        if (!decision->in_graph) return OUTCOME_NO_STACK;
        context->graphs_need_stack = true;
    }
    context->graphs_use_heap |= decision->in_graph && plan->header.flags & PLAN_USES_HEAP;
    bool needs_shadow = pass_bounds(decision);
    decision->trusts_pointers |= needs_shadow || verdict->unbounded || options.suppresses;
    context->graphs_need_shadow |= needs_shadow && decision->in_graph;
    if (needs_shadow && !decision->in_graph) {
        LOCKED(table_lock);
        if (!shadow_update(context)) return OUTCOME_NO_TABLES;
        context_order_after_updates(context, request->stream);
    }
    verdict->stamp |= id | (verdict->steering ? LAUNCH_WATCHED : 0);
    if (decision->in_graph && plan->header.flags & PLAN_NEEDS_SHADOW)
        verdict->stamp |= LAUNCH_REPLAYED | (is_by_hand(request) ? LAUNCH_BY_HAND : 0);
    if (needs_shadow && plan->header.flags & PLAN_LISTENS) {
        verdict->stamp |= LAUNCH_LISTENS;
        context->has_listeners = true;
    }
    if (wants_trial && trial_open(context, verdict->stamp >> KERNEL_ID_BITS))
        verdict->stamp |= LAUNCH_ON_TRIAL;
    *decision->header = (TwinHeader){context->arena, verdict->stamp};
    decision->parameters[plan->header.parameters] = decision->header;
    decision->call = (Call){twin->function, decision->parameters, NULL};
    decision->context = context;
    record_launch(decision);
    return OUTCOME_CHECKED;
}

// Device code may skip a steered node, so its being clean would show nothing.
static Recall recall_launch(Decision *decision, const Shape *shape) {
    uint32_t flags = decision->kernel->plan.header.flags;
    const Verdict *verdict = &decision->verdict;
    if (!(flags & PLAN_HAS_FIXED) || verdict->steering ||
        (verdict->proof_holds && flags & PLAN_FIXED_ARE_PROVED))
        return RECALL_NOTHING;
    decision->key = remembered_key(decision->kernel, decision->packed, shape, verdict->bounds);
    return decision->key ? remembered_recall(decision->key) : RECALL_NOTHING;
}

static bool switch_to_remembered(Decision *decision, const Request *request) {
    Verdict *verdict = &decision->verdict;
    PlanFlag enough = verdict->proof_holds ? PLAN_ALL_FIXED_OR_PROVED : PLAN_ALL_FIXED;
    bool is_whole = decision->kernel->plan.header.flags & enough;
    if (!is_whole && switch_to_twin(decision, request, VARIANT_REMEMBERED, false)) return false;
    verdict->outcome = is_whole ? OUTCOME_REMEMBERED : OUTCOME_PARTLY_REMEMBERED;
    free(decision->key);
    decision->key = NULL;
    return true;
}

static void choose_checks(Decision *decision, const Request *request) {
    Recall recall = recall_launch(decision, &request->shape);
    if (recall == RECALL_CLEAN && switch_to_remembered(decision, request)) return;
    // A node's trial must be prepared now, for whenever it comes to run.
    bool wants_trial =
        decision->in_graph ? decision->key && recall != RECALL_CLEAN : recall == RECALL_UNTRIED;
    decision->verdict.outcome =
        switch_to_twin(decision, request, 0, wants_trial) ?: decision->verdict.outcome;
}

static void note_node(Decision *decision, const Request *request) {
    NodeFacts *facts =
        facts_note(decision->kernel, decision->packed, decision->verdict, decision->context);
    if (!decision->key || !decision->context) return;
    facts_keep_launch(facts, decision->key, decision->packed, request);
    decision->key = NULL;
}

// Under launch_lock, which it may give up for a while.
void plan_launch(Decision *decision, const Request *request) {
    KnownKernel *kernel = decision->kernel;
    Verdict *verdict = &decision->verdict;
    make_room(decision, &kernel->plan.header);
    if (!launch_pack(kernel, &request->call, decision->packed)) {
        verdict->outcome = OUTCOME_UNREADABLE;
        return;
    }
    for (uint32_t i = 0; i < kernel->plan.header.parameters; i++)
        decision->parameters[i] = decision->packed + kernel->plan.parameters[i].offset;
    // They may be the node's own, which the driver frees as it gives the node another function.
    if (request->is_node)
        decision->call = decision->original =
            (Call){decision->call.function, decision->parameters, NULL};
    if (request->earlier)
        take_earlier_bounds(decision, request);
    else if (verdict->outcome == OUTCOME_CHECKED)
        find_bounds(decision, request);
    if (verdict->outcome == OUTCOME_CHECKED)
        verdict->outcome = try_proof(decision, &request->shape);
    if (!request->is_node) {
        LOCKED(table_lock);
        touches_of_plan(&decision->operation.touches, kernel, verdict, decision->packed);
    }
    if (runs_twin(verdict->outcome)) choose_checks(decision, request);
    if (decision->in_graph) note_node(decision, request);
}
