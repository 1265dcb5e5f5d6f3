// What the shim's files offer each other.
//
// Locks are taken in the order launch_lock, table_lock, log_lock, and then any that a file keeps to
// itself. None is held during a call that the program asked for or while the compiler works, and
// nothing here waits for Python's GIL with one held.
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"
#include "layout.h"

#define EXPORT __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

static inline uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t round_down(uint64_t value, uint64_t unit) { return value & -unit; }
static inline uint64_t round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) & -unit;
}

static inline void unlock_guard(pthread_mutex_t **lock) { pthread_mutex_unlock(*lock); }
// Holds a lock until the end of the enclosing block.
#define LOCKED(lock)                                                       \
    pthread_mutex_t *lock##_guard __attribute__((cleanup(unlock_guard))) = \
        (pthread_mutex_lock(&lock), &lock)

// Gives a held lock up until the end of the enclosing block.
static inline void lock_guard(pthread_mutex_t **lock) { pthread_mutex_lock(*lock); }
#define UNLOCKED(lock)                                                 \
    pthread_mutex_t *lock##_gap __attribute__((cleanup(lock_guard))) = \
        (pthread_mutex_unlock(&lock), &lock)

// map.c: a hash table from non-zero keys to non-zero values.
typedef struct {
    struct MapEntry {
        uint64_t key, value;
    } *entries;
    size_t capacity, used;
} Map;
uint64_t map_get(const Map *map, uint64_t key);
void map_set(Map *map, uint64_t key, uint64_t value);  // 0 removes
void map_clear(Map *map);
#define FOR_ENTRIES(entry, map)                                                              \
    for (struct MapEntry *entry = (map).entries; entry < (map).entries + (map).capacity; entry++) \
        if (entry->value)
static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);
bool copy_if_readable(void *target, const void *source, size_t size);
void *zeroed(size_t size);
void *resized(void *memory, size_t size);

// interpose.c
extern Driver driver;
extern const char *_Atomic unknown_call;  // one that we hook, handed out in a newer version
bool driver_load(void);
bool driver_has(const void *call);
void *find_symbol(void *handle, const char *name);

// taps.c
void *tap_by_symbol(void *handle, const char *symbol);

// session.c: the connection to `cucatch run`.
extern Journal *journal;
extern Options options;
extern bool tracing;
bool session_start(void);
bool session_active(void);
void *session_fetch(Message kind, const void *payload, size_t size, size_t *answer_size);
void *session_compile(Message kind, const void *payload, size_t size, size_t *answer_size);
size_t session_ask(Message kind, const void *payload, size_t size, void *answer, size_t capacity);
void session_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool session_report(HostError error);
uint32_t text_add(const void *data, size_t size);
void trace_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define TRACE(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)

// stacks.c, native_stacks.c and python.c
enum { MAX_FRAMES = 64 };
typedef struct {
    uint64_t key;  // equal for equal frames
    const void *code;
    int instruction;
} FrameHandle;
void stacks_start(void);
uint32_t stack_store(const FrameHandle *frames, int count);
uint32_t stack_capture_for(const void *kernel);
uint32_t stack_capture(void);
uint32_t stack_capture_python(void);
void native_stacks_start(void);
uint32_t native_stack_capture(uint64_t hint);
void python_start(void);
int python_frames(FrameHandle frames[MAX_FRAMES]);
HostFrame python_describe(FrameHandle frame);

// pools.c, for callers that hold the GIL
EXPORT void cucatch_python_declare(uint32_t pool, uint64_t address, uint64_t size, uint64_t extent);
EXPORT bool cucatch_python_release(uint32_t pool, uint64_t address);

// ranges.c: which allocation each address belongs to. All under table_lock.
typedef struct {
    uint64_t start, end;
    uint32_t allocation;
} Piece;
int compare_pieces(const void *left, const void *right);  // equal if they overlap
size_t ranges_most_pieces(void);
Piece ranges_hull(void);
uint32_t ranges_owner(uint64_t address);
bool ranges_first(uint64_t start, uint64_t end, Piece *found);
void ranges_assign(uint64_t start, uint64_t end, uint32_t allocation);
#define FOR_PIECES(piece, from, to) \
    for (Piece piece = {.end = (from)}; ranges_first(piece.end, (to), &piece);)

