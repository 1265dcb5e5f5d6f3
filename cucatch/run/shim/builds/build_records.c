#include "builds/build_records.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/locks.h"
#include "base/map.h"
#include "base/trace.h"

static pthread_mutex_t builds_lock = PTHREAD_MUTEX_INITIALIZER;
static Map builds_by_handle;

// The first call is a constructor's, as the program may change its environment.
const char *builds_folder(void) {
    static const char *_Atomic folder;
    if (!folder) folder = strdup(getenv(BUILDS_VARIABLE) ?: "");
    return folder && *folder ? folder : NULL;
}

static void lock_builds(void) { pthread_mutex_lock(&builds_lock); }
static void unlock_builds(void) { pthread_mutex_unlock(&builds_lock); }

static __attribute__((constructor)) void start_records(void) {
    if (builds_folder()) pthread_atfork(lock_builds, unlock_builds, unlock_builds);
}

static void fields_append(Fields *fields, const void *data, size_t size) {
    if (fields->size + size > fields->capacity) {
        fields->capacity = larger(fields->size + size, 2 * fields->capacity);
        fields->bytes = resized(fields->bytes, fields->capacity);
    }
    if (size) memcpy(fields->bytes + fields->size, data, size);
    fields->size += size;
}

void fields_add(Fields *fields, const char *tag, const void *data, size_t size) {
    fields_append(fields, tag, strlen(tag) + 1);
    fields_append(fields, &(uint64_t){size}, sizeof(uint64_t));
    fields_append(fields, data, size);
}

void fields_add_text(Fields *fields, const char *tag, const char *text) {
    fields_add(fields, tag, text, text ? strlen(text) : 0);
}

void fields_add_all(Fields *fields, const Fields *more) {
    fields_append(fields, more->bytes, more->size);
}

// Only a regular file is opened: what is read from a pipe would be lost to its owner.
void *file_contents(const char *path, size_t *size) {
    struct stat status;
    FILE *file = stat(path, &status) || !S_ISREG(status.st_mode) ? NULL : fopen(path, "rbe");
    if (!file) return NULL;
    void *data = malloc(status.st_size + 1);
    if (data) *size = fread(data, 1, status.st_size, file);
    fclose(file);
    return data;
}

bool fields_add_file(Fields *fields, const char *tag, const char *path) {
    size_t size;
    void *data = file_contents(path, &size);
    if (!data) return false;
    fields_add(fields, tag, data, size);
    free(data);
    return true;
}

// zlib's, which the shim cannot count on finding.
static uint32_t record_crc(const void *data, size_t size) {
    uint32_t table[256], crc = ~0U;
    for (uint32_t i = 0; i < LENGTH(table); i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    for (const uint8_t *at = data; size--; at++) crc = table[(crc ^ *at) & 0xff] ^ crc >> 8;
    return ~crc;
}

// A failure only leaves the output without a record.
void build_record_write(const void *output, size_t size, const Fields *fields) {
    while (size && !((const char *)output)[size - 1]) size--;
    char path[PATH_MAX], draft[PATH_MAX + 16];
    if (!size || snprintf(path, sizeof path, "%s/%08x-%zu.%s", builds_folder(),
                          record_crc(output, size), size, BUILD_RECORD) >= PATH_MAX)
        return;
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0) return;
    Fields record = {0};
    fields_add(&record, "output", output, size);
    fields_add_all(&record, fields);
    fields_append(&record, &(uint32_t){record_crc(record.bytes, record.size)}, sizeof(uint32_t));
    bool whole = write(descriptor, record.bytes, record.size) == (ssize_t)record.size;
    if (close(descriptor) || !whole || rename(draft, path)) unlink(draft);
    TRACE("recorded %s", path);
    free(record.bytes);
}

static void build_replace(void *handle, Build *build) {
    LOCKED(builds_lock);
    Build *old = (Build *)map_get(&builds_by_handle, (uint64_t)handle);
    if (old || build) map_set(&builds_by_handle, (uint64_t)handle, (uint64_t)build);
    if (!old) return;
    free(old->fields.bytes);
    free(old->options.bytes);
    free(old);
}

// Null outside a run. No two threads may use one handle at once, so a build needs no lock.
Build *build_begin(void *handle, const char *tool) {
    if (!builds_folder() || !handle) return NULL;
    Build *build = zeroed(sizeof *build);
    fields_add_text(&build->fields, "tool", tool);
    build_replace(handle, build);
    return build;
}

Build *build_find(void *handle) {
    LOCKED(builds_lock);
    return (Build *)map_get(&builds_by_handle, (uint64_t)handle);
}

void build_end(void *handle) { build_replace(handle, NULL); }
