// Notes a replay's uses, and lets go of those that are past. Under table_lock.
#pragma once
#include "order/operation.h"
#include "order/timelines.h"
#include "order/uses.h"

void graph_uses_drop(GraphUses *uses);
void graph_uses_note(GraphUses *uses, const Operation *operation, Timeline *timeline,
                     Suspicions *found);
