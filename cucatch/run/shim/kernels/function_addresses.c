// The driver gives out a handle for such a function, but has no call that gives its address. So the
// shim loads two functions of its own, whose addresses it can read, and finds where their handles
// keep them. If the two do not agree, the kernels that need an address go unchecked.
#include "kernels/function_addresses.h"

#include "base/basics.h"
#include "base/driver.h"
#include "base/trace.h"

enum { HANDLE_WORDS = 256, SAMPLES = 2, DIRECT = -1 };

static const char SAMPLE_PTX[] =
    ".version 6.3\n.target sm_75\n.address_size 64\n"
    ".visible .func first() { ret; }\n"
    ".visible .func second() { trap; }\n"
    ".visible .global .align 8 .u64 addresses[2] = {first, second};\n"
    ".visible .entry keep(.param .b64 out) {\n"
    "  .reg .b64 %a, %b; ld.param.b64 %a, [out]; mov.u64 %b, addresses; st.b64 [%a], %b; ret;\n"
    "}\n";

// A word of the handle's own structure, or of one that it points to.
typedef struct {
    int pointer, word;
} Route;

static bool follow(CUfunction handle, Route route, uint64_t *value) {
    const uint64_t *words = handle;
    if (route.pointer != DIRECT && !copy_if_readable(&words, words + route.pointer, sizeof words))
        return false;
    return copy_if_readable(value, words + route.word, sizeof *value);
}

static bool find_route(CUfunction handles[SAMPLES], uint64_t addresses[SAMPLES], Route *route) {
    for (route->pointer = DIRECT; route->pointer < HANDLE_WORDS; route->pointer++) {
        for (route->word = 0; route->word < HANDLE_WORDS; route->word++) {
            uint64_t first, second;
            if (!follow(handles[0], *route, &first)) break;
            if (first == addresses[0] && follow(handles[1], *route, &second) &&
                second == addresses[1])
                return true;
        }
    }
    return false;
}

static bool learn_route(DeviceContext *context, Route *route) {
    CUmodule module;
    CUfunction handles[SAMPLES];
    CUdeviceptr table;
    uint64_t addresses[SAMPLES] = {0};
    if (driver.cuModuleLoadDataEx(&module, SAMPLE_PTX, 1, &(int){CU_JIT_GENERATE_DEBUG_INFO},
                                  &(void *){(void *)true}))
        return false;
    bool found = !driver.cuModuleGetFunction(&handles[0], module, "first") &&
                 !driver.cuModuleGetFunction(&handles[1], module, "second") &&
                 !driver.cuModuleGetGlobal_v2(&table, NULL, module, "addresses") &&
                 context_read(context, addresses, table, sizeof addresses) &&
                 addresses[0] != addresses[1] && find_route(handles, addresses, route);
    TRACE("functions at %#lx and %#lx: route %d, %d, found %d", addresses[0], addresses[1],
          route->pointer, route->word, found);
    driver.cuModuleUnload(module);
    return found;
}

bool function_address(DeviceContext *context, CUfunction function, uint64_t *address) {
    static Route route;
    static bool tried, known;
    if (!tried) known = learn_route(context, &route);
    tried = true;
    // Asking for an attribute loads the function, if the driver has put that off.
    int registers;
    driver.cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
    return known && follow(function, route, address) && *address;
}
