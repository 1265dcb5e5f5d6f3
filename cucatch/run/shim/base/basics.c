#include "base/basics.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

void *resized(void *memory, size_t size) {
    memory = realloc(memory, size ? size : 1);
    if (!memory) {
        fputs("cucatch: out of host memory\n", stderr);
        abort();
    }
    return memory;
}

void *zeroed(size_t size) { return memset(resized(NULL, size), 0, size); }

// For memory whose extent only its own contents give, which may be damaged.
bool copy_if_readable(void *target, const void *source, size_t size) {
    int error = errno;
    struct iovec to = {target, size}, from = {(void *)source, size};
    ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    bool is_forbidden = copied < 0 && errno != EFAULT;  // as in some sandboxes
    errno = error;
    return is_forbidden ? memcpy(target, source, size) != NULL : (size_t)copied == size;
}

bool start_thread(pthread_t *thread, void *(*run)(void *)) {
    sigset_t all, old;  // the program's signals must go to its own threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = !pthread_create(thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return started;
}

uint64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000UL + now.tv_nsec / 1000;
}
