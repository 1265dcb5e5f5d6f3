// What the shim keeps for each context, and its own stream there.
#pragma once
#include "base/driver_api.h"
#include "base/map.h"
#include "base/session.h"

typedef struct Shadow Shadow;
typedef struct TrialOwner TrialOwner;

typedef struct {
    size_t asked, raised;  // what the program had, and what we made of it
} Limit;

typedef struct {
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
} DeviceContext;

extern DeviceContext contexts[LOGS];
// Any layer may be the first to find that a context was reset in a way that no hook saw, and all
// must forget it before its handle serves again. This is the one call that goes up the layers.
extern void (*context_was_reset)(CUcontext handle);
CUcontext context_handle(void);
bool context_enter(CUcontext handle);
void context_leave(void);
DeviceContext *context_named(CUcontext handle);
DeviceContext *context_current(void);
bool context_read(DeviceContext *context, void *target, CUdeviceptr source, size_t size);
CUresult context_wait(void);
CUresult context_write(DeviceContext *context, CUdeviceptr target, const void *source, size_t size);
void context_order_after_updates(DeviceContext *context, CUstream stream);

#define FOR_CONTEXTS(context) \
    for (DeviceContext *context = contexts; context < contexts + journal->logs_used; context++)
