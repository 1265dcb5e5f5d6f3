// Notes what may explain a run in which no kernel is checked: how far a process got with the
// driver, and the programs that it started. supervisor/sightings.py reads them.
//
// Each is a symbolic link in the run's directory, since making one needs no descriptor, no lock
// and no room under the process's limit on file sizes, and can be done after vfork.
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <unistd.h>

#include "base/basics.h"
#include "base/driver.h"
#include "base/driver_api.h"
#include "base/map.h"
#include "base/symbols.h"
#include "hooks/hook.h"
#include "patching/sanitizer.h"

static char sightings_directory[128];

static void note_sighting(const char *kind, const char *text) {
    char link[256];
    int error = errno;
    snprintf(link, sizeof link, "%s/%s.%lx.seen", sightings_directory, kind,
             hash_bytes(0, text, strlen(text)));
    if (*sightings_directory && symlink(text, link)) errno = error;
}

// These two come before any session, so they are not defined with HOOK.
EXPORT CUresult cuInit(unsigned flags), cuDriverGetVersion(int *version);
REGISTER_HOOK(cuInit, cuInit, 2000, LATEST, ANY_STREAMS);
REGISTER_HOOK(cuDriverGetVersion, cuDriverGetVersion, 2020, LATEST, ANY_STREAMS);

CUresult cuInit(unsigned flags) {
    static atomic_bool started;
    if (!driver_load() || !cuInit_hook.real) return CUDA_ERROR_NOT_FOUND;
    CUresult status = ((CUresult(*)(unsigned))cuInit_hook.real)(flags);
    if (status) {
        char number[32];
        const char *name = NULL;
        snprintf(number, sizeof number, "error %d", status);
        driver.cuGetErrorName(status, &name);
        note_sighting("failed", name ?: number);
        return status;
    }
    if (!atomic_exchange(&started, true)) note_sighting("started", "CUDA");
    sanitizer_start();
    return status;
}

CUresult cuDriverGetVersion(int *version) {
    static atomic_bool asked;
    if (!driver_load() || !cuDriverGetVersion_hook.real) return CUDA_ERROR_NOT_FOUND;
    CUresult status = ((CUresult(*)(int *))cuDriverGetVersion_hook.real)(version);
    if (!atomic_exchange(&asked, true)) {
        char text[32];
        if (status)
            snprintf(text, sizeof text, "error %d", status);
        else
            snprintf(text, sizeof text, "%d.%d", *version / 1000, *version % 1000 / 10);
        note_sighting(status ? "failed" : "version", text);
    }
    return status;
}

static bool variable_has(char *const *environment, const char *start, const char *part) {
    for (; environment && *environment; environment++)
        if (!strncmp(*environment, start, strlen(start))) return strstr(*environment, part);
    return false;
}

static void note_program(const char *path, char *const *environment) {
    const char *kind = "program";
    if (!variable_has(environment, RUN_VARIABLE "=", sightings_directory)) kind = RUN_VARIABLE;
    if (!variable_has(environment, "LD_PRELOAD=", "libcucatch")) kind = "LD_PRELOAD";
    char whole[PATH_MAX];
    if (path && *path != '/' && strchr(path, '/') && getcwd(whole, sizeof whole)) {
        snprintf(whole + strlen(whole), sizeof whole - strlen(whole), "/%s", path);
        path = whole;
    }
    if (path) note_sighting(kind, path);
}

#define EXEC(path, ...) (const char *path, char *const arguments[], ##__VA_ARGS__)
#define SPAWN                                                                    \
    (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,   \
     const posix_spawnattr_t *attributes, char *const arguments[], char *const given[])
#define STARTERS(X)                                                              \
    X(execv, environ, EXEC(path), (path, arguments))                             \
    X(execvp, environ, EXEC(path), (path, arguments))                            \
    X(execve, given, EXEC(path, char *const given[]), (path, arguments, given))  \
    X(execvpe, given, EXEC(path, char *const given[]), (path, arguments, given)) \
    X(posix_spawn, given, SPAWN, (pid, path, actions, attributes, arguments, given)) \
    X(posix_spawnp, given, SPAWN, (pid, path, actions, attributes, arguments, given))

// Another library's constructor may call one before ours has run.
#define X(name, environment, parameters, call)                             \
    static int(*system_##name) parameters;                                 \
    EXPORT int name parameters {                                           \
        note_program(path, environment);                                   \
        if (!system_##name) system_##name = find_symbol(RTLD_NEXT, #name); \
        return system_##name call;                                         \
    }
STARTERS(X)
#undef X

// After a fork it is too late to ask the loader, whose lock another thread may have held.
static __attribute__((constructor)) void sightings_start(void) {
    snprintf(sightings_directory, sizeof sightings_directory, "%s", getenv(RUN_VARIABLE) ?: "");
#define X(name, ...) system_##name = find_symbol(RTLD_NEXT, #name);
    STARTERS(X)
#undef X
}
