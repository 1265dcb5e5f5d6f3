#include "builds/taps.h"

#include <dlfcn.h>
#include <link.h>

#include "base/symbols.h"
#include "builds/build_records.h"
#include "builds/compiler_calls.h"

#define WORDS Word a, Word b, Word c, Word d, Word e, Word f

typedef int (*Tapped)(WORDS);

enum { NO_SUCH_FUNCTION = 6 };  // an error in both libraries

static __thread bool inside_tap;  // a library may call its own entry points

static void *tapped_handle(const Tap *tap, const TappedCall *call) {
    void **first = (void **)call->arguments[0];
    return tap->role == TAP_USES || !first ? first : *first;
}

static __attribute__((noinline)) int tap_run(const Tap *tap, const TappedCall *call) {
    const Word *words = call->arguments;
    bool nested = inside_tap;
    if (!nested && tap->role == TAP_DESTROYS) build_end(tapped_handle(tap, call));
    inside_tap = true;
    int status = ((Tapped)call->real)(words[0], words[1], words[2], words[3], words[4], words[5]);
    if (!nested && !status && tap->after_success) {
        void *handle = tapped_handle(tap, call);
        bool creates = tap->role == TAP_CREATES;
        Build *build = creates ? build_begin(handle, tap->name) : build_find(handle);
        if (build && creates) build->creator = call->real;
        if (build) tap->after_success(build, call);
    }
    inside_tap = nested;
    return status;
}

// By dlsym: each function of each copy gets a slot, and with it an entry point of its own.

typedef struct {
    const Tap *tap;
    void *real;
    char symbol[64];
    _Atomic enum { SLOT_FREE, SLOT_CLAIMED, SLOT_READY } state;
} TapSlot;

