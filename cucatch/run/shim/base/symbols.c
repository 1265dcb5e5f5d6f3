#include "base/symbols.h"

#include <dlfcn.h>
#include <link.h>

__attribute__((noinline)) SymbolFinder system_dlsym(void) {
    static _Atomic SymbolFinder found;
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    for (size_t i = 0; !found && i < LENGTH(versions); i++)
        found = (SymbolFinder)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return found;
}

void *find_symbol(void *handle, const char *name) {
    void *found = system_dlsym()(handle, name);
    if (!found) dlerror();  // the program must not find our failure there
    return found;
}

struct link_map *object_at(void *address) {
    Dl_info info;
    struct link_map *object;
    return address && dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

// Looks in a loaded library and in those that it needs.
void *symbol_under(const char *library, const char *symbol, const char *version) {
    void *handle = *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL, *found = NULL;
    if (handle) {
        found = version ? dlvsym(handle, symbol, version) : find_symbol(handle, symbol);
        dlclose(handle);
    }
    dlerror();
    return found;
}

void *symbol_beside(void *function, const char *symbol) {
    struct link_map *object = object_at(function);
    return object ? symbol_under(object->l_name, symbol, NULL) : NULL;
}
