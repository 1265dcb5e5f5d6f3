// Records a run of ptxas or nvlink from inside: the shim is preloaded into them too.
#include <limits.h>
#include <unistd.h>

#include "builds/build_records.h"

static Fields tool_fields;
static char *tool_output;

static void record_tool_run(int status, void *unused) {
    (void)unused;
    size_t size;
    void *output = status ? NULL : file_contents(tool_output, &size);
    if (output) build_record_write(output, size, &tool_fields);
    free(output);
}

static const char *tool_at(const char *path) {
    const char *name = strrchr(path, '/') + 1;
    if (!strcmp(name, "nvlink")) return "nvlink";
    // Triton also has a ptxas-blackwell.
    return !strncmp(name, "ptxas", 5) && !(name[5] >= 'a' && name[5] <= 'z') ? "ptxas" : NULL;
}

// If argv[*at] is one of the two names of an option, its value. `at` moves to the word with that.
static const char *value_of(char **argv, int *at, const char *brief, const char *full) {
    const char *word = argv[*at];
    size_t length = strcspn(word, "=");
    if ((strncmp(word, brief, length) || brief[length]) &&
        (strncmp(word, full, length) || full[length]))
        return NULL;
    return word[length] ? word + length + 1 : argv[*at + 1] ? argv[++*at] : NULL;
}

// Any other word that names a file is taken for an input, and Python sorts them out.
static __attribute__((constructor)) void watch_tool_run(int argc, char **argv) {
    char path[PATH_MAX] = "";
    if (!builds_folder() || readlink("/proc/self/exe", path, sizeof path - 1) <= 0) return;
    const char *tool = *path == '/' ? tool_at(path) : NULL, *output = NULL;
    if (!tool) return;
    fields_add_text(&tool_fields, "tool", tool);
    fields_add_text(&tool_fields, "path", path);
    for (int i = 1; i < argc; i++) {
        const char *value;
        if ((value = value_of(argv, &i, "-o", "--output-file"))) {
            output = value;
        } else if ((value = value_of(argv, &i, "-ias", "--input-as-string"))) {
            fields_add_text(&tool_fields, "input", value);
            fields_add_text(&tool_fields, "input-name", "");
        } else {
            fields_add_text(&tool_fields, "option", argv[i]);
            if (fields_add_file(&tool_fields, "input", argv[i]))
                fields_add_text(&tool_fields, "input-name", argv[i]);
        }
    }
    if (output && (tool_output = strdup(output))) on_exit(record_tool_run, NULL);
}
