// Records the links that the driver makes.
#include <stdio.h>

#include "base/driver_api.h"
#include "builds/build_records.h"
#include "hooks/hook.h"

// As "option=value". Some values are pointers, and mean nothing later.
static void add_link_options(Build *build, unsigned count, const int *names, void **values) {
    for (unsigned i = 0; names && values && i < count; i++) {
        char text[32];
        snprintf(text, sizeof text, "%d=%u", names[i], (unsigned)(uintptr_t)values[i]);
        fields_add_text(&build->fields, "option", text);
    }
}

HOOK(cuLinkCreate_v2, cuLinkCreate, 6050, LATEST,
     (unsigned count, int *names, void **values, void **link), (count, names, values, link)) {
    CUresult status = real(count, names, values, link);
    Build *build = status ? NULL : build_begin(*link, "cuLinkCreate");
    if (build) add_link_options(build, count, names, values);
    return status;
}

HOOK(cuLinkAddData_v2, cuLinkAddData, 6050, LATEST,
     (void *link, int type, void *data, size_t size, const char *name, unsigned count, int *names,
      void **values),
     (link, type, data, size, name, count, names, values)) {
    CUresult status = real(link, type, data, size, name, count, names, values);
    Build *build = status ? NULL : build_find(link);
    if (!build) return status;
    fields_add(&build->fields, "input", data, size);
    fields_add_text(&build->fields, "input-name", name);
    add_link_options(build, count, names, values);
    return status;
}

HOOK(cuLinkAddFile_v2, cuLinkAddFile, 6050, LATEST,
     (void *link, int type, const char *path, unsigned count, int *names, void **values),
     (link, type, path, count, names, values)) {
    CUresult status = real(link, type, path, count, names, values);
    Build *build = status ? NULL : build_find(link);
    if (!build || !fields_add_file(&build->fields, "input", path)) return status;
    fields_add_text(&build->fields, "input-name", path);
    add_link_options(build, count, names, values);
    return status;
}

HOOK(cuLinkComplete, cuLinkComplete, 5050, LATEST, (void *link, void **cubin, size_t *size),
     (link, cubin, size)) {
    size_t own_size = 0;
    if (!size) size = &own_size;  // the driver lets the program leave it out
    CUresult status = real(link, cubin, size);
    Build *build = status || !cubin ? NULL : build_find(link);
    if (build) build_record_write(*cubin, *size, &build->fields);
    return status;
}

HOOK(cuLinkDestroy, cuLinkDestroy, 5050, LATEST, (void *link), (link)) {
    build_end(link);
    return real(link);
}