// allocations.c. All under table_lock.
extern pthread_mutex_t table_lock;
extern uint64_t launch_number;
static inline Allocation *allocation(uint32_t index) { return &journal->allocations[index]; }
static inline bool is_live(uint32_t index) { return allocation(index)->freed == NEVER; }
static inline bool is_tracked(uint32_t index) { return index >= FIRST_ENTRY; }
// Every launch so far is before this, and every later one is at it or after.
static inline uint64_t next_stamp(void) { return (launch_number + 1) << KERNEL_ID_BITS; }
uint32_t allocation_enter(Allocation made);
uint32_t allocation_add(Allocation made);
void allocation_hold(uint32_t index);
void allocation_drop(uint32_t index);
void allocation_free(uint32_t index, uint32_t stack);
void allocation_mark(uint32_t index, Mark mark);
uint32_t allocation_root(uint32_t index);
static inline bool is_released(uint32_t index) {
    return allocation(allocation_root(index))->marks & MARK_RELEASED;
}
void allocations_lose_context(CUcontext context);
void allocations_lose_pool(void *pool);

// runs.c. Under table_lock.
void runs_join(uint32_t index);
void runs_leave(uint32_t index);
uint32_t runs_entry(uint32_t index);

// bounds.c. Under table_lock.
#define NULL_PAGE (1UL << 16)
#define DEVICE_START (1UL << 32)
static inline bool may_be_device_address(uint64_t value) {
    return value >= DEVICE_START && value <= ADDRESS_MASK;
}
bool device_reaches_pageable_memory(void);
uint32_t bounds_owner(uint64_t address);
Bounds bounds_of(uint64_t pointer, bool certain, bool may_stray);
int memory_type(uint64_t address);
bool is_host_memory(uint64_t address);
bool is_foreign(uint64_t address);
bool is_unmapped_address(uint64_t address);
static inline Origin origin_of(Bounds bounds) { return bounds.info >> ORIGIN_SHIFT; }

// kept_blocks.c. Under table_lock.
void kept_shape_block(Allocation *block, bool is_rounded);
void kept_note_block(uint32_t index);
void kept_note_free(uint32_t index);
void kept_end_captures(void);
uint32_t kept_span_at(uint64_t address);
bool kept_widen(Bounds *bounds, uint64_t pointer);

// images.c. Under launch_lock.
typedef struct Image Image;
Image *image_of(CUmodule module, CUfunction portable, const char *kernel);
bool image_describe(Image *image, CompileRequest *request);
bool image_is_unloading(const Image *image);
void images_lose_context(CUcontext context);

// image_bytes.c
typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;
Bytes image_extent(const void *image);
size_t image_objects(const void *image, Bytes **objects);
void image_append(Bytes *message, Bytes image, unsigned binary_version);

// plans.c
typedef struct DeviceContext DeviceContext;
typedef struct ProofCache ProofCache;
typedef struct {
    PlanHeader header;
    const PlanParameter *parameters;
    const PlanPointer *pointers;
    const PlanStep *steps;
    const PlanTerm *terms;
    const uint32_t *conditions;
    const char *reason;
    ProofCache *cache;
} Plan;
bool plan_parse(const uint8_t *data, size_t size, Plan *plan);

// proof.c
Doubts proof_doubts(Plan *plan, const uint8_t *parameters, const Shape *shape,
                    const Bounds *bounds);
bool doubts_are_among(Doubts some, Doubts others);
bool doubts_are_total(Doubts doubts);
static inline bool doubts_are_none(Doubts doubts) { return doubts_are_among(doubts, (Doubts){0}); }

// contexts.c
typedef struct Shadow Shadow;
typedef struct TrialOwner TrialOwner;
typedef struct {
    size_t asked, raised;  // what the program had, and what we made of it
} Limit;
struct DeviceContext {
    CUcontext handle;  // null if this one is unused
    uint64_t identity;
    CUstream stream;  // the shim's own, which never waits for the program's work
    CUevent updated;  // follows the last update of the tables
    bool updating, broken, faulted, closing;
    bool graphs_need_shadow, graphs_need_stack, graphs_use_heap;
    bool has_listeners;  // some launch has had LAUNCH_LISTENS
    CUdeviceptr arena;
    size_t covered_heap;
    Limit stack, heap;
    Map own_memory;    // each address's size
    Map waivers_sent;  // by kernel id
    CUevent all_work;  // follows all that was queued when it was last recorded
    Shadow *shadow;
    Record *records;  // where the device writes; the journal's copy if the driver allows
    CUdeviceptr log;  // the same, as the device sees it
    uint32_t records_seen;
    Map replay_slots;          // by slot plus one: the facts of the node that has it
    TrialOwner *trial_owners;  // by slot
    // For machine code.
    void *callbacks;  // the cubin that patches call into
    bool callbacks_loaded, patches_refused, sample_is_timed;
    Map modules;
    CUdeviceptr descriptions;
    size_t descriptions_used;
    CUevent sample_start, sample_end;
    // For faults.
    Map trails;  // by stream; once that has been destroyed, by their own addresses
    size_t trails_made;
    uint32_t *crumbs;
    CUdeviceptr crumbs_on_device;
    bool has_trackless_work;
};
extern pthread_mutex_t launch_lock;
extern DeviceContext contexts[LOGS];
#define FOR_CONTEXTS(context) \
    for (DeviceContext *context = contexts; context < contexts + journal->logs_used; context++)
