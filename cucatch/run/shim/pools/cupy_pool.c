// `MemoryPool.malloc`, and the block's free, where the store has memory at hand and the thread has
// no hooks. `cupy/store.py` does the same several times as slowly, and gets all other cases.
//
// `cupy/shortcut.py` installs this, once it has found that objects are laid out as they are here.
// All of it runs under the GIL, which any call of Python may give up for a while.
#include "base/basics.h"
#include "base/map.h"
#include "pools/pools.h"
#include "pools/python_api.h"

// CuPy's BaseMemory, MemoryPointer and MemoryPool.
typedef struct {
    PyObject head;
    uint64_t address, size;
} CupyBlock;
typedef struct {
    PyObject head;
    void *methods;
    uint64_t address;
    int device;
    CupyBlock *block;
} CupyPointer;
typedef struct {
    PyObject head;
    void *methods, *pools, *allocator;
} CupyPool;

// `cupy/shortcut.py` says what the fields of these two are.
typedef struct {
    PyObject *plain_malloc, *general_malloc, *shelf_malloc, *no_room, *free_unheard;
    PyObject *hooks, *lease_name;
    bool hooks_in_use;
    int (*device)(int);
    intptr_t (*stream)(int device);
    const char *doc;
    int64_t pool, granule, quarantine_bytes, quarantine_blocks, largest_quarantined;
    int64_t largest_padded, padded_bytes;
} CupySetup;
typedef struct {
    int64_t quarantined_bytes, padded_bytes, limit;
} ShelfCounts;
enum { POOL_LIMIT_UNKNOWN, POOL_LIMIT_NONE };

typedef struct {
    uint64_t key;
    size_t references;  // its store's, and one for each loan
    PyObject *parts;    // keeps the rest alive; null once the store is dead
    PyObject *pool, *quarantine, *append, *pop_oldest;
    ShelfCounts *counts;
} Shelf;

typedef struct {
    Shelf *shelf;
    CupyBlock *memory;
    bool is_padded, may_wait;
} Loan;

static const CupySetup *cupy;
static Map shelves;  // by store and device
static _Thread_local bool is_lending;

static uint64_t shelf_key(const void *store, uint64_t device) {
    return (uintptr_t)store ^ device << 56;
}

static void shelf_drop(Shelf *shelf) {
    if (!--shelf->references) free(shelf);
}

static bool thread_has_hooks(void) {
    if (!cupy->hooks_in_use) return false;
    PyObject *hooks = PyObject_Vectorcall(cupy->hooks, NULL, 0, NULL);
    bool any = !hooks || PyObject_Size(hooks);
    Py_DecRef(hooks);
    return any;
}

// Blocks leave the quarantine only when one is needed, as a loop can then often reuse one as it is.
static CupyBlock *leave_quarantine(Shelf *shelf, uint64_t size) {
    CupyBlock *fitting = NULL;
    while (PyObject_Size(shelf->quarantine) > cupy->quarantine_blocks ||
           shelf->counts->quarantined_bytes > cupy->quarantine_bytes) {
        CupyBlock *oldest = PyObject_Vectorcall(shelf->pop_oldest, NULL, 0, NULL);
        if (!oldest) {
            PyErr_Clear();
            break;
        }
        shelf->counts->quarantined_bytes -= oldest->size;
        if (!fitting && oldest->size == size)
            fitting = oldest;
        else
            Py_DecRef(oldest);
    }
    return fitting;
}

static CupyBlock *take_from_shelf(Shelf *shelf, uint64_t size) {
    PyObject *arguments[] = {shelf->pool, PyLong_FromSize_t(size)};
    if (!arguments[1]) return NULL;
    CupyPointer *pointer = PyObject_Vectorcall(cupy->shelf_malloc, arguments, 2, NULL);
    Py_DecRef(arguments[1]);
    if (!pointer) return NULL;
    CupyBlock *memory = pointer->block;
    Py_IncRef(memory);
    Py_DecRef(pointer);
    return memory;
}

// Null if the shelf would have to grow, or with an exception.
static Loan *loan_begin(Shelf *shelf, int device, int64_t size) {
    intptr_t stream = cupy->stream(device);
    bool is_guarded = !stream && shelf->counts->limit == POOL_LIMIT_NONE;
    bool pads = is_guarded && !(size & (cupy->granule - 1)) && size <= cupy->largest_padded &&
                shelf->counts->padded_bytes < cupy->padded_bytes;
    uint64_t extent = round_up(size + pads, cupy->granule);
    CupyBlock *memory = stream ? NULL : leave_quarantine(shelf, extent);
    if (!memory && !(memory = take_from_shelf(shelf, extent))) {
        if (PyErr_ExceptionMatches(cupy->no_room)) PyErr_Clear();
        return NULL;
    }
    shelf->references++;
    if (pads) shelf->counts->padded_bytes += extent;
    Loan *loan = resized(NULL, sizeof *loan);
    *loan = (Loan){shelf, memory, pads, is_guarded && size <= cupy->largest_quarantined};
    return loan;
}

