// Evaluates a launch proof exactly, and remembers the answers for the latest few inputs.
#pragma once
#include "base/driver_api.h"
#include "kernels/plans.h"

bool doubts_are_among(Doubts some, Doubts others);
bool doubts_are_total(Doubts doubts);
Doubts proof_doubts(Plan *plan, const uint8_t *parameters, const Shape *shape,
                    const Bounds *bounds);

static inline bool doubts_are_none(Doubts doubts) { return doubts_are_among(doubts, (Doubts){0}); }
