// Vector clocks. An event shares its stream's, which is copied only when it changes. Under
// table_lock, but for `tick_next`.
#pragma once
#include "base/basics.h"

typedef struct {
    uint32_t timeline;
    uint64_t tick;  // every operation takes the next one, so they rise within each stream
} Point;

typedef struct Clock Clock;  // for each timeline, the last tick that comes first. Null is none

typedef struct {
    Point at;
    Clock *past;
    uint64_t capture;
} Moment;

extern uint32_t timeline_count;  // and so the length of a new clock
uint64_t tick_next(void);
uint64_t clock_at(const Clock *clock, uint32_t timeline);
Clock *clock_hold(Clock *clock);
void clock_drop(Clock *clock);
void clock_raise(Clock **clock, Point point);
void clock_join(Clock **clock, const Moment *moment);
void moment_set(Moment *moment, Moment value);
