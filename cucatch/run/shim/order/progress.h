// Tells how far a stream has really come, without waiting: by its trail, or else by asking. Under
// table_lock.
#pragma once
#include "order/clocks.h"
#include "order/timelines.h"

typedef enum { PROGRESS_ENDED, PROGRESS_UNDER_WAY, PROGRESS_UNKNOWN } Progress;

Progress progress_of(Point point);  // also under launch_lock, like the next
unsigned progress_open_waits(Point point, const Point *but_for);
bool progress_needs_mark(const Timeline *timeline);
bool progress_can_afford_mark(void);
