// Where a test runner parts one test's reports from the next one's.
#include "base/basics.h"
#include "base/locks.h"
#include "base/session.h"
#include "device/contexts.h"
#include "device/logs.h"
#include "patching/sampling.h"
#include "work/faults.h"

// Waits for the devices and empties their logs, so that a bug which happens again is seen again,
// and lets first launches count afresh.
EXPORT void cucatch_settle(void) {
    if (!session_active()) return;
    FOR_CONTEXTS(context) {
        log_finish(context, true);
        log_start_afresh(context);
    }
    LOCKED(launch_lock);
    sampling_forget();
}
