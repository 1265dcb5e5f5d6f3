#include "hooks/hook.h"

#include <dlfcn.h>

#include "base/symbols.h"

static atomic_bool driver_loaded;

// Threads may race here, as they all store the same values. A lock could deadlock with the
// loader's.
static bool driver_bind(int mode) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | mode);
    if (!library) {
        dlerror();
        return false;
    }
    driver_find_calls(library);
    FOR_HOOKS(hook) hook->real = find_symbol(library, hook->symbol);
    driver_loaded = true;
    return true;
}

bool driver_load(void) { return driver_loaded || driver_bind(0); }

bool driver_bind_if_loaded(void) { return driver_loaded || driver_bind(RTLD_NOLOAD); }
