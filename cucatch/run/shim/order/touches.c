#include "order/touches.h"

#include "table/entries.h"

Touch *touches_append(Touches *touches, Touch touch) {
    if (touches->count >= LENGTH(touches->first) && !(touches->count & (touches->count - 1))) {
        bool moves = !touches->more;
        touches->more = resized(touches->more, 2 * touches->count * sizeof touch);
        if (moves) memcpy(touches->more, touches->first, sizeof touches->first);
    }
    Touch *place = touches_list(touches) + touches->count++;
    *place = touch;
    return place;
}

// Null if it is no live block.
Touch *touches_add(Touches *touches, Touch touch) {
    if (!is_live(touch.allocation)) return NULL;
    // A pool of managed memory holds ordinary arrays, which the host does not poll.
    Memory memory = allocation(allocation_root(touch.allocation))->memory;
    if (memory != MEMORY_MANAGED || !is_pooled(touch.allocation))
        touches->reach_host |= is_host_kind(touch.allocation);
    return is_pooled(touch.allocation) ? touches_append(touches, touch) : NULL;
}

// The touch of an allocation, among those that `touches_of_buffers` has just found.
Touch *touches_find(Touches *touches, uint32_t index) {
    uint32_t at = allocation(index)->touch;
    Touch *touch = at < touches->count ? touches_list(touches) + at : NULL;
    return touch && touch->allocation == index ? touch : NULL;
}