DeviceContext *context_current(void);
DeviceContext *context_with_tables(bool uses_heap);
DeviceContext *context_named(CUcontext handle);
CUresult context_wait(void);
CUresult context_allocate(DeviceContext *context, CUdeviceptr *address, size_t size);
CUresult context_write(DeviceContext *context, CUdeviceptr target, const void *source, size_t size);
CUcontext context_handle(void);
bool context_enter(CUcontext handle);
void context_leave(void);
bool context_read(DeviceContext *context, void *target, CUdeviceptr source, size_t size);
void context_order_after_updates(DeviceContext *context, CUstream stream);

// limits.c. Under launch_lock.
bool limits_raise_stack(DeviceContext *context);
void limits_raise_heap(DeviceContext *context);

// idle.c
typedef struct KnownKernel KnownKernel;
typedef enum { WORK_ENDS, WORK_UNKNOWN, WORK_MAY_WAIT } Work;  // for the host, or for other work
Work work_of(const KnownKernel *kernel);
void work_note(Work work);
uint64_t microseconds(void);
bool device_is_idle(DeviceContext *context);  // under launch_lock, as are all but the last below
bool device_becomes_idle(DeviceContext *context, uint64_t patience);
bool device_await_idle(DeviceContext *context);
void work_before_capture(void);
void work_lose_context(CUcontext context);
void work_begin(void);
void work_end(CUstream stream);

// captures.c
extern atomic_int captures_under_way;
extern uint64_t captures_began_at;  // under table_lock: the stamp when there last were none
bool is_captured(CUstream stream);
void *stream_key(CUstream stream);
void captures_lose_context(CUcontext context);
int capture_relax(void);
void capture_restore(int *mode);
// Until the end of the block, the shim's own calls cannot spoil a stream capture.
#define OUTSIDE_CAPTURE int capture_mode __attribute__((cleanup(capture_restore))) = capture_relax()

// logs.c
extern pthread_mutex_t log_lock;
CUdeviceptr log_open(DeviceContext *context);
void log_finish(DeviceContext *context, bool wait);
void logs_note_reuse(uint64_t start, uint64_t end, uint64_t stamp);
void logs_drain(void);
bool ends_the_context(CUresult status);
CUresult logs_after(CUresult status);
void logs_at_exit(void);

// shadow.c. Under table_lock.
extern uint64_t changes_made;
void shadow_note(uint32_t index, uint64_t start, uint64_t end);
bool shadow_update(DeviceContext *context);
bool shadow_update_with(DeviceContext *context, CUdeviceptr target, const void *data, size_t size);
void shadow_write(DeviceContext *context, CUdeviceptr target, const void *data, size_t size);
uint32_t shadow_shown_as(uint32_t index);
void shadow_fence_off(DeviceContext *context, CUdeviceptr address, size_t size);
void shadow_discard(DeviceContext *context);

// history.c. Under table_lock.
void history_keep_for(uint64_t stamp, bool is_node);
void history_note(uint64_t start, uint64_t end);
const Overwritten *history_next(uint64_t *sent);
Entry history_entry(uint32_t index);

