// The latest changes of the table, which the devices' copies have to follow. Under table_lock.
#pragma once
#include "base/basics.h"

typedef struct {
    uint64_t start, end;
    uint32_t entry;
} Change;

extern uint64_t changes_made;
void changes_note(uint32_t index, uint64_t start, uint64_t end);
void changes_keep_next(uint64_t count);
bool changes_are_kept_from(uint64_t number);
Change change_numbered(uint64_t number);
