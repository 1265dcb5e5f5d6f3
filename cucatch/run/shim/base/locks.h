// Locks are taken in the order launch_lock, table_lock, log_lock, and then any that a file keeps to
// itself. None is held during a call that the program asked for or while the compiler works, and
// nothing here waits for Python's GIL with one held.
#pragma once
#include "base/basics.h"

extern pthread_mutex_t launch_lock;
extern pthread_mutex_t table_lock;
extern pthread_mutex_t log_lock;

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