// kernels.c. Under launch_lock.
typedef struct {
    CUfunction function;
    CUmodule module;
    TwinImage *image;  // from when it arrives until it is loaded
    char *name;
    bool failed, unbounded_stack;
    int max_threads;
    uint64_t attributes_copied;
} Twin;
struct KnownKernel {
    uint32_t id;
    Outcome unchecked;  // why it cannot be checked, or OUTCOME_CHECKED
    bool selected, planned;
    char *name;
    CUfunction function, portable;  // `portable` is the CUkernel that it was launched by, if any
    CUfunction named_in_node;       // what a graph node gave as its CUkernel; never looked into
    CUmodule module;
    Image *image;
    CUcontext context_handle;
    uint64_t context;
    uint64_t sure_until;  // it is still the same while `module_unloads` is this
    CompileRequest request;
    Plan plan;
    Twin twins[VARIANTS];
    Doubts doubts;  // of its VARIANT_DOUBTING twins: those of the first launch that had some
    uint64_t stale_fields;      // by pointer, modulo 64: it has led to freed memory
    uint32_t fruitless_trials;  // since one of its keys last came again
    PlanParameter *parameters;  // as the driver has them, once it has been asked
    uint32_t parameter_count;
    // Without PTX.
    uint64_t code, code_bytes;
    atomic_bool refuses_patches;  // the driver launches it only without them
    uint64_t plain_until;  // its module is not patched while `patches_inserted` is this
    _Atomic MapUse tensor_maps;
};
// Which of the kernel's twins a function is, or -1.
static inline int variant_of(const KnownKernel *kernel, CUfunction function) {
    for (int variant = 0; variant < (int)VARIANTS; variant++)
        if (function == kernel->twins[variant].function) return variant;
    return -1;
}
static inline bool is_twin(const KnownKernel *kernel, CUfunction function) {
    return variant_of(kernel, function) >= 0;
}
KnownKernel *kernel_find(CUfunction handle, bool verify);
enum { MOST_PARAMETER_BYTES = 1 << 15 };
uint32_t function_attribute(CUfunction function, int attribute);
void kernel_learn_parameters(KnownKernel *kernel);
void kernel_plan(KnownKernel *kernel);
void *kernel_compile(KnownKernel *kernel, Message kind, VariantFlag variant, size_t *size);
uint32_t kernel_variant(KnownKernel *kernel, uint64_t difference);
void kernels_forget(const Image *image, CUcontext context);

// twins.c. Under launch_lock.
extern uint64_t twins_loaded;
Outcome twin_prepare(KnownKernel *kernel, VariantFlag variant, const Shape *shape,
                     bool cooperative);
void twins_load_spares(void);
KnownKernel *kernel_of_twin(CUfunction function);
void twins_drop(KnownKernel *kernel, bool unload);

// links.c and function_addresses.c. Under launch_lock, with the device idle.
const char *links_fill(DeviceContext *context, const KnownKernel *kernel, const Twin *twin);
bool function_address(DeviceContext *context, CUfunction function, uint64_t *address);
typedef struct {
    const Link *links;
    const char *image, *probe, *strings;
} TwinParts;
static inline TwinParts parts_of(const TwinImage *twin) {
    const Link *links = (const Link *)(twin + 1);
    const char *image = (const char *)(links + twin->links);
    const char *probe = image + round_up(twin->image_bytes, 8);
    return (TwinParts){links, image, probe, probe + round_up(twin->probe_bytes, 8)};
}

// waivers.c. Under launch_lock.
bool waivers_exist(KnownKernel *kernel, uint32_t stack);
bool waivers_apply(DeviceContext *context, KnownKernel *kernel, uint32_t stack, uint32_t *id);

// trials.c
typedef enum { TRIAL_UNDER_WAY, TRIAL_CLEAN, TRIAL_SPOILED, TRIAL_LOST } TrialResult;
bool trial_open(DeviceContext *context, uint64_t number);
bool trial_follow(DeviceContext *context, uint64_t number, CUstream stream);
TrialResult trial_result(const DeviceContext *context, uint64_t number);

// remembered.c
typedef struct LaunchKey LaunchKey;
typedef enum { RECALL_NOTHING, RECALL_UNTRIED, RECALL_AWAITED, RECALL_CLEAN } Recall;
LaunchKey *remembered_key(KnownKernel *kernel, const uint8_t *packed, const Shape *shape,
                          const Bounds *bounds);
Recall remembered_recall(const LaunchKey *key);
void remembered_await(const LaunchKey *key, DeviceContext *context, uint64_t stamp,
                      CUstream stream);

// What the rest needs of the files that order.h is for. Under table_lock, unless they say
// otherwise.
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
// A side of a copy, or a block that a launch is given.
typedef struct {
    uint64_t address, size;
    uint32_t allocation, kernel, pointer;
    HostAction action;
    uint32_t witness;  // not 0 if the word may be left over from some other call
} Touch;
#define WITNESS_MAP 1U  // it is the base of what looks like a tensor map
#define WITNESS_BIT (1U << 31)
typedef struct {
    uint32_t count;
    bool reach_host;
    Touch *more, first[4];  // all are in `more` once there is one, which their owner frees
} Touches;
static inline Touch *touches_list(Touches *touches) { return touches->more ?: touches->first; }
#define FOR_TOUCHES(touch, touches)                                                              \
    for (Touch *touch = touches_list(touches); touch < touches_list(touches) + (touches)->count; \
         touch++)
