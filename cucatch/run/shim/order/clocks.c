#include "order/clocks.h"

struct Clock {
    uint32_t references, length;
    uint64_t ticks[];
};

uint32_t timeline_count;

uint64_t tick_next(void) {
    static atomic_uint_fast64_t ticks;
    return ++ticks;
}

uint64_t clock_at(const Clock *clock, uint32_t timeline) {
    return clock && timeline < clock->length ? clock->ticks[timeline] : 0;
}

Clock *clock_hold(Clock *clock) {
    if (clock) clock->references++;
    return clock;
}

void clock_drop(Clock *clock) {
    if (clock && !--clock->references) free(clock);
}

void clock_raise(Clock **clock, Point point) {
    Clock *old = *clock;
    if (clock_at(old, point.timeline) >= point.tick) return;
    if (!old || old->references > 1 || point.timeline >= old->length) {
        *clock = zeroed(sizeof(Clock) + timeline_count * sizeof(uint64_t));
        **clock = (Clock){1, timeline_count};
        if (old) memcpy((*clock)->ticks, old->ticks, old->length * sizeof(uint64_t));
        clock_drop(old);
    }
    (*clock)->ticks[point.timeline] = point.tick;
}

void clock_join(Clock **clock, const Moment *moment) {
    for (uint32_t i = 0; moment->past && i < moment->past->length; i++)
        clock_raise(clock, (Point){i, moment->past->ticks[i]});
    clock_raise(clock, moment->at);
}

// Takes over the hold on the value's clock.
void moment_set(Moment *moment, Moment value) {
    clock_drop(moment->past);
    *moment = value;
}
