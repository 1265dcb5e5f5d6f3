#include "table/changes.h"

enum { CHANGES = 1 << 16 };

static Change changes[CHANGES];
uint64_t changes_made;
// A pool makes the same few changes over and over. Beyond so many, all is painted afresh instead.
static uint64_t noted_until, last_unnoted;

// An entry has changed, or where a range of addresses leads.
void changes_note(uint32_t index, uint64_t start, uint64_t end) {
    if (changes_made >= noted_until)
        last_unnoted = ++changes_made;
    else
        changes[changes_made++ % CHANGES] = (Change){start, end, index};
}

void changes_keep_next(uint64_t count) { noted_until = changes_made + count; }

bool changes_are_kept_from(uint64_t number) {
    return number >= last_unnoted && changes_made - number <= CHANGES;
}

Change change_numbered(uint64_t number) { return changes[number % CHANGES]; }