static void loan_end(Loan *loan) {
    PyObject *pending[3], *memory = &loan->memory->head;
    PyErr_Fetch(&pending[0], &pending[1], &pending[2]);
    Shelf *shelf = loan->shelf;
    if (shelf->parts && loan->is_padded) shelf->counts->padded_bytes -= loan->memory->size;
    if (shelf->parts && loan->may_wait) {
        shelf->counts->quarantined_bytes += loan->memory->size;
        Py_DecRef(PyObject_Vectorcall(shelf->append, &memory, 1, NULL));
    } else if (thread_has_hooks()) {
        Py_DecRef(PyObject_Vectorcall(cupy->free_unheard, &memory, 1, NULL));
    }
    Py_DecRef(memory);
    shelf_drop(shelf);
    free(loan);
    PyErr_Restore(pending[0], pending[1], pending[2]);
}

static void lease_dies(PyObject *lease) {
    Loan *loan = PyCapsule_GetPointer(lease, NULL);
    if (!Py_IsInitialized()) return Py_DecRef(loan->memory);  // it is finalising
    loan->may_wait &= !cucatch_python_release(cupy->pool, loan->memory->address);
    loan_end(loan);
}

// Points the pool's block at the loan's memory, which it then keeps until it is freed.
static bool lend(Loan *loan, CupyPointer *pointer, uint64_t size) {
    PyObject *lease = PyCapsule_New(loan, NULL, lease_dies);
    if (!lease) return loan_end(loan), false;
    uint64_t address = pointer->address = pointer->block->address = loan->memory->address;
    cucatch_python_declare(cupy->pool, address, size, loan->memory->size);
    PyObject *theirs = PyObject_GenericGetDict(pointer->block, NULL);
    PyObject *ours = PyObject_GenericGetDict(loan->memory, NULL);  // managed memory's methods
    bool is_kept = theirs && ours && !(PyDict_Size(ours) && PyDict_Update(theirs, ours)) &&
                   !PyDict_SetItem(theirs, cupy->lease_name, lease);
    Py_DecRef(theirs);
    Py_DecRef(ours);
    Py_DecRef(lease);
    return is_kept;
}

// Null if this is a case for Python, or with an exception.
static PyObject *malloc_at_once(CupyPool *pool, PyObject *asked) {
    int overflow;
    int64_t size = asked->type == &PyLong_Type ? PyLong_AsLongAndOverflow(asked, &overflow) : 0;
    if (size <= 0 || (uint64_t)size > ADDRESS_MASK || thread_has_hooks()) return NULL;
    int device = cupy->device(0);
    Shelf *shelf = (Shelf *)map_get(&shelves, shelf_key(pool->allocator, device));
    if (!shelf || shelf->counts->limit == POOL_LIMIT_UNKNOWN) return NULL;
    Loan *loan = loan_begin(shelf, device, size);
    if (!loan) return NULL;
    bool was_lending = is_lending;
    is_lending = true;
    CupyPointer *pointer =
        PyObject_Vectorcall(cupy->plain_malloc, (PyObject *[]){&pool->head, asked}, 2, NULL);
    is_lending = was_lending;
    if (!pointer) return loan_end(loan), NULL;
    if (!lend(loan, pointer, size)) return Py_DecRef(pointer), NULL;
    return &pointer->head;
}

static PyObject *pool_malloc(PyObject *pool, PyObject **arguments, ssize_t count, PyObject *names) {
    PyObject *pointer = count == 1 && !names ? malloc_at_once((CupyPool *)pool, *arguments) : NULL;
    if (pointer || PyErr_Occurred()) return pointer;
    size_t given = count + (names ? PyObject_Size(names) : 0);
    PyObject **all = resized(NULL, (1 + given) * sizeof *all);
    all[0] = pool;
    if (given) memcpy(all + 1, arguments, given * sizeof *all);
    PyObject *method = given == 1 ? cupy->general_malloc : cupy->plain_malloc;  // which refuses
    pointer = PyObject_Vectorcall(method, all, 1 + count, names);
    free(all);
    return pointer;
}

EXPORT bool cucatch_cupy_reaches_python(void) { return PyObject_Vectorcall != NULL; }

// Returns the new method. `setup` must live for ever.
EXPORT PyObject *cucatch_cupy_malloc(PyObject *pool_class, const CupySetup *setup) {
    static PyMethodDef method = {"malloc", pool_malloc, METH_FASTCALL | METH_KEYWORDS, NULL};
    cupy = setup;
    method.doc = cupy->doc;
    return PyDescr_NewMethod(pool_class, &method);
}

static void store_dies(PyObject *handle) {
    Shelf *shelf = PyCapsule_GetPointer(handle, NULL);
    PyObject *parts = shelf->parts;
    map_set(&shelves, shelf->key, 0);
    shelf->parts = NULL;
    shelf_drop(shelf);
    Py_DecRef(parts);
}

// Returns what the store must keep. `parts` starts with the objects of a Shelf, and holds `counts`.
EXPORT PyObject *cucatch_cupy_shelf(PyObject *store, int device, PyObject *parts,
                                    ShelfCounts *counts) {
    Shelf *shelf = zeroed(sizeof *shelf);
    *shelf = (Shelf){shelf_key(store, device),
                     1,
                     parts,
                     PyTuple_GetItem(parts, 0),
                     PyTuple_GetItem(parts, 1),
                     PyTuple_GetItem(parts, 2),
                     PyTuple_GetItem(parts, 3),
                     counts};
    Py_IncRef(parts);
    map_set(&shelves, shelf->key, (uintptr_t)shelf);
    return PyCapsule_New(shelf, NULL, store_dies);
}

// Whether the pool is being asked for a block whose memory has been found already.
EXPORT bool cucatch_cupy_is_lending(void) { return is_lending; }
