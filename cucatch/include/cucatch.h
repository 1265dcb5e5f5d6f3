/* Tells cucatch about the blocks that a program's own pool carves out of a larger allocation.
 *
 *     cucatch_declare_allocation(block, bytes);    when the pool hands a block out
 *     cucatch_release_allocation(block);           when it takes the block back
 *
 * Kernels are then held to the block's bounds, and may not use it after its release. These are
 * host functions, for C and C++. Outside `cucatch run` they do nothing. They need no library.
 */
#ifndef CUCATCH_H
#define CUCATCH_H

#include <stddef.h>

#if defined(__linux__) && defined(__GNUC__)

/* A weak reference to the entry points themselves would be bound to null for good in a program
 * that is not position independent, so they are looked up when first needed. */
static void *cucatch_dlsym_(void *, const char *) __attribute__((weakref("dlsym")));

static inline void *cucatch_find_(const char *name, void **known) {
    void *entry = __atomic_load_n(known, __ATOMIC_RELAXED);
    if (!entry) {
        void *(*volatile find)(void *, const char *) = cucatch_dlsym_;
        entry = find ? find(NULL, name) : NULL;
        __atomic_store_n(known, entry ? entry : (void *)known, __ATOMIC_RELAXED);
    }
    return entry == (void *)known ? NULL : entry;
}

static inline void cucatch_declare_allocation(const void *pointer, size_t size) {
    static void *known;
    void *entry = cucatch_find_("cucatch_declare_allocation", &known);
    if (entry) (__extension__(void (*)(const void *, size_t)) entry)(pointer, size);
}

static inline void cucatch_release_allocation(const void *pointer) {
    static void *known;
    void *entry = cucatch_find_("cucatch_release_allocation", &known);
    if (entry) (__extension__(void (*)(const void *)) entry)(pointer);
}

#else

static inline void cucatch_declare_allocation(const void *pointer, size_t size) {
    (void)pointer;
    (void)size;
}

static inline void cucatch_release_allocation(const void *pointer) { (void)pointer; }

#endif
#endif
