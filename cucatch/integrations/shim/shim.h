// What the shim's files offer each other.
//
// Locks are taken in the order launch_lock, table_lock, log_lock. None is held during a call that
// the program asked for, and nothing here ever takes Python's GIL.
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
uint64_t hash_word(uint64_t hash, uint64_t word);
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);
void *zeroed(size_t size);
void *resized(void *memory, size_t size);

// interpose.c
extern Driver driver;
bool driver_load(void);
void *find_symbol(void *handle, const char *name);

// session.c: the connection to `cucatch run`.
extern Journal *journal;
extern Options options;
extern bool tracing;
bool session_start(void);
bool session_active(void);
size_t session_ask(Message kind, const void *payload, size_t size, void *answer, size_t capacity);
void session_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
void session_report(HostError error);
uint32_t text_add(const void *data, size_t size);
void trace_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define TRACE(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)

// stacks.c and python.c
enum { MAX_FRAMES = 64 };
typedef struct {
    uint64_t key;  // equal for equal frames
    const void *code;
    int instruction;
} FrameHandle;
void stacks_start(void);
uint32_t stack_capture(void);
uint32_t stack_capture_python(void);
void python_start(void);
int python_frames(FrameHandle frames[MAX_FRAMES]);
HostFrame python_describe(FrameHandle frame);

// ranges.c: which allocation each address belongs to. All under table_lock.
typedef struct {
    uint64_t start, end;
    uint32_t allocation;
} Piece;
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
static inline bool is_tracked(uint32_t index) { return index > UNCHECKED_ENTRY; }
uint32_t allocation_add(Allocation made);
void allocation_hold(uint32_t index);
void allocation_drop(uint32_t index);
void allocation_free(uint32_t index, uint32_t stack);
void allocation_mark(uint32_t index, Mark mark);
void allocation_revive(uint32_t index);
uint32_t allocation_root(uint32_t index);
static inline bool is_released(uint32_t index) {
    return allocation(allocation_root(index))->marks & MARK_RELEASED;
}
void allocations_join(uint64_t address);
void allocations_lose_context(CUcontext context);

// bounds.c. Under table_lock.
#define NULL_PAGE (1UL << 16)
#define DEVICE_START (1UL << 32)
static inline bool may_be_device_address(uint64_t value) {
    return value >= DEVICE_START && value <= ADDRESS_MASK;
}
bool device_reaches_pageable_memory(void);
uint32_t bounds_owner(uint64_t address);
Bounds bounds_of(uint64_t pointer, bool certain, bool may_be_end);
bool is_host_memory(uint64_t address);
bool is_foreign(uint64_t address);
static inline Origin origin_of(Bounds bounds) { return bounds.info >> ORIGIN_SHIFT; }

// plans.c
typedef struct DeviceContext DeviceContext;
typedef struct ProofCache ProofCache;
typedef struct {
    PlanHeader header;
    const PlanParameter *parameters;
    const PlanPointer *pointers;
    const PlanStep *steps;
    const uint32_t *conditions;
    const char *twin, *partial, *reason;
    uint64_t digest;
    ProofCache *cache;
} Plan;
bool plan_parse(const uint8_t *data, size_t size, Plan *plan);
Outcome plan_find(CUmodule module, const char *kernel, Plan *plan);
void plan_send_bundle(DeviceContext *context, CUmodule module, uint32_t identity);

// proof.c
bool proof_holds(Plan *plan, const uint8_t *parameters, const Shape *shape, const Bounds *bounds);

// contexts.c
typedef struct Shadow Shadow;
struct DeviceContext {
    CUcontext handle;  // null if this one is unused
    uint64_t identity;
    CUstream stream;  // the shim's own, which never waits for the program's work
    CUevent updated;  // follows the last update of the tables
    bool updating, broken, faulted, closing;
    CUdeviceptr arena;
    uint64_t heap_granules;
    size_t raised_stack_limit;
    Shadow *shadow;
    Record *records;  // where the device writes; the journal's copy if the driver allows
    uint32_t records_seen;
};
extern pthread_mutex_t launch_lock;
extern DeviceContext contexts[LOGS];
DeviceContext *context_current(void);
DeviceContext *context_with_tables(bool uses_heap);
void context_raise_stack_limit(DeviceContext *context);
CUcontext context_handle(void);
bool context_read(DeviceContext *context, void *target, CUdeviceptr source, size_t size);
void context_order_after_updates(DeviceContext *context, CUstream stream);
int capture_relax(void);
void capture_restore(int *mode);
// Until the end of the block, the shim's own calls cannot spoil a stream capture.
#define OUTSIDE_CAPTURE int capture_mode __attribute__((cleanup(capture_restore))) = capture_relax()

// logs.c
extern pthread_mutex_t log_lock;
CUdeviceptr log_open(DeviceContext *context);
void log_finish(DeviceContext *context, bool wait);
void logs_drain(void);
CUresult logs_after(CUresult status);
void logs_at_exit(void);

// shadow.c. Under table_lock.
extern uint64_t changes_made;
void shadow_note(uint32_t index, uint64_t start, uint64_t end);
bool shadow_update(DeviceContext *context);
void shadow_discard(Shadow *shadow);

// kernels.c. Under launch_lock.
typedef struct {
    CUfunction function;
    int max_threads;
    uint64_t attributes_copied;
} Twin;
typedef struct {
    uint32_t id;
    Outcome unchecked;  // why it cannot be checked, or OUTCOME_CHECKED
    bool selected;
    CUfunction function, portable;  // `portable` is the CUkernel that it was launched by, if any
    CUfunction named_in_node;       // what a graph node gave as its CUkernel; never looked into
    CUmodule module;
    uint64_t context;
    Plan plan;
    Twin twin, partial;
} KnownKernel;
KnownKernel *kernel_find(CUfunction handle, bool verify);
KnownKernel *kernel_of_twin(CUfunction function);
bool twin_prepare(KnownKernel *kernel, Twin *twin, const Shape *shape, bool cooperative);
void kernels_send_bundle(DeviceContext *context, const Record *record);
void kernels_forget(void);

// launch.c
typedef struct {
    CUfunction function;
    void **parameters, **extra;
} Call;
typedef struct {
    Call call;
    Shape shape;
    CUstream stream;
    bool cooperative, device_updated;
    bool is_node;  // it describes a graph node, and has no stream
} Request;
typedef CUresult (*Submit)(const Call *call, void *state);
CUresult launch_submit(const Request *request, Submit submit, void *state);
bool launch_pack(const Plan *plan, const Call *call, uint8_t *packed);
bool is_captured(CUstream stream);
void launch_count(uint32_t kernel, Outcome outcome);

// graphs.c
extern atomic_int captures_under_way;
void graph_note_node(KnownKernel *kernel, const uint8_t *packed, const Bounds *bounds,
                     Outcome outcome, bool needs_shadow);
void graph_exec_set_kernel(CUgraphExec exec, CUgraphNode node, Call call);
void graph_exec_set_child(CUgraphExec exec, CUgraphNode node, CUgraph child);

// memory.c and quarantine.c
extern atomic_bool pools_in_use;
void memory_track(Memory memory, uint64_t address, uint64_t size, uint64_t extent);
bool quarantine_accepts(uint32_t index);
void quarantine_add(uint32_t index);
bool quarantine_empty(void);
void quarantine_lose_context(CUcontext context);
