#include "kernels/proof.h"

#include "base/basics.h"
#include "memory/bounds.h"

enum { REMEMBERED_PROOFS = 8 };
typedef __int128 Exact;
typedef unsigned __int128 ExactBits;

struct ProofCache {
    uint32_t inputs;  // how many steps read the launch
    uint32_t *input_steps;
    Exact *values;  // one for each step
    Exact *seen;    // REMEMBERED_PROOFS rows of inputs
    Doubts failed[REMEMBERED_PROOFS];
    uint64_t stored;
};

static bool is_input(Step step) { return step >= STEP_SIGNED && step <= STEP_SIZE; }

static ProofCache *new_proof_cache(const Plan *plan) {
    ProofCache *cache = zeroed(sizeof *cache);
    cache->input_steps = zeroed(plan->header.steps * sizeof *cache->input_steps);
    for (uint32_t i = 0; i < plan->header.steps; i++)
        if (is_input(plan->steps[i].step)) cache->input_steps[cache->inputs++] = i;
    cache->values = zeroed(plan->header.steps * sizeof(Exact));
    cache->seen = zeroed(REMEMBERED_PROOFS * cache->inputs * sizeof(Exact));
    return cache;
}

static bool wrap(Exact value, uint32_t bits, bool is_signed, Exact *result) {
    if (bits >= 128) return *result = value, is_signed || value >= 0;
    ExactBits raised = bits ? (ExactBits)value << (128 - bits) : 0;
    *result = !bits       ? 0
              : is_signed ? (Exact)raised >> (128 - bits)
                          : (Exact)(raised >> (128 - bits));
    return true;
}

static bool read_input(const Plan *plan, PlanStep step, const uint8_t *parameters,
                       const Shape *shape, const Bounds *bounds, Exact *result) {
    uint64_t word = 0;
    if (step.step == STEP_SIGNED || step.step == STEP_UNSIGNED) {
        memcpy(&word, parameters + step.a, step.b);
        return wrap(word, 8 * step.b, step.step == STEP_SIGNED, result);
    }
    if (step.step == STEP_LAUNCH) {
        *result = step.a < 3   ? shape->grid[step.a]
                  : step.a < 6 ? shape->block[step.a - 3]
                               : shape->shared_bytes;
        return true;
    }
    Bounds own = bounds[step.a];
    memcpy(&word, parameters + plan->pointers[step.a].offset, sizeof word);
    if (!word) return *result = 0, true;  // an optional buffer that is left out
    *result = step.step == STEP_SIZE ? own.size : (Exact)(word & ADDRESS_MASK) - own.base;
    return origin_of(own) == ORIGIN_ARGUMENT && !(own.info & INFO_DEAD);
}

// Clang's builtin for this needs a routine that libgcc lacks.
static bool multiply(Exact a, Exact b, Exact *result) {
    bool negative = (a < 0) != (b < 0);
    ExactBits size, limit = ((ExactBits)1 << 127) - !negative;
    bool overflows = __builtin_mul_overflow(a < 0 ? -(ExactBits)a : (ExactBits)a,
                                            b < 0 ? -(ExactBits)b : (ExactBits)b, &size);
    *result = negative ? -size : size;
    return !overflows && size <= limit;
}

static bool compute(PlanStep step, const Exact *values, Exact *result) {
    if (step.step == STEP_CONSTANT) return *result = step.a, true;
    Exact a = values[step.a];
    if (step.step == STEP_WRAP_SIGNED || step.step == STEP_WRAP_UNSIGNED)
        return wrap(a, step.b, step.step == STEP_WRAP_SIGNED, result);
    Exact b = values[step.b];
    switch (step.step) {
    case STEP_ADD: return !__builtin_add_overflow(a, b, result);
    case STEP_MULTIPLY: return multiply(a, b, result);
    case STEP_DIVIDE: return *result = b > 0 ? a / b - (a % b < 0) : 0, true;
    case STEP_MODULO: return *result = b > 0 ? a % b + (a % b < 0 ? b : 0) : 0, true;
    case STEP_MINIMUM: return *result = a < b ? a : b, true;
    case STEP_MAXIMUM: return *result = a > b ? a : b, true;
    default: return false;
    }
}

static const Doubts ALL_IN_DOUBT = {{[0 ... DOUBT_BITS / 64 - 1] = -1}};

static Doubts evaluate(const Plan *plan, Exact *values) {
    for (uint32_t i = 0; i < plan->header.steps; i++)
        if (!is_input(plan->steps[i].step) && !compute(plan->steps[i], values, &values[i]))
            return ALL_IN_DOUBT;
    Doubts failed = {0};
    for (uint32_t i = 0; i < plan->header.conditions; i++)
        failed.words[i % DOUBT_BITS / 64] |= (uint64_t)(values[plan->conditions[i]] < 0) << i % 64;
    return failed;
}

static bool has_same_inputs(const ProofCache *cache, size_t row) {
    for (uint32_t i = 0; i < cache->inputs; i++)
        if (cache->seen[row * cache->inputs + i] != cache->values[cache->input_steps[i]])
            return false;
    return true;
}

bool doubts_are_among(Doubts some, Doubts others) {
    for (size_t i = 0; i < LENGTH(some.words); i++)
        if (some.words[i] & ~others.words[i]) return false;
    return true;
}

bool doubts_are_total(Doubts doubts) { return doubts_are_among(ALL_IN_DOUBT, doubts); }

// The conditions that do not hold. `bounds` has one entry for each of the plan's pointers.
Doubts proof_doubts(Plan *plan, const uint8_t *parameters, const Shape *shape,
                    const Bounds *bounds) {
    if (!(plan->header.flags & PLAN_HAS_PROOF)) return ALL_IN_DOUBT;
    ProofCache *cache = plan->cache = plan->cache ?: new_proof_cache(plan);
    for (uint32_t i = 0; i < cache->inputs; i++) {
        uint32_t at = cache->input_steps[i];
        if (!read_input(plan, plan->steps[at], parameters, shape, bounds, &cache->values[at]))
            return ALL_IN_DOUBT;
    }
    for (size_t row = 0; row < smaller(cache->stored, REMEMBERED_PROOFS); row++)
        if (has_same_inputs(cache, row)) return cache->failed[row];
    size_t row = cache->stored++ % REMEMBERED_PROOFS;
    for (uint32_t i = 0; i < cache->inputs; i++)
        cache->seen[row * cache->inputs + i] = cache->values[cache->input_steps[i]];
    return cache->failed[row] = evaluate(plan, cache->values);
}
