// Finds the blocks of pools that a launch with a plan uses. Under table_lock.
#pragma once
#include "kernels/known_kernel.h"
#include "kernels/plans.h"
#include "kernels/request.h"
#include "order/touches.h"

bool may_end_another(const Plan *plan, const Verdict *verdict, uint32_t which);
void touches_of_plan(Touches *touches, KnownKernel *kernel, const Verdict *verdict,
                     const uint8_t *packed);
