#include "hooks/lifetime.h"

#include "base/driver.h"
#include "base/driver_api.h"
#include "base/locks.h"
#include "base/session.h"
#include "device/contexts.h"
#include "hooks/context_loss.h"
#include "stacks/stacks.h"
#include "work/faults.h"

const char *_Atomic unknown_call;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

static void finish_session(void) {
    if (!session_active()) return;
    logs_at_exit();
    if (unknown_call)
        session_warn("the program has a newer %s than cucatch knows: calls of it went unseen",
                     unknown_call);
    journal->exited = true;
}

bool session_start(void) {
    if (session_state != SESSION_NOT_STARTED) return session_active();
    CUcontext current;
    if (driver.cuCtxGetCurrent(&current) == CUDA_ERROR_NOT_INITIALIZED) return false;
    stacks_start();  // it takes the loader's lock, so it must not run under ours
    LOCKED(start_lock);
    if (session_state != SESSION_NOT_STARTED) return session_active();
    bool started = session_connect();
    context_was_reset = lose_context;
    if (started) atexit(finish_session);
    session_state = started ? SESSION_CHECKING : SESSION_PASSING_THROUGH;
    return started;
}
