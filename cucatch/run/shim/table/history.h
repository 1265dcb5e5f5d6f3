// Keeps what addresses led to before they were painted over, for kernels that were launched by
// then and have yet to look them up. All under table_lock.
#pragma once
#include "base/basics.h"

uint32_t entry_shown_for(uint32_t index);
void history_keep_for(uint64_t stamp, bool is_node);
void history_note(uint64_t start, uint64_t end);
const Overwritten *history_next(uint64_t *sent);
Entry history_entry(uint32_t index);
