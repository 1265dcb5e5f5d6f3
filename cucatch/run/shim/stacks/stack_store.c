#include "stacks/stack_store.h"

#include <limits.h>
#include <link.h>

#include "base/locks.h"
#include "base/map.h"
#include "base/session.h"
#include "stacks/python_frames.h"

static pthread_mutex_t stack_lock = PTHREAD_MUTEX_INITIALIZER;
static Map stored_stacks;  // frames too

typedef struct {
    uintptr_t address;
    char path[PATH_MAX];
} NativePlace;

static int find_native_file(struct dl_phdr_info *file, size_t size, void *data) {
    (void)size;
    NativePlace *place = data;
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD ||
            place->address - file->dlpi_addr - segment->p_vaddr >= segment->p_memsz)
            continue;
        place->address -= file->dlpi_addr;
        if (!realpath(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", place->path))
            *place->path = 0;
        return 1;
    }
    return 0;
}

static HostFrame native_describe(FrameHandle frame) {
    NativePlace place = {.address = frame.key - 1};  // inside the call, not after it
    dl_iterate_phdr(find_native_file, &place);
    return (HostFrame){.file = text_add(place.path, strlen(place.path)), .place = place.address};
}

static uint32_t stored(uint64_t key) {
    LOCKED(stack_lock);
    return map_get(&stored_stacks, key);
}

static uint32_t store(uint64_t key, const void *data, size_t size) {
    LOCKED(stack_lock);
    uint32_t text = text_add(data, size);
    map_set(&stored_stacks, key, text);
    return text;
}

static uint32_t store_frame(FrameHandle frame) {
    uint32_t text = stored(frame.key);
    if (text) return text;
    HostFrame described = frame.code ? python_describe(frame) : native_describe(frame);
    return store(frame.key, &described, sizeof described);
}

uint32_t stack_store(const FrameHandle *frames, int count) {
    uint64_t key = count;
    for (int i = 0; i < count; i++) key = hash_word(key, frames[i].key);
    // One operation's allocations, launches and frees mostly have the same one.
    static _Thread_local struct {
        uint64_t key;
        uint32_t text;
    } last;
    uint32_t text = last.key == key && last.text ? last.text : stored(key);
    last.key = key;
    last.text = text;
    if (text) return text;
    uint32_t stack[1 + MAX_FRAMES] = {count};
    for (int i = 0; i < count; i++) stack[1 + i] = store_frame(frames[i]);
    return store(key, stack, (1 + count) * sizeof *stack);
}
