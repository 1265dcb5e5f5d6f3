// Keeps the image of each module and library that the program loads, until a kernel of it is
// launched and the compiler needs it. The driver gets every image just as the program gave it.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hook.h"

struct Image {
    Bytes *parts;  // the image, and then the objects that it was linked from
    size_t part_count;
    bool owns_parts;
    uint32_t jit_level, jit_debug;
    CUcontext context;  // a module's; a library belongs to none
    Map kernels_taken;  // a library's, by the hashes of their names
    bool all_taken;
    bool is_unloading;
    Map ids;  // the compiler's, by binary version plus one
};

typedef struct {
    unsigned count;
    const int *names;
    void **values;
} LoadOptions;

static Map modules, libraries;

static uintptr_t option_or(LoadOptions options, int name, uintptr_t otherwise) {
    for (unsigned i = 0; options.names && options.values && i < options.count; i++)
        if (options.names[i] == name) return (uint32_t)(uintptr_t)options.values[i];
    return otherwise;
}

static Bytes copy_of(Bytes bytes) {
    uint8_t *copy = resized(NULL, bytes.size);
    return (Bytes){copy, copy_if_readable(copy, bytes.data, bytes.size) ? bytes.size : 0};
}

// Unless it is `preserved`, the program may free its image as soon as the load returns.
static Image *image_in_memory(const void *data, bool preserved) {
    Image *image = zeroed(sizeof *image);
    size_t objects = image_objects(data, &image->parts);
    image->part_count = objects + 1;
    image->parts = resized(image->parts, image->part_count * sizeof *image->parts);
    memmove(image->parts + 1, image->parts, objects * sizeof *image->parts);
    image->parts[0] = image_extent(data);
    image->owns_parts = !preserved;
    for (size_t i = 0; !preserved && i < image->part_count; i++)
        image->parts[i] = copy_of(image->parts[i]);
    return image;
}

static Image *image_in_file(const char *path) {
    Image *image = zeroed(sizeof *image);
    *image = (Image){.parts = zeroed(sizeof(Bytes)), .part_count = 1, .owns_parts = true};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file < 0) return image;
    size_t size = fstat(file, &status) ? 0 : status.st_size;
    void *data = resized(NULL, size);
    *image->parts = (Bytes){data, read(file, data, size) == (ssize_t)size ? size : 0};
    close(file);
    return image;
}

// Kernels that were forgotten may still point to the rest of it.
static void empty_image(Image *image) {
    for (size_t i = 0; image->owns_parts && i < image->part_count; i++)
        free((void *)image->parts[i].data);
    free(image->parts);
    map_clear(&image->kernels_taken);
    map_clear(&image->ids);
    *image = (Image){0};
}

static CUresult keep(Map *handles, void *handle, Image *image, LoadOptions jit) {
    image->jit_level = option_or(jit, CU_JIT_OPTIMIZATION_LEVEL, -1) + 1;
    image->jit_debug = option_or(jit, CU_JIT_GENERATE_DEBUG_INFO, 0);
    image->context = handles == &modules ? context_handle() : NULL;
    TRACE("image of %p: %zu bytes, %zu parts", handle, image->parts->size, image->part_count);
    LOCKED(launch_lock);
    Image *earlier = (Image *)map_get(handles, (uintptr_t)handle);
    map_set(handles, (uintptr_t)handle, (uintptr_t)image);
    if (earlier) kernels_forget(earlier, NULL), empty_image(earlier);
    return CUDA_SUCCESS;
}

void images_lose_context(CUcontext context) {
    FOR_ENTRIES(entry, modules) {
        if (((Image *)entry->value)->context != context) continue;
        empty_image((Image *)entry->value);
        entry->value = 0;
    }
}

bool image_is_unloading(const Image *image) { return image && image->is_unloading; }

static uint64_t name_key(const char *kernel) { return hash_bytes(1, kernel, strlen(kernel)); }

Image *image_of(CUmodule module, CUfunction portable, const char *kernel) {
    CUlibrary library;
    if (portable && !driver.cuKernelGetLibrary(&library, portable))
        return (Image *)map_get(&libraries, (uintptr_t)library);
    Image *image = (Image *)map_get(&modules, (uintptr_t)module);
    if (image) return image;
    // Asking a library for its module loads it, so only those that may hold the kernel are asked.
    FOR_ENTRIES(entry, libraries) {
        image = (Image *)entry->value;
        CUmodule its_module;
        if ((image->all_taken || map_get(&image->kernels_taken, name_key(kernel))) &&
            !driver.cuLibraryGetModule(&its_module, (CUlibrary)entry->key) && its_module == module)
            return image;
    }
    return NULL;
}

