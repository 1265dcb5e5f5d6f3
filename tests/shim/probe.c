// The shim's tables and proofs on their own, with host memory for a device.
#include "base/basics.c"
#include "base/locks.c"
#include "base/map.c"
#include "kernels/plans.c"
#include "kernels/proof.c"
#include "memory/allocations.c"
#include "memory/bounds.c"
#include "memory/kept_blocks.c"
#include "memory/shadow.c"
#include "pools/pools.c"
#include "table/changes.c"
#include "table/entries.c"
#include "table/history.c"
#include "table/piece_trees.c"
#include "table/ranges.c"
#include "table/red_zones.c"
#include "table/runs.c"

Driver driver;
Journal *journal;
Options options;
_Atomic SessionState session_state = SESSION_CHECKING;
bool tracing;
atomic_int captures_under_way;
static DeviceContext device;

void session_warn(const char *format, ...) { abort(); }
bool logs_report(HostError error) { abort(); }
void logs_note_reuse(uint64_t start, uint64_t end, uint64_t stamp) {}
void trace_line(const char *format, ...) {}
uint32_t text_add(const void *data, size_t size) { return 0; }
uint32_t stack_capture(void) { return 0; }
uint32_t stack_capture_python(void) { return 0; }
void uses_inherit(uint32_t index) {}
void replay_uses_hand_over(uint32_t index) {}
void uses_close(uint32_t index) {}
void uses_forget(uint32_t index) {}
bool uses_outlast_default_stream(uint32_t index) { return false; }
int capture_relax(void) { return 0; }
void capture_restore(int *mode) {}

static CUresult allocate(CUdeviceptr *address, size_t size) {
    return !(*address = (uintptr_t)calloc(size, 1));
}

static CUresult copy(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
    return !memcpy((void *)target, source, size);
}

static CUresult set_words(CUdeviceptr target, unsigned word, size_t count, CUstream stream) {
    while (count--) ((uint32_t *)target)[count] = word;
    return 0;
}

static CUresult record_event(CUevent event, CUstream stream) { return 0; }

EXPORT uint64_t probe_start(void) {
    driver = (Driver){.cuMemAlloc_v2 = allocate,
                      .cuMemcpyHtoDAsync_v2 = copy,
                      .cuMemsetD32Async = set_words,
                      .cuEventRecord = record_event};
    journal = calloc(sizeof *journal, 1);
    journal->allocations_used = FIRST_ENTRY;
    allocate(&device.arena, ARENA_BYTES);
    return device.arena;
}

// Stands for a launch: brings the tables up to date, and returns its stamp.
EXPORT uint64_t probe_launch(void) {
    return shadow_update(&device) ? take_stamp() : 0;
}

EXPORT void probe_bounds(uint64_t pointer, Bounds *bounds) {
    *bounds = bounds_of(pointer, true, false);
}

EXPORT uint32_t probe_entries_used(void) { return journal->allocations_used; }

EXPORT Plan *probe_plan(const uint8_t *data, size_t size) {
    Plan *plan = zeroed(sizeof *plan);
    return plan_parse(data, size, plan) ? plan : NULL;
}

EXPORT bool probe_proof(Plan *plan, const uint8_t *parameters, const Shape *shape,
                        const Bounds *bounds) {
    return doubts_are_none(proof_doubts(plan, parameters, shape, bounds));
}