// Ways in which a stream can wait for something that no event names.
enum {
    WAITING_FOR_HOST_VALUE,
    WAITING_IN_HOST_POLL,  // a kernel that polls, and is given host memory
    WAITING_IN_CALLBACK,
    WAITING_FOR_DEVICE,  // in either of the first two ways
    WAITING_KINDS
};
typedef struct GraphUses GraphUses;
typedef struct Trail Trail;
typedef struct {
    CUstream stream;
    CUcontext context;  // the current one, if it is at hand
    bool is_captured;
    bool signals, publishes;  // the host, or a stream that waits for a value, may learn of it
    bool awaits_value, has_ended;
    unsigned waits;
    uint32_t stack;
    uint64_t tick;
    Trail *trail;  // if it has left a crumb
    GraphUses *graph;
    Touches touches;
} Operation;
uint64_t tick_next(void);
void clock_drop(Clock *clock);
void timelines_end_capture(void *key);
void timelines_lose_stream(void *key);
void timelines_set_closing(CUcontext context, bool closing);
void timelines_lose_context(CUcontext context);
void context_has_ended(CUcontext context, uint64_t tick);
void event_note_record(CUevent event, CUstream stream);
void operation_note(Operation *operation);
void operation_mark_uses(CUstream stream);
uint64_t stall_begin(void);
void stall_end(uint64_t began);
void races_report_shown(void);
bool is_pooled(uint32_t index);
void uses_inherit(uint32_t index);
void uses_close(uint32_t index);
void uses_forget(uint32_t index);
bool uses_outlast_default_stream(uint32_t index);
void uses_free_in_stream(uint32_t index, CUstream stream, bool captured);
void uses_allocate_in_stream(uint64_t start, uint64_t end, CUstream stream, bool captured);

// graph_order.c and graph_memory.c
typedef struct GraphOrder GraphOrder;
typedef struct GraphMemory GraphMemory;
typedef struct {
    CUgraphNode top;
    uint64_t address, size;  // a free has no size
    size_t rank;
} MarkedNode;
typedef struct {
    const GraphMemory *memory;  // of its graph, if that has any
    CUgraphNode top;            // itself, or the node of the outermost graph that it is in
} NodePlace;
typedef struct {
    Placing placing;
    uint32_t planned;  // the allocation, if it is that graph's own
    uint32_t freed_at;
} Placement;
GraphOrder *graph_order_read(CUgraph graph, MarkedNode *marks, size_t count);
bool graph_order_follows(const GraphOrder *order, CUgraphNode node, size_t mark);
bool graph_order_precedes(const GraphOrder *order, CUgraphNode node, size_t mark);
void graph_order_drop(GraphOrder *order);
void graph_memory_note_allocation(uint32_t index);
void graph_memory_note_free(uint64_t address, uint32_t stack, CUstream captured_in);
void graph_memory_note_node(const CUgraphNodeParams *added);
GraphMemory *graph_memory_read(CUgraph graph);
void graph_memory_drop(GraphMemory *memory);
Placement graph_memory_place(NodePlace place, uint64_t address);
void graph_memory_bind(NodePlace place, bool is_captured, uint64_t pointer, Bounds *bounds);
void graph_memory_allocate(GraphMemory *memory, Operation *replay);
void graph_memory_free(GraphMemory *memory, const Operation *replay);

// launch.c
typedef struct {
    CUfunction function;
    void **parameters, **extra;
} Call;
// What device code decides about a graph node, out of the host's sight.
typedef enum { STEERS_RUNNING = 1, STEERS_ARGUMENTS = 2 } Steering;
static inline bool runs_twin(Outcome outcome) {
    return outcome <= OUTCOME_PARTIAL || outcome == OUTCOME_PARTLY_REMEMBERED;
}
static inline bool needs_no_twin(Outcome outcome) {
    return outcome == OUTCOME_PROVED || outcome == OUTCOME_REMEMBERED;
}
// What was decided of a launch or a graph node.
typedef struct {
    Outcome outcome;
    Steering steering;
    uint64_t stamp;
    uint32_t stack;
    bool proof_holds;
    bool unbounded;  // its twin was given an argument without bounds
    bool is_coarse;  // or with bounds that may be too wide
    Bounds *bounds;  // one for each of the plan's pointers
} Verdict;
typedef struct {
    Call call;
    Shape shape;
    CUstream stream;
    bool cooperative;
    bool is_node;  // it describes a graph node, and has no stream
    Steering steering;
    NodePlace place;         // if the node's graph is whole
    const Verdict *earlier;  // if the node is only being made again
} Request;
typedef CUresult (*Submit)(const Call *call, void *state);
CUresult launch_submit(const Request *request, Submit submit, void *state);
void launch_if_remembered(const Request *request, Submit submit, void *state);
void launch_count(uint32_t kernel, Outcome outcome, const Verdict *verdict);

