// Unwinding takes about a microsecond for each frame. But a return address settles where the next
// one lies, so a stack is one that was seen before if they are all still in their places.
#include "stacks/native_stacks.h"

#include <dlfcn.h>
#include <unwind.h>

#include "base/locks.h"
#include "base/map.h"
#include "base/symbols.h"
#include "stacks/frames.h"
#include "stacks/stack_store.h"

enum { MOST_REMEMBERED = 1 << 13 };

typedef struct Unwound {
    struct Unwound *next;  // another that starts at the same depth
    uint32_t stack;
    int count;
    struct {
        const uintptr_t *place;
        uintptr_t address;
    } frames[MAX_FRAMES];
} Unwound;

static pthread_mutex_t unwound_lock = PTHREAD_MUTEX_INITIALIZER;
static Map unwound_by_depth;

static struct {
    _Unwind_Reason_Code (*_Atomic walk)(_Unwind_Trace_Fn, void *);
    uintptr_t (*address)(struct _Unwind_Context *), (*frame_start)(struct _Unwind_Context *);
} unwinder;

// Linking to it would load the system's ahead of a newer one that the program brings.
void native_stacks_start(void) {
    void *library = dlopen("libgcc_s.so.1", RTLD_LAZY);
    if (!library) return (void)dlerror();
    unwinder.address = find_symbol(library, "_Unwind_GetIP");
    unwinder.frame_start = find_symbol(library, "_Unwind_GetCFA");
    unwinder.walk = find_symbol(library, "_Unwind_Backtrace");
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *state) {
    Unwound *unwound = state;
    uintptr_t address = unwinder.address(frame);
    if (!address || unwound->count == MAX_FRAMES) return _URC_END_OF_STACK;
    unwound->frames[unwound->count].place = (uintptr_t *)unwinder.frame_start(frame) - 1;
    unwound->frames[unwound->count++].address = address;
    return _URC_NO_REASON;
}

// The first frame is our own, whose call of the unwinder is over. Only x86-64 keeps return
// addresses at the top of a frame, so elsewhere this never holds.
static bool is_in_place(const Unwound *unwound) {
    for (int i = 1; i < unwound->count; i++)
        if (*unwound->frames[i].place != unwound->frames[i].address) return false;
    return unwound->count > 1;
}

static uint32_t recall(uint64_t depth) {
    LOCKED(unwound_lock);
    for (Unwound *seen = (Unwound *)map_get(&unwound_by_depth, depth); seen; seen = seen->next)
        if (is_in_place(seen)) return seen->stack;
    return 0;
}

static void keep_unwound(uint64_t depth, Unwound *unwound) {
    static size_t remembered;
    LOCKED(unwound_lock);
    if (!unwound->stack || remembered == MOST_REMEMBERED) return;
    remembered++;
    unwound->next = (Unwound *)map_get(&unwound_by_depth, depth);
    size_t size = offsetof(Unwound, frames) + unwound->count * sizeof *unwound->frames;
    map_set(&unwound_by_depth, depth, (uintptr_t)memcpy(resized(NULL, size), unwound, size));
}

// `hint` is anything that tends to differ between the places that call, or 0.
__attribute__((noinline)) uint32_t native_stack_capture(uint64_t hint) {
    uint64_t depth = hash_word(hint, (uintptr_t)__builtin_frame_address(0));
    uint32_t stack = recall(depth);
    if (stack) return stack;
    Unwound unwound = {0};
    if (unwinder.walk) unwinder.walk(note_frame, &unwound);
    FrameHandle frames[MAX_FRAMES];
    for (int i = 0; i < unwound.count; i++)
        frames[i] = (FrameHandle){.key = unwound.frames[i].address};
    unwound.stack = stack_store(frames, unwound.count);
    if (is_in_place(&unwound)) keep_unwound(depth, &unwound);
    return unwound.stack;
}
