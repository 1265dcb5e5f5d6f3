#include "launch/waivers.h"

#include "base/basics.h"
#include "base/driver_api.h"
#include "base/map.h"
#include "base/session.h"
#include "device/captures.h"
#include "memory/device_tables.h"

typedef struct {
    uint32_t id;  // the variant of its kernel that launches with these waivers are stamped with
    size_t size;
    void *table;  // null if nothing is waived
} Answer;

static Map answers;  // by kernel and stack

static const Answer *ask_for_waivers(KnownKernel *kernel, uint32_t stack) {
    if (!options.suppresses_by_stack) stack = 0;
    uint64_t key = (kernel->id + 1UL) << 32 | stack;
    Answer *answer = (Answer *)map_get(&answers, key);
    if (answer) return answer;
    answer = zeroed(sizeof *answer);
    LaunchPlace place = {kernel->id, stack};
    answer->table = session_fetch(MESSAGE_WAIVERS, &place, sizeof place, &answer->size);
    answer->id = answer->table ? kernel_variant(kernel, hash_bytes(1, answer->table, answer->size))
                               : kernel->id;
    map_set(&answers, key, (uintptr_t)answer);
    return answer;
}

bool waivers_exist(KnownKernel *kernel, uint32_t stack) {
    return options.suppresses && ask_for_waivers(kernel, stack)->table;
}

// May change the id that stamps the launch. Fails if the twin would drop a suppressed access.
bool waivers_apply(DeviceContext *context, KnownKernel *kernel, uint32_t stack, uint32_t *id) {
    if (!options.suppresses) return true;
    const Answer *answer = ask_for_waivers(kernel, stack);
    *id = answer->id;
    if (!answer->table || map_get(&context->waivers_sent, *id)) return true;
    OUTSIDE_CAPTURE;
    CUdeviceptr table, slot = context->arena + WAIVERS_OFFSET + *id * sizeof table;
    if (!*id || context_allocate(context, &table, answer->size) ||
        context_write(context, table, answer->table, answer->size) ||
        context_write(context, slot, &table, sizeof table))
        return false;
    map_set(&context->waivers_sent, *id, true);
    return true;
}
