// Puts work that the driver has taken on its stream's timeline, with the blocks that it uses.
#pragma once
#include "base/driver_api.h"
#include "order/operation.h"

void operation_note(Operation *operation);
void operation_mark_uses(CUstream stream);