// trails.c
Trail *trail_of(CUcontext handle, CUstream stream);
void trail_orphan(void *key);
uint32_t trail_begin(Trail *trail, CUstream stream, Suspect launch, uint64_t tick);
void trail_end(Trail *trail, CUstream stream, uint32_t number, CUresult status);
void trail_mark(Trail *trail, CUstream stream, uint64_t tick);
uint64_t trail_marked(const Trail *trail);
uint64_t trail_reached(const Trail *trail);
void trails_note_wait(void);
void trails_tell_suspects(const DeviceContext *context);
void trails_lose_context(DeviceContext *context);

// sanitizer.c
extern atomic_uint_fast64_t module_unloads;  // 0 unless the library tells us of every one
void sanitizer_start(void);
bool sanitizer_is_attached(void);
void sanitizer_give(CUdeviceptr given);
bool sanitizer_take_back(void);
void sanitizer_make_way_for(const void *caller);

// patches.c
extern uint64_t patches_inserted;
bool patches_are_in(const DeviceContext *context, CUmodule module);
Outcome patches_obstacle(const DeviceContext *context, CUmodule module);
bool patches_fetch(DeviceContext *context, KnownKernel *kernel);
bool patches_insert(DeviceContext *context, CUmodule module);
bool patches_remove(DeviceContext *context, CUmodule module);
bool patches_remove_all(DeviceContext *context);
void patches_begin_graph(void);
void patches_end_graph(void);
void patches_count_graph_use(CUmodule module, int change);
void patches_lose_module(CUmodule module);
void patches_lose_context(DeviceContext *context);

// sampling.c
typedef enum { TURN_NONE, TURN_FIRST, TURN_SAMPLE } Turn;
// A kernel, its shape, and where it is launched from.
typedef struct {
    uint64_t checked_kind;  // the last that was
    bool stale[];           // by word of its arguments: it has held a freed pointer
} Site;
// Launches of one kind are expected to touch the same offsets.
typedef struct {
    uint64_t site;
    uint64_t kind;  // the site, and the sizes of its buffers
    Turn turn;
} Survey;
Site *sampling_site(uint64_t key, size_t words);
Turn sampling_turn(const Site *site, uint64_t kind);
bool sampling_make_ready(DeviceContext *context);
CUevent sampling_start_timing(DeviceContext *context, CUstream stream);
void sampling_note_checked(const Survey *survey);
void sampling_charge(Turn turn, uint64_t spent);
void sampling_forget(void);

// buffers.c
typedef struct {
    uint64_t address;
    Bytes rest;  // of its argument, from this word on
    uint32_t owner;
    uint16_t word;  // its place among all the arguments' words
    bool is_field;  // libraries leave a struct's unused ones as they found them on the stack
    bool is_among_pointers;  // its argument has nothing else, but for zeros
    bool is_map;
} Buffer;
typedef struct {
    Buffer *list;
    size_t count;
} Buffers;
size_t buffers_most(KnownKernel *kernel);
const Buffers *buffers_find(const KnownKernel *kernel, const Call *call);
uint64_t buffers_digest(const Buffers *buffers, const bool *stale, bool *any_is_freed);
void buffers_note_stale(const Buffers *buffers, bool *stale);
PatchLaunch *buffers_describe(const Buffers *buffers, Touches *touches, size_t *size,
                              bool *is_coarse);
void buffers_record(const Buffers *buffers, Launch *record);

// touches.c. Under table_lock.
bool is_host_kind(uint32_t index);
bool may_end_another(const Plan *plan, const Verdict *verdict, uint32_t which);
bool buffer_is_sure(const Buffers *buffers, const Buffer *buffer, bool is_checked);
bool witness_is_given(uint32_t witness);
Touch *touches_append(Touches *touches, Touch touch);
Touch *touches_add(Touches *touches, Touch touch);
Touch *touches_find(Touches *touches, uint32_t index);
void touches_of_plan(Touches *touches, KnownKernel *kernel, const Verdict *verdict,
                     const uint8_t *packed);
