#include "builds/compiler_calls.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "base/basics.h"
#include "base/symbols.h"

static void add_texts(Fields *fields, const char *tag, int count, Word list) {
    for (int i = 0; list && i < count; i++) fields_add_text(fields, tag, ((const char **)list)[i]);
}

static void add_library(Build *build) {
    Dl_info info;
    char *path = dladdr(build->creator, &info) ? realpath(info.dli_fname, NULL) : NULL;
    fields_add_text(&build->fields, "path", path);
    free(path);
}

// The size of what the function `symbol` gives, from its sibling with "Size" in its name.
static size_t result_size(const TappedCall *call, const char *symbol) {
    char name[96];
    int stem = strspn(symbol, "_");
    stem += strcspn(symbol + stem, "_");
    snprintf(name, sizeof name, "%.*sSize%s", stem, symbol, symbol + stem);
    int (*measure)(Word, size_t *) = symbol_beside(call->real, name);
    size_t size;
    return measure && !measure(call->arguments[0], &size) ? size : 0;
}

static void record_result(const Build *build, const TappedCall *call, Fields *fields) {
    fields_add_all(fields, &build->fields);
    fields_add_all(fields, &build->options);
    if (call->arguments[1] && build->options.size)
        build_record_write((void *)call->arguments[1], result_size(call, call->symbol), fields);
    free(fields->bytes);
}

static void result_taken(Build *build, const TappedCall *call) {
    record_result(build, call, &(Fields){0});
}

static void program_created(Build *build, const TappedCall *call) {
    const Word *arguments = call->arguments;
    add_library(build);
    fields_add_text(&build->fields, "source", (const char *)arguments[1]);
    fields_add_text(&build->fields, "name", (const char *)arguments[2]);
    add_texts(&build->fields, "header", arguments[3], arguments[4]);
    add_texts(&build->fields, "header-name", arguments[3], arguments[5]);
}

static void expression_added(Build *build, const TappedCall *call) {
    fields_add_text(&build->fields, "expression", (const char *)call->arguments[1]);
}

// Both libraries take a count and a list after the handle. The options may name relative paths.
static void options_given(Build *build, const TappedCall *call) {
    char *directory = getcwd(NULL, 0);
    build->options.size = 0;
    fields_add_text(&build->options, "directory", directory);
    add_texts(&build->options, "option", call->arguments[1], call->arguments[2]);
    free(directory);
}

static void program_cubin_taken(Build *build, const TappedCall *call) {
    int (*fetch)(Word, char *) = symbol_beside(call->real, "nvrtcGetPTX");
    size_t size = result_size(call, "nvrtcGetPTX");
    char *ptx = zeroed(size);
    Fields fields = {0};
    if (fetch && size && !fetch(call->arguments[0], ptx)) fields_add(&fields, "input", ptx, size);
    free(ptx);
    record_result(build, call, &fields);
}

static void link_created(Build *build, const TappedCall *call) {
    add_library(build);
    fields_add_text(&build->fields, "symbol", call->symbol);
    options_given(build, call);
}

static void add_input_type(Build *build, const TappedCall *call, Word name) {
    char type[16];
    snprintf(type, sizeof type, "%d", (int)call->arguments[1]);
    fields_add_text(&build->fields, "input-type", type);
    fields_add_text(&build->fields, "input-name", (const char *)name);
}

static void link_data_added(Build *build, const TappedCall *call) {
    fields_add(&build->fields, "input", (void *)call->arguments[2], call->arguments[3]);
    add_input_type(build, call, call->arguments[4]);
}

static void link_file_added(Build *build, const TappedCall *call) {
    if (fields_add_file(&build->fields, "input", (const char *)call->arguments[2]))
        add_input_type(build, call, call->arguments[2]);
}

static const Tap taps[] = {
    {"nvrtcCreateProgram", TAP_CREATES, program_created},
    {"nvrtcAddNameExpression", TAP_USES, expression_added},
    {"nvrtcCompileProgram", TAP_USES, options_given},
    {"nvrtcGetCUBIN", TAP_USES, program_cubin_taken},
    {"nvrtcGetPTX", TAP_USES, result_taken},
    {"nvrtcGetLTOIR", TAP_USES, result_taken},
    {"nvrtcDestroyProgram", TAP_DESTROYS, NULL},
    {"nvJitLinkCreate", TAP_CREATES, link_created},
    {"nvJitLinkAddData", TAP_USES, link_data_added},
    {"nvJitLinkAddFile", TAP_USES, link_file_added},
    {"nvJitLinkGetLinkedCubin", TAP_USES, result_taken},
    {"nvJitLinkDestroy", TAP_DESTROYS, NULL},
};

// nvJitLink's header calls nvJitLinkCreate, say, as __nvJitLinkCreate_13_0.
const Tap *tap_named(const char *symbol) {
    bool has_release = !strncmp(symbol, "__nvJitLink", strlen("__nvJitLink"));
    if (has_release) symbol += 2;
    if (symbol[0] != 'n' || symbol[1] != 'v') return NULL;
    size_t length = has_release ? strcspn(symbol, "_") : strlen(symbol);
    for (const Tap *tap = taps; tap < taps + LENGTH(taps); tap++)
        if (!strncmp(tap->name, symbol, length) && !tap->name[length]) return tap;
    return NULL;
}
