#include "kernels/links.h"

#include <stdio.h>

#include "base/driver.h"
#include "base/driver_api.h"
#include "base/trace.h"
#include "kernels/function_addresses.h"
#include "memory/bounds.h"

typedef struct {
    CUdeviceptr address;
    size_t size;
    uint64_t *words;  // null if the module has no such table
} Table;

static Table read_table(DeviceContext *context, CUmodule module, const char *name) {
    Table table = {0};
    if (driver.cuModuleGetGlobal_v2(&table.address, &table.size, module, name)) return table;
    table.words = zeroed(table.size);
    if (context_read(context, table.words, table.address, table.size)) return table;
    free(table.words);
    return (Table){0};
}

static bool write_table(DeviceContext *context, Table table) {
    bool written = !table.words || !context_write(context, table.address, table.words, table.size);
    free(table.words);
    return written;
}

// The driver numbers the functions of PTX that it compiles, and does so again in a second copy.
static Table read_probe(DeviceContext *context, const KnownKernel *kernel, const char *probe) {
    int option = CU_JIT_OPTIMIZATION_LEVEL;
    void *level = (void *)(kernel->request.jit_level - 1UL);
    CUmodule module;
    if (driver.cuModuleLoadDataEx(&module, probe, kernel->request.jit_level > 0, &option, &level))
        return (Table){0};
    Table table = read_table(context, module, PROBE_TABLE);
    driver.cuModuleUnload(module);
    return table;
}

static bool find_variable(CUmodule module, const char *name, uint64_t size, uint64_t *word) {
    CUdeviceptr address;
    size_t found_size;
    if (driver.cuModuleGetGlobal_v2(&address, &found_size, module, name)) return false;
    if (size && size != found_size) return false;
    return *word = address, true;
}

// Returns what went wrong, if anything did.
const char *links_fill(DeviceContext *context, const KnownKernel *kernel, const Twin *twin) {
    if (!twin->image->links) return NULL;
    TwinParts parts = parts_of(twin->image);
    Table addresses = read_table(context, twin->module, ADDRESSES), probe = {0};
    Table listed = read_table(context, twin->module, LISTED_VARIABLES);
    const char *missing = NULL;
    size_t functions = 0;
    for (const Link *link = parts.links; !missing && link < parts.links + twin->image->links;
         link++) {
        const char *name = parts.strings + link->name;
        if (link->kind == LINK_KIND_LISTED) {
            uint64_t at = link->row * sizeof(ThreadEntry) / 8;
            if (at < listed.size / 8)
                find_variable(kernel->module, name, link->value, &listed.words[at]);
            continue;
        }
        if (link->row >= addresses.size / 8) {
            missing = name;
            break;
        }
        uint64_t *word = &addresses.words[link->row];
        CUfunction function;
        bool found = true;
        if (link->kind == LINK_KIND_VARIABLE) {
            found = find_variable(kernel->module, name, link->value, word);
        } else if (!driver.cuModuleGetFunction(&function, kernel->module, name)) {
            found = function_address(context, function, word);
        } else if (twin->image->probe_bytes) {
            if (!probe.words) probe = read_probe(context, kernel, parts.probe);
            // The numbers that stand for functions are far below any address.
            found = functions < probe.size / 8 && (*word = probe.words[functions]) < DEVICE_START;
        } else {
            found = (*word = link->value) != 0;
        }
        functions += link->kind == LINK_KIND_FUNCTION;
        TRACE("  %s is at %#lx", name, found ? *word : 0);
        if (!found) missing = name;
    }
    free(probe.words);
    bool written = write_table(context, addresses) & write_table(context, listed);
    static char problem[256];
    snprintf(problem, sizeof problem, "its twin cannot find where its module keeps %.160s",
             missing ?: "anything");
    return missing || !written ? problem : NULL;
}