void touches_of_buffers(Touches *touches, const KnownKernel *kernel, const Buffers *buffers,
                        uint64_t site, const bool *stale, bool is_checked);

// tensor_maps.c
typedef struct {
    HostError error;  // of the first that does not fit, if this has a size
    bool seen, unclear;
} MapFindings;
bool tensor_maps_are_understood(void);
void tensor_maps_examine(const KnownKernel *kernel, const Buffers *buffers, MapFindings *findings);
bool tensor_maps_may_be_elsewhere(const KnownKernel *kernel, const Shape *shape);
MapUse tensor_maps_use(uint32_t kernel);
void tensor_maps_report(KnownKernel *kernel, MapFindings *findings, uint32_t stack);

// machine_code.c
typedef struct {
    bool are_in;        // its module has patches, whether it is checked or not
    CUdeviceptr given;  // its PatchLaunch
    CUevent end;        // to record after it, if it is timed
    Survey survey;
    MapFindings maps;
} PatchedLaunch;
bool machine_code_covers(const KnownKernel *kernel);
Outcome machine_code_decide(KnownKernel *kernel, const Request *request, Verdict *verdict,
                            PatchedLaunch *launch, Touches *touches);
void machine_code_find_touches(KnownKernel *kernel, const Request *request, uint32_t stack,
                               Touches *touches);
bool machine_code_leave_out(KnownKernel *kernel);
void machine_code_note(const KnownKernel *kernel, const Shape *shape, PatchedLaunch *launch);
bool machine_code_give_up(KnownKernel *kernel);

// planning.c
typedef struct {
    KnownKernel *kernel;
    Verdict verdict;
    Call original, call;
    bool in_graph;
    DeviceContext *context;  // set if it runs a twin
    bool trusts_pointers;    // bounds may not be enough to keep one from faulting
    bool has_usual_doubts;   // its proof fails, but only where its kernel's first failed
    PatchedLaunch patched;
    Trail *trail;
    Operation operation;
    LaunchKey *key;  // set if it runs checks that a remembered launch would not
    // All in one block, which `parameters` starts, with the verdict's bounds.
    void **parameters;
    TwinHeader *header;
    uint8_t *packed;
} Decision;
Bytes launch_argument(const Call *call, uint32_t index, PlanParameter parameter);
bool launch_pack(KnownKernel *kernel, const Call *call, uint8_t *packed);
void plan_launch(Decision *decision, const Request *request);

// node_facts.c. Under launch_lock.
typedef struct {
    uint64_t identity;  // by which a node finds them
    unsigned references;
    Verdict verdict;
    DeviceContext *context;  // null unless it runs a twin
    bool watch_set;
    bool is_guess;  // its uses are what its arguments led to when its graph was instantiated
    uint32_t holders, leader;  // for replay_stamps.c
    // If it could do without some of its checks, its key and what it takes to make it again.
    LaunchKey *key;
    KnownKernel *kernel;
    uint8_t *packed;
    Shape shape;
    bool cooperative;
    uint32_t use_count;
    Touch uses[];
} NodeFacts;
NodeFacts *facts_note(KnownKernel *kernel, const uint8_t *packed, Verdict verdict,
                      DeviceContext *context);
void facts_keep_launch(NodeFacts *facts, LaunchKey *key, const uint8_t *packed,
                       const Request *request);
NodeFacts *facts_find(KnownKernel *kernel, const Call *call);
NodeFacts *facts_of_uses(size_t most);
void facts_add_use(NodeFacts *facts, Touch touch);  // also under table_lock
NodeFacts *facts_guess(KnownKernel *kernel, const Call *call);
void facts_drop(NodeFacts *facts);

// graph_walk.c
typedef struct {
    CUgraphNode handle;
    CUgraphNode owner;  // itself, or the outermost child graph's node that it is in
    CUgraphNode top;    // likewise, but a conditional node's counts too
    Steering steering;
    CUgraphNodeParams description;  // a kernel's, all zero, for code that cannot be seen
} WalkedNode;
static inline Call call_of_node(const CUDA_KERNEL_NODE_PARAMS *node) {
    return (Call){node->function ?: node->kernel, node->parameters, node->extra};
}
void graph_walk(CUgraph graph, CUgraphNode owner, Steering steering,
                void (*visit)(const WalkedNode *, void *), void *state);