#define TEN(X, prefix)                                                                      \
    X(prefix##0) X(prefix##1) X(prefix##2) X(prefix##3) X(prefix##4) X(prefix##5) X(prefix##6) \
    X(prefix##7) X(prefix##8) X(prefix##9)
#define SLOTS(X) TEN(X, ) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5)
static TapSlot tap_slots[60];

static __attribute__((noinline)) int slot_run(WORDS, const TapSlot *slot) {
    return tap_run(slot->tap, &(TappedCall){slot->real, slot->symbol, {a, b, c, d, e, f}});
}

#define X(index) \
    static int slot_##index(WORDS) { return slot_run(a, b, c, d, e, f, &tap_slots[index]); }
SLOTS(X)
#undef X
#define X(index) slot_##index,
static const Tapped slot_entries[LENGTH(tap_slots)] = {SLOTS(X)};
#undef X

__attribute__((noinline)) void *tap_by_symbol(void *handle, const char *symbol) {
    const Tap *tap = builds_folder() ? tap_named(symbol) : NULL;
    void *real = tap && strlen(symbol) < sizeof tap_slots->symbol ? find_symbol(handle, symbol) : 0;
    for (size_t i = 0; real && i < LENGTH(tap_slots); i++) {
        TapSlot *slot = &tap_slots[i];
        if (atomic_compare_exchange_strong(&slot->state, &(unsigned){SLOT_FREE}, SLOT_CLAIMED)) {
            slot->tap = tap;
            slot->real = real;
            strcpy(slot->symbol, symbol);
            slot->state = SLOT_READY;
        }
        if (slot->state == SLOT_READY && slot->real == real && !strcmp(slot->symbol, symbol))
            return slot_entries[i];
    }
    return NULL;
}

// By linking: the shim defines each name under the library's own version, but not as the default.
// Only a reference that was linked against the library asks for that version.

typedef struct {
    const char *symbol, *version;
} LinkedName;

typedef struct {
    char **names;
    size_t count;
} ObjectNames;

static int note_object(struct dl_phdr_info *object, size_t size, void *state) {
    (void)size;
    ObjectNames *list = state;
    list->names = resized(list->names, (list->count + 1) * sizeof *list->names);
    if ((list->names[list->count] = strdup(object->dlpi_name))) list->count++;
    return 0;
}

static void *first_definition(const LinkedName *name) {
    ObjectNames list = {0};
    dl_iterate_phdr(note_object, &list);  // it holds a lock that dlopen must not meet
    void *found = NULL;
    for (size_t i = 0; i < list.count; i++) {
        found = found ?: symbol_under(list.names[i], name->symbol, name->version);
        if (object_at(found) == object_at(tap_slots)) found = NULL;
        free(list.names[i]);
    }
    free(list.names);
    return found;
}

static bool was_loaded_before(const struct link_map *one, const struct link_map *other) {
    while (other && other != one) other = other->l_prev;
    return other;
}

// What the loader would have bound: a global copy if there was one, and else the caller's own.
static void *bound_function(const LinkedName *name, void *return_address) {
    void *global = dlvsym(RTLD_NEXT, name->symbol, name->version);
    dlerror();
    struct link_map *caller = object_at(return_address);
    void *own = caller ? symbol_under(caller->l_name, name->symbol, name->version) : NULL;
    if (own && own != global && !(global && was_loaded_before(object_at(global), caller)))
        return own;
    return global ?: first_definition(name);
}

static __attribute__((noinline)) int linked_run(WORDS, const LinkedName *name, void *caller) {
    const Tap *tap = tap_named(name->symbol);
    TappedCall call = {NULL, name->symbol, {a, b, c, d, e, f}};
    Build *build = tap->role == TAP_CREATES ? NULL : build_find(tapped_handle(tap, &call));
    if (build) call.real = symbol_beside(build->creator, name->symbol);
    if (!call.real) call.real = bound_function(name, caller);
    return call.real ? tap_run(tap, &call) : NO_SUCH_FUNCTION;
}

// Each version must also be in versions.map.
#define LINKED(symbol, version) LINKED_AS(symbol, version, __COUNTER__)
#define LINKED_AS(symbol, version, number) LINKED_ENTRY(symbol, version, number)
#define LINKED_ENTRY(symbol, version, number)                                   \
    EXPORT int linked_entry_##number(WORDS) {                                   \
        static const LinkedName name = {#symbol, version};                      \
        return linked_run(a, b, c, d, e, f, &name, __builtin_return_address(0)); \
    }                                                                           \
    __asm__(".symver linked_entry_" #number ", " #symbol "@" version);

#define NVRTC(version)                      \
    LINKED(nvrtcCreateProgram, version)     \
    LINKED(nvrtcAddNameExpression, version) \
    LINKED(nvrtcCompileProgram, version)    \
    LINKED(nvrtcGetCUBIN, version)          \
    LINKED(nvrtcGetPTX, version)            \
    LINKED(nvrtcGetLTOIR, version)          \
    LINKED(nvrtcDestroyProgram, version)
NVRTC("libnvrtc.so.11.2")
NVRTC("libnvrtc.so.12")
NVRTC("libnvrtc.so.13")
NVRTC("libnvrtc.alt.so.12")
NVRTC("libnvrtc.alt.so.13")

#define NVJITLINK(prefix, suffix, version)                   \
    LINKED(prefix##nvJitLinkCreate##suffix, version)         \
    LINKED(prefix##nvJitLinkAddData##suffix, version)        \
    LINKED(prefix##nvJitLinkAddFile##suffix, version)        \
    LINKED(prefix##nvJitLinkGetLinkedCubin##suffix, version) \
    LINKED(prefix##nvJitLinkDestroy##suffix, version)
#define NVJITLINK_12(suffix) NVJITLINK(__, suffix, "libnvJitLink.so.12")
#define NVJITLINK_13(suffix) NVJITLINK(__, suffix, "libnvJitLink.so.13")
NVJITLINK(, , "libnvJitLink.so.12")
NVJITLINK(, , "libnvJitLink.so.13")
TEN(NVJITLINK_12, _12_)
TEN(NVJITLINK_13, _13_)
