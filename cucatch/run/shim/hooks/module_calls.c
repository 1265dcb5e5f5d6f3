// The calls that load and unload code, and set a kernel's attributes.
#include "base/driver_api.h"
#include "base/locks.h"
#include "base/map.h"
#include "base/trace.h"
#include "device/contexts.h"
#include "hooks/hook.h"
#include "kernels/images.h"
#include "kernels/kernels.h"
#include "kernels/twins.h"
#include "memory/quarantine.h"

typedef struct {
    unsigned count;
    const int *names;
    void **values;
} LoadOptions;

static uintptr_t option_or(LoadOptions options, int name, uintptr_t otherwise) {
    for (unsigned i = 0; options.names && options.values && i < options.count; i++)
        if (options.names[i] == name) return (uint32_t)(uintptr_t)options.values[i];
    return otherwise;
}

static CUresult keep_image(Map *handles, void *handle, Image *image, LoadOptions jit) {
    image->jit_level = option_or(jit, CU_JIT_OPTIMIZATION_LEVEL, -1) + 1;
    image->jit_debug = option_or(jit, CU_JIT_GENERATE_DEBUG_INFO, 0);
    image->context = handles == &module_images ? context_handle() : NULL;
    TRACE("image of %p: %zu bytes, %zu parts", handle, image->parts->size, image->part_count);
    LOCKED(launch_lock);
    Image *earlier = (Image *)map_get(handles, (uintptr_t)handle);
    map_set(handles, (uintptr_t)handle, (uintptr_t)image);
    if (earlier) kernels_forget(earlier, NULL), image_empty(earlier);
    return CUDA_SUCCESS;
}

#define NO_OPTIONS ((LoadOptions){0})
#define JIT_OPTIONS ((LoadOptions){count, names, values})

HOOK(cuModuleLoad, cuModuleLoad, 2000, LATEST, (CUmodule * module, const char *path),
     (module, path)) {
    return RETRYING(real(module, path))
               ?: keep_image(&module_images, *module, image_in_file(path), NO_OPTIONS);
}

#define MODULE_HOOK(name)                                                                   \
    HOOK(name, name, 2000, LATEST, (CUmodule * module, const void *data), (module, data)) { \
        return RETRYING(real(module, data))                                                 \
                   ?: keep_image(&module_images, *module, image_in_memory(data, false),     \
                                 NO_OPTIONS);                                               \
    }
MODULE_HOOK(cuModuleLoadData)
MODULE_HOOK(cuModuleLoadFatBinary)

HOOK(cuModuleLoadDataEx, cuModuleLoadDataEx, 2010, LATEST,
     (CUmodule * module, const void *data, unsigned count, int *names, void **values),
     (module, data, count, names, values)) {
    return RETRYING(real(module, data, count, names, values))
               ?: keep_image(&module_images, *module, image_in_memory(data, false), JIT_OPTIONS);
}

#define LIBRARY_HOOK(name, image)                                                            \
    HOOK(name, name, 12000, LATEST,                                                          \
         (CUlibrary * library, const void *given, int *names, void **values, unsigned count, \
          int *own_names, void **own_values, unsigned own_count),                            \
         (library, given, names, values, count, own_names, own_values, own_count)) {         \
        return RETRYING(real(library, given, names, values, count, own_names, own_values,    \
                             own_count))                                                     \
                   ?: keep_image(&library_images, *library, image, JIT_OPTIONS);             \
    }
LIBRARY_HOOK(cuLibraryLoadFromFile, image_in_file(given))
LIBRARY_HOOK(cuLibraryLoadData,
             image_in_memory(given, option_or((LoadOptions){own_count, own_names, own_values},
                                              CU_LIBRARY_BINARY_IS_PRESERVED, false)))

HOOK(cuLibraryGetKernel, cuLibraryGetKernel, 12000, LATEST,
     (CUfunction * kernel, CUlibrary library, const char *name), (kernel, library, name)) {
    return real(kernel, library, name) ?: images_note_taken(library, name);
}

HOOK(cuLibraryGetModule, cuLibraryGetModule, 12000, LATEST, (CUmodule * module, CUlibrary library),
     (module, library)) {
    return real(module, library) ?: images_note_taken(library, NULL);
}

HOOK(cuLibraryEnumerateKernels, cuLibraryEnumerateKernels, 12040, LATEST,
     (CUfunction * kernels, unsigned count, CUlibrary library), (kernels, count, library)) {
    return real(kernels, count, library) ?: images_note_taken(library, NULL);
}

static CUresult unload_image(CUresult (*real)(void *), Map *handles, void *handle) {
    // Beforehand, since another thread may be given this handle at once.
    pthread_mutex_lock(&launch_lock);
    Image *image = (Image *)map_get(handles, (uintptr_t)handle);
    map_set(handles, (uintptr_t)handle, 0);
    if (image) image->is_unloading = true;
    pthread_mutex_unlock(&launch_lock);
    CUresult status = real(handle);
    LOCKED(launch_lock);
    if (status) {
        if (image) image->is_unloading = false;
        map_set(handles, (uintptr_t)handle, (uintptr_t)image);
        return status;
    }
    kernels_forget(image, NULL);
    if (image) image_empty(image);
    return status;
}

HOOK(cuModuleUnload, cuModuleUnload, 2000, LATEST, (CUmodule module), (module)) {
    return unload_image(real, &module_images, module);
}

HOOK(cuLibraryUnload, cuLibraryUnload, 12000, LATEST, (CUlibrary library), (library)) {
    return unload_image(real, &library_images, library);
}

HOOK(cuFuncSetAttribute, cuFuncSetAttribute, 9000, LATEST,
     (CUfunction function, int attribute, int value), (function, attribute, value)) {
    return twins_after_attribute_change(real(function, attribute, value));
}

HOOK(cuKernelSetAttribute, cuKernelSetAttribute, 12000, LATEST,
     (int attribute, int value, CUfunction kernel, CUdevice device),
     (attribute, value, kernel, device)) {
    return twins_after_attribute_change(real(attribute, value, kernel, device));
}