void graph_note_bodies(CUgraphNode node, const CUgraph *bodies, unsigned count);
Steering graph_node_steering(CUgraphNode node);
void graph_prepare(CUgraph graph, Steering steering, NodePlace within);

// graphs.c
typedef struct {
    CUgraphNode handle;  // in the graph that was instantiated; a child graph's nodes share one
    CUgraphNode top;
    int type;
    CUevent event;
    uint32_t kernel;
    CUmodule module;
    Outcome outcome;
    Steering steering;
    Work work;
    bool disabled, is_nested;
    NodeFacts *facts;
    Placement *placements;  // of their uses, if its graph allocates or frees memory
    bool awaits_replay, has_run, is_settled;
    uint64_t tried_with;  // so many twins had been loaded
} ExecNode;
typedef struct HeldGraph HeldGraph;
typedef struct Exec {
    ExecNode *nodes;
    size_t length, capacity;
    Map places;         // by handle: one more than the index of its first node
    uint64_t clean_at;  // changes_made plus one, when its memory was last found live
    bool device_launches, follows_blocks, counted, is_settled;
    bool is_updated;  // its nodes were paired with their handles by their order, which is a guess
    bool is_unsure;   // so, or by a handle that we do not know, one may be changed or disabled
    HeldGraph *held;
    uint32_t kernels, first_kernel;
    GraphMemory *memory;
    GraphUses *uses;  // found at its next launch
    Moment last_replay;
    // For replay_stamps.c.
    bool looks_up, is_untimed;
    uint32_t leader;  // a slot plus one
    uint64_t claimed_at, stamped_at;
    struct Exec *next;  // among `device_launched`
} Exec;
extern Exec *device_launched;  // under launch_lock, as is the next
Exec *graph_exec_find(CUgraphExec handle);
Steering graph_exec_steering(CUgraphExec exec, CUgraphNode node);
NodePlace graph_exec_place(CUgraphExec exec, CUgraphNode node);
void graph_exec_set_node(CUgraphExec exec, CUgraphNode node, const CUgraphNodeParams *description);
void graph_exec_set_kernel(CUgraphExec exec, CUgraphNode node, Call call);
void graph_exec_set_child(CUgraphExec exec, CUgraphNode node, CUgraph child);

// graph_uses.c and replay_stamps.c. Under table_lock.
bool graph_uses_begin(Exec *exec, Operation *replay);
void graph_uses_end(Exec *exec, const Operation *replay, bool was_launched);
void graph_uses_drop(GraphUses *uses);
bool graph_uses_may_overwrite(uint32_t index);
void replay_stamps_count(NodeFacts *facts, int change);
CUdeviceptr replay_stamps_prepare(Exec *exec, bool follows_last, uint64_t *stamp);

// settling.c
void settling_note_child(CUgraph child);
void settling_after_replay(CUgraphExec handle, CUstream stream);
void settling_before_replay(CUgraphExec handle, Exec *exec);  // under launch_lock, like the rest
void settling_hold(Exec *exec, CUgraph graph);
void settling_let_go(Exec *exec);
void settling_lose_context(void);

// transfers.c and copies.c
typedef struct {
    Operation operation;
    bool is_node, only_lists;
    bool blocks;  // its call may return only once it has ended
    bool meets_all;  // it takes turns with all the work of several devices
    uint64_t unknown_target;
    HostError if_refused;
} Transfer;
Transfer transfer_begin(CUstream stream, bool blocks);
bool transfer_is_refused(Transfer *transfer, HostAction action, uint64_t address, uint64_t size);
CUresult transfer_end(Transfer *transfer, CUresult status);
NodeFacts *transfer_facts(const CUgraphNodeParams *description, NodePlace place);
bool is_memory_node_refused(Transfer *transfer, const CUgraphNodeParams *description);

// memory.c, red_zones.c and quarantine.c
// Only these kinds of memory are given red zones, and kept in the quarantine.
static inline bool is_padded_kind(Memory memory) { return memory && memory <= MEMORY_PINNED; }
extern atomic_bool pools_in_use;
void memory_track(Allocation made);
size_t red_zone_add(size_t size);
void red_zone_count(const Allocation *counted, int change);
bool quarantine_accepts(uint32_t index);
void quarantine_add(uint32_t index);
bool quarantine_empty(void);
// For a call that needs device memory, which the quarantine may be holding.
#define RETRYING(call)                                                         \
    ({                                                                         \
        CUresult first = call;                                                 \
        first == CUDA_ERROR_OUT_OF_MEMORY &&quarantine_empty() ? call : first; \
    })
void quarantine_lose_context(CUcontext context);