// Sends the image if the compiler does not have it yet, and gives the lock up meanwhile.
bool image_describe(Image *image, CompileRequest *request) {
    uint64_t key = request->binary_version + 1, id = map_get(&image->ids, key);
    if (!id) {
        Bytes message = {0};
        for (size_t i = 0; i < image->part_count; i++)
            image_append(&message, image->parts[i], request->binary_version);
        UNLOCKED(launch_lock);
        size_t size;
        uint64_t *answer = session_compile(MESSAGE_IMAGE, message.data, message.size, &size);
        id = size == sizeof id ? *answer : 0;
        free(answer);
        free((void *)message.data);
    }
    map_set(&image->ids, key, id);
    request->image = id;
    request->jit_level = image->jit_level;
    request->jit_debug = image->jit_debug;
    return id;
}

#define NO_OPTIONS ((LoadOptions){0})
#define JIT_OPTIONS ((LoadOptions){count, names, values})

HOOK(cuModuleLoad, cuModuleLoad, 2000, LATEST, (CUmodule * module, const char *path),
     (module, path)) {
    return RETRYING(real(module, path)) ?: keep(&modules, *module, image_in_file(path), NO_OPTIONS);
}

#define MODULE_HOOK(name)                                                                   \
    HOOK(name, name, 2000, LATEST, (CUmodule * module, const void *data), (module, data)) { \
        return RETRYING(real(module, data))                                                 \
                   ?: keep(&modules, *module, image_in_memory(data, false), NO_OPTIONS);    \
    }
MODULE_HOOK(cuModuleLoadData)
MODULE_HOOK(cuModuleLoadFatBinary)

HOOK(cuModuleLoadDataEx, cuModuleLoadDataEx, 2010, LATEST,
     (CUmodule * module, const void *data, unsigned count, int *names, void **values),
     (module, data, count, names, values)) {
    return RETRYING(real(module, data, count, names, values))
               ?: keep(&modules, *module, image_in_memory(data, false), JIT_OPTIONS);
}

#define LIBRARY_HOOK(name, image)                                                              \
    HOOK(name, name, 12000, LATEST,                                                            \
         (CUlibrary * library, const void *given, int *names, void **values, unsigned count,   \
          int *own_names, void **own_values, unsigned own_count),                              \
         (library, given, names, values, count, own_names, own_values, own_count)) {           \
        return real(library, given, names, values, count, own_names, own_values, own_count)    \
                   ?: keep(&libraries, *library, image, JIT_OPTIONS);                          \
    }
LIBRARY_HOOK(cuLibraryLoadFromFile, image_in_file(given))
LIBRARY_HOOK(cuLibraryLoadData,
             image_in_memory(given, option_or((LoadOptions){own_count, own_names, own_values},
                                              CU_LIBRARY_BINARY_IS_PRESERVED, false)))

// A null name stands for any of the library's kernels.
static CUresult note_taken(CUlibrary library, const char *kernel) {
    LOCKED(launch_lock);
    Image *image = (Image *)map_get(&libraries, (uintptr_t)library);
    if (image && kernel) map_set(&image->kernels_taken, name_key(kernel), true);
    if (image && !kernel) image->all_taken = true;
    return CUDA_SUCCESS;
}

HOOK(cuLibraryGetKernel, cuLibraryGetKernel, 12000, LATEST,
     (CUfunction * kernel, CUlibrary library, const char *name), (kernel, library, name)) {
    return real(kernel, library, name) ?: note_taken(library, name);
}

HOOK(cuLibraryGetModule, cuLibraryGetModule, 12000, LATEST, (CUmodule * module, CUlibrary library),
     (module, library)) {
    return real(module, library) ?: note_taken(library, NULL);
}

HOOK(cuLibraryEnumerateKernels, cuLibraryEnumerateKernels, 12040, LATEST,
     (CUfunction * kernels, unsigned count, CUlibrary library), (kernels, count, library)) {
    return real(kernels, count, library) ?: note_taken(library, NULL);
}

static CUresult unload(CUresult (*real)(void *), Map *handles, void *handle) {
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
    if (image) empty_image(image);
    return status;
}

HOOK(cuModuleUnload, cuModuleUnload, 2000, LATEST, (CUmodule module), (module)) {
    return unload(real, &modules, module);
}

HOOK(cuLibraryUnload, cuLibraryUnload, 12000, LATEST, (CUlibrary library), (library)) {
    return unload(real, &libraries, library);
}
